//! What the registry holds. Constructors validate, so every transport refuses the same input.

mod filter;
mod instance;
mod invalid;
mod metadata;
mod service;

pub use filter::Filter;
pub use instance::{Address, DEFAULT_CLUSTER, Instance, InstanceSpec, WEIGHT_MAX};
pub use invalid::Invalid;
pub use metadata::{BeatTiming, METADATA_BYTES_MAX, Metadata};
pub use service::{DEFAULT_GROUP, DEFAULT_NAMESPACE, Group, ServiceKey};

/// One client connection. It holds instances and subscriptions for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(u64);

impl SessionId {
    const NUMBER_BITS: u32 = 48;

    /// The `number`th session of front thread `front`. Sessions of one thread sort together.
    pub fn new(front: u16, number: u64) -> Self {
        Self(u64::from(front) << Self::NUMBER_BITS | number & ((1 << Self::NUMBER_BITS) - 1))
    }

    /// The thread that serves the connection.
    pub fn front(self) -> u16 {
        (self.0 >> Self::NUMBER_BITS) as u16
    }
}
