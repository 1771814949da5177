//! Lets a front thread answer a query without waking a shard.

use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use rollcall_model::{Filter, ServiceKey};

use crate::push::{Listing, StampedList};
use crate::shrink::Shrink;

const PRUNE_AT_MIN: usize = 1024;

/// Points to lists that shards keep. A shard retires a list before it acknowledges a change to
/// it, so a hit is never stale.
#[derive(Debug, Default)]
pub(super) struct ListCache {
    listings: HashMap<(ServiceKey, Filter), Weak<Listing>>,
    prune_at: usize,
}

impl ListCache {
    pub(super) fn get(&self, key: &(ServiceKey, Filter), now_ms: u64) -> Option<StampedList> {
        self.listings.get(key)?.upgrade()?.stamp(now_ms)
    }

    pub(super) fn insert(&mut self, listing: &Arc<Listing>) {
        if self.listings.len() >= self.prune_at {
            self.prune();
        }
        let key = (listing.service().clone(), listing.filter().clone());
        self.listings.insert(key, Arc::downgrade(listing));
    }

    /// Forgets the lists that no longer exist.
    pub(super) fn prune(&mut self) {
        self.listings.retain(|_, listing| listing.strong_count() > 0);
        self.listings.shrink_if_sparse();
        self.prune_at = PRUNE_AT_MIN.max(2 * self.listings.len());
    }
}
