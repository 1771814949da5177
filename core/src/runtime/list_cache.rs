//! Lets a front thread answer a query without waking a shard.

use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use rollcall_model::{Filter, ServiceKey};

use crate::push::{ListContent, StampedList};
use crate::shrink::Shrink;

/// A cache with fewer entries than this is not pruned as it grows.
const PRUNE_AT_MIN: usize = 1024;

/// Holds weak references to the lists that shards keep. A shard retires a list before it
/// acknowledges a change to it, so a hit is never stale.
#[derive(Debug, Default)]
pub(super) struct ListCache {
    contents: HashMap<(ServiceKey, Filter), Weak<ListContent>>,
    /// The number of entries at which the next insertion prunes the cache.
    prune_at: usize,
}

impl ListCache {
    pub(super) fn get(&self, key: &(ServiceKey, Filter), now_ms: u64) -> Option<StampedList> {
        self.contents.get(key)?.upgrade()?.stamp(now_ms)
    }

    pub(super) fn insert(&mut self, content: &Arc<ListContent>) {
        if self.contents.len() >= self.prune_at {
            self.prune();
        }
        let key = (content.service().clone(), content.filter().clone());
        self.contents.insert(key, Arc::downgrade(content));
    }

    /// Forgets the lists that no longer exist.
    pub(super) fn prune(&mut self) {
        self.contents.retain(|_, content| content.strong_count() > 0);
        self.contents.shrink_if_sparse();
        self.prune_at = PRUNE_AT_MIN.max(2 * self.contents.len());
    }
}
