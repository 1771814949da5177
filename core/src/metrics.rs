//! What a node counts. Each thread writes only its own meter, so counting takes no lock.

mod histogram;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use histogram::{Histogram, Tally};

/// A count that one thread adds to, and any reads.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    Http,
    Dns,
}

/// What a request asks for, whatever its protocol and version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Register,
    Deregister,
    Beat,
    Query,
    Subscribe,
    Other,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Grpc, Self::Http, Self::Dns];
}

impl Purpose {
    pub const ALL: [Self; 6] =
        [Self::Register, Self::Deregister, Self::Beat, Self::Query, Self::Subscribe, Self::Other];
}

/// The requests of one protocol and purpose.
#[derive(Debug, Default)]
pub struct Requests {
    pub durations_us: Histogram,
    pub refused: Counter,
}

impl Requests {
    pub fn record(&self, took: Duration, is_refused: bool) {
        self.durations_us.record_duration(took);
        if is_refused {
            self.refused.add(1);
        }
    }
}

/// One thread's counts, on cache lines of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Meter {
    pub pushes: Counter,
    /// Those that were not acknowledged in time.
    pub failed_pushes: Counter,
    /// Those of a list without instances.
    pub empty_pushes: Counter,
    /// From a change on this node until each subscriber's connection writes it.
    pub push_delays_us: Histogram,
    /// The age of a peer's digest when a shard reads it, behind that peer's changes.
    pub replication_lags_us: Histogram,
    /// The calls that wait on shards, each time more are sent.
    pub queue_depths: Histogram,
    pub tcp_checks: Counter,
    pub http_checks: Counter,
    pub mysql_checks: Counter,
    requests: [[Requests; Purpose::ALL.len()]; Protocol::ALL.len()],
}

impl Meter {
    pub fn requests(&self, protocol: Protocol, purpose: Purpose) -> &Requests {
        &self.requests[protocol as usize][purpose as usize]
    }
}

/// One counter, over all threads.
pub fn sum(meters: &[Meter], part: impl Fn(&Meter) -> &Counter) -> u64 {
    meters.iter().map(|meter| part(meter).get()).sum()
}

/// One histogram, over all threads.
pub fn total(meters: &[Meter], part: impl Fn(&Meter) -> &Histogram) -> Tally {
    meters.iter().map(|meter| part(meter).tally()).sum()
}
