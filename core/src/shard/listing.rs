//! A service's list as readers share it, and the stamps that it goes out with.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::model::{Filter, Instance, ServiceKey};

/// Writes a list's instances as clients read them. A shard calls it once per list.
pub type Encoder = fn(&ServiceKey, &[Instance]) -> Bytes;

/// What one filter selects from one service, in order of address.
///
/// Any thread may answer reads from a listing until its shard retires it. One atomic holds both
/// that state and the highest stamp given out. So the shard learns of every stamp that the old
/// list went out with, and starts the new list above them, whatever the threads' timing.
#[derive(Debug)]
pub struct Listing {
    service: ServiceKey,
    filter: Filter,
    instances: Vec<Instance>,
    encoded: Bytes,
    stamp_ms: AtomicU64,
}

const RETIRED: u64 = u64::MAX;

/// A list with its `lastRefTime`.
#[derive(Clone, Debug)]
pub struct StampedList {
    pub listing: Arc<Listing>,
    /// Milliseconds since 1970. Of two lists for one filter, the newer has the higher stamp.
    pub stamp_ms: u64,
}

impl Listing {
    pub(super) fn new(
        service: &ServiceKey,
        filter: &Filter,
        instances: Vec<Instance>,
        encoder: Encoder,
        stamp_ms: u64,
    ) -> Self {
        Self {
            service: service.clone(),
            filter: filter.clone(),
            encoded: encoder(service, &instances),
            instances,
            stamp_ms: AtomicU64::new(stamp_ms),
        }
    }

    pub fn service(&self) -> &ServiceKey {
        &self.service
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// The instances as the shard's [`Encoder`] wrote them.
    pub fn encoded(&self) -> &Bytes {
        &self.encoded
    }

    /// Stamps the list for a reader at `now_ms`, unless it has been retired.
    pub fn stamp(self: Arc<Self>, now_ms: u64) -> Option<StampedList> {
        // A load first: readers on many threads write the cache line once a millisecond at most.
        let mut highest = self.stamp_ms.load(Ordering::Acquire);
        if highest < now_ms {
            highest = self.stamp_ms.fetch_max(now_ms, Ordering::AcqRel);
        }
        (highest != RETIRED).then(|| StampedList { listing: self, stamp_ms: highest.max(now_ms) })
    }

    /// Stops further reads. Returns the highest stamp that the list went out with.
    pub(super) fn retire(&self) -> u64 {
        self.stamp_ms.swap(RETIRED, Ordering::AcqRel)
    }
}
