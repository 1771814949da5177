//! Which shard owns which service.

use std::num::NonZeroU16;

use crate::model::ServiceKey;

/// Services hash to slots, and shards own slots in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    shards: u16,
}

impl Layout {
    /// The number of slots, and so the most shards that a node can use.
    pub const SLOTS: u16 = 256;

    pub fn new(shards: NonZeroU16) -> Self {
        Self { shards: shards.get().min(Self::SLOTS) }
    }

    pub fn shards(self) -> usize {
        self.shards.into()
    }

    pub fn shard_of(self, service: &ServiceKey) -> usize {
        let slot = (service.stable_hash() % u64::from(Self::SLOTS)) as u16;
        (slot % self.shards).into()
    }
}
