//! What a node counts. Each thread writes only its own meter, so counting takes no lock.

mod histogram;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use histogram::{Histogram, Tally};

/// A count that only one thread adds to, so it needs no atomic addition. Any thread may read it.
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

/// One thread's requests in one protocol. A meter keeps these in a linked list that only grows, so
/// that other threads can read the list without a lock.
#[derive(Debug, Default)]
#[repr(align(128))]
struct ProtocolRequests {
    protocol: &'static str,
    by_purpose: [Requests; Purpose::ALL.len()],
    next: OnceLock<Box<Self>>,
}

impl ProtocolRequests {
    #[cold]
    fn new(protocol: &'static str) -> Box<Self> {
        Box::new(Self { protocol, ..Self::default() })
    }
}

/// One thread's counts, on cache lines of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Meter {
    pub pushes: Counter,
    /// The pushes that were not acknowledged in time.
    pub failed_pushes: Counter,
    /// The pushes of a list without instances.
    pub empty_pushes: Counter,
    /// The time from a change on this node until a subscriber's connection writes it.
    pub push_delays_us: Histogram,
    /// The age of a peer's digest when a shard reads it. A digest queues behind that peer's
    /// changes, so this shows how late they are.
    pub replication_lags_us: Histogram,
    /// How many calls wait on shards, sampled each time that the thread sends more.
    pub queue_depths: Histogram,
    /// The health checks of persistent instances over TCP. The next two count the other kinds.
    pub tcp_checks: Counter,
    pub http_checks: Counter,
    pub mysql_checks: Counter,
    first_protocol: OnceLock<Box<ProtocolRequests>>,
}

impl Meter {
    /// Where this thread counts its requests of one kind. `protocol` is the name that a transport
    /// gives itself, such as `"dns"`, and becomes a label in the metrics. Only the thread's first
    /// use of a name allocates.
    #[inline]
    pub fn requests(&self, protocol: &'static str, purpose: Purpose) -> &Requests {
        let mut link = &self.first_protocol;
        loop {
            let entry = link.get_or_init(|| ProtocolRequests::new(protocol));
            if entry.protocol == protocol {
                return &entry.by_purpose[purpose as usize];
            }
            link = &entry.next;
        }
    }

    fn protocols(&self) -> impl Iterator<Item = &ProtocolRequests> {
        std::iter::successors(self.first_protocol.get(), |entry| entry.next.get()).map(Box::as_ref)
    }
}

/// The names of the protocols in which any thread has counted a request.
pub fn protocols(meters: &[Arc<Meter>]) -> BTreeSet<&'static str> {
    meters.iter().flat_map(|meter| meter.protocols()).map(|entry| entry.protocol).collect()
}

/// The requests of one protocol and purpose, added up over all threads.
#[derive(Debug)]
pub struct RequestTotals {
    pub durations_us: Tally,
    pub refused: u64,
}

/// Adds up the requests of one protocol and purpose. Unlike [`Meter::requests`], this adds no entry
/// to the meter of a thread that does not serve the protocol.
pub fn request_totals(meters: &[Arc<Meter>], protocol: &str, purpose: Purpose) -> RequestTotals {
    let of_each_thread = || {
        let entries = meters.iter().flat_map(|meter| meter.protocols());
        let matching = entries.filter(|entry| entry.protocol == protocol);
        matching.map(|entry| &entry.by_purpose[purpose as usize])
    };
    RequestTotals {
        durations_us: of_each_thread().map(|requests| requests.durations_us.tally()).sum(),
        refused: of_each_thread().map(|requests| requests.refused.get()).sum(),
    }
}

/// Adds up one counter over all threads.
pub fn sum(meters: &[Arc<Meter>], part: impl Fn(&Meter) -> &Counter) -> u64 {
    meters.iter().map(|meter| part(meter).get()).sum()
}

/// Adds up one histogram over all threads.
pub fn total(meters: &[Arc<Meter>], part: impl Fn(&Meter) -> &Histogram) -> Tally {
    meters.iter().map(|meter| part(meter).tally()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_add_up_by_protocol_name_whatever_the_order_of_first_use() {
        let meters = [Arc::<Meter>::default(), Arc::default()];
        let took = Duration::from_micros(5);
        meters[0].requests("http", Purpose::Query).record(took, false);
        meters[0].requests("lines", Purpose::Query).record(took, true);
        meters[1].requests("lines", Purpose::Query).record(took, false);
        meters[1].requests("lines", Purpose::Beat).record(took, true);

        assert_eq!(protocols(&meters), BTreeSet::from(["http", "lines"]));
        let lines = request_totals(&meters, "lines", Purpose::Query);
        assert_eq!((lines.durations_us.count(), lines.refused), (2, 1));
        let http = request_totals(&meters, "http", Purpose::Query);
        assert_eq!((http.durations_us.count(), http.refused), (1, 0));
    }
}
