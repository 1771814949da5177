//! A service's list as readers share it, and the stamps that it goes out with.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use rollcall_model::{Filter, Instance, ServiceKey};

use crate::store::Store;

/// Writes a list's instances as clients read them. A shard calls it once per list.
pub type Encoder = fn(&ServiceKey, &[Instance]) -> Bytes;

/// What all lists of a shard have in common.
#[derive(Clone, Copy, Debug)]
pub(super) struct ListFormat {
    pub(super) encoder: Encoder,
    /// How long a client may keep a list before it polls.
    pub(super) cache_ms: u32,
}

/// What it takes to make a list of one service.
#[derive(Clone, Copy)]
pub(super) struct ListSource<'a> {
    pub(super) store: &'a Store,
    pub(super) service: &'a ServiceKey,
    pub(super) format: ListFormat,
}

impl ListSource<'_> {
    /// Makes the list for `filter`. If one of the service's `other_lists` has the same instances,
    /// the two share their encoding.
    pub(super) fn list<'a>(
        self,
        filter: &Filter,
        stamp_ms: u64,
        other_lists: impl IntoIterator<Item = &'a ListContent>,
    ) -> StampedList {
        let Self { store, service, format } = self;
        let (instances, is_protected) = store.select(service, filter);
        let encoded = match other_lists.into_iter().find(|other| other.instances == instances) {
            Some(twin) => twin.encoded.clone(),
            None => (format.encoder)(service, &instances),
        };
        let content = ListContent {
            service: service.clone(),
            filter: filter.clone(),
            instances,
            is_protected,
            cache_ms: format.cache_ms,
            encoded,
            stamp_ms: AtomicU64::new(stamp_ms),
        };
        StampedList { content: Arc::new(content), stamp_ms }
    }
}

/// What one filter selects from one service, in order of address.
///
/// Any thread may answer reads from a list until its shard retires it. One atomic holds both that
/// state and the highest stamp given out. So the shard learns of every stamp that the old list went
/// out with, and starts the new list above them, whatever the threads' timing.
#[derive(Debug)]
pub struct ListContent {
    service: ServiceKey,
    filter: Filter,
    instances: Vec<Instance>,
    is_protected: bool,
    cache_ms: u32,
    encoded: Bytes,
    stamp_ms: AtomicU64,
}

/// The value of `stamp_ms` in a list that has been retired.
const RETIRED: u64 = u64::MAX;

/// A list with its `lastRefTime`.
#[derive(Clone, Debug)]
pub struct StampedList {
    pub content: Arc<ListContent>,
    /// Milliseconds since 1970. Of two lists for one filter, the newer has the higher stamp.
    pub stamp_ms: u64,
}

impl ListContent {
    pub fn service(&self) -> &ServiceKey {
        &self.service
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// Whether so few instances are healthy that all are listed as healthy.
    pub fn is_protected(&self) -> bool {
        self.is_protected
    }

    /// How long a client may keep the list before it polls.
    pub fn cache_ms(&self) -> u32 {
        self.cache_ms
    }

    /// The instances as the shard's [`Encoder`] wrote them.
    pub fn encoded(&self) -> &Bytes {
        &self.encoded
    }

    /// Stamps the list for a reader at `now_ms`, unless it has been retired.
    pub fn stamp(self: Arc<Self>, now_ms: u64) -> Option<StampedList> {
        // Load before writing, so that readers on many threads write the cache line at most once a
        // millisecond.
        let mut highest = self.stamp_ms.load(Ordering::Acquire);
        if highest < now_ms {
            highest = self.stamp_ms.fetch_max(now_ms, Ordering::AcqRel);
        }
        (highest != RETIRED).then(|| StampedList { content: self, stamp_ms: highest.max(now_ms) })
    }

    /// Stops further reads. Returns the highest stamp that the list went out with.
    pub(super) fn retire(&self) -> u64 {
        self.stamp_ms.swap(RETIRED, Ordering::AcqRel)
    }
}
