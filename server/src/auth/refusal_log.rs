//! Logs refused requests, at a rate that no client can drive up.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::throttle::Throttle;

/// The limit on lines about one address, as a burst and then one in each interval.
const LINES_PER_ADDRESS: (u32, Duration) = (10, Duration::from_secs(10));
/// The limit on lines about all addresses together.
const LINES_IN_ALL: (u32, Duration) = (100, Duration::from_millis(200));
/// A logged user name is cut to this length. No valid name is longer.
const NAME_CHARS_MAX: usize = 64;

#[derive(Debug)]
pub(super) struct RefusalLog(Mutex<Limits>);

#[derive(Debug)]
struct Limits {
    by_address: Throttle<IpAddr>,
    in_all: Throttle<()>,
    /// How many refusals have gone unlogged since the last line.
    unlogged: u64,
}

impl RefusalLog {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Limits {
            by_address: Throttle::new(LINES_PER_ADDRESS.0, LINES_PER_ADDRESS.1),
            in_all: Throttle::new(LINES_IN_ALL.0, LINES_IN_ALL.1),
            unlogged: 0,
        }))
    }

    /// Logs a refusal, if the limits allow it. `user` gives the name that the client has claimed,
    /// if any.
    pub(super) fn note(&self, client: IpAddr, cause: &str, user: impl FnOnce() -> Option<String>) {
        let Some(unlogged) = self.0.lock().admit(client, Instant::now()) else { return };
        let user = String::from_iter(user().unwrap_or_default().chars().take(NAME_CHARS_MAX));
        tracing::warn!(%client, ?user, cause, unlogged, "refusing a request");
    }
}

impl Limits {
    /// If a line may be written, returns how many refusals have gone without one.
    fn admit(&mut self, client: IpAddr, now: Instant) -> Option<u64> {
        if !self.by_address.allows(&client, now) || !self.in_all.allows(&(), now) {
            self.unlogged += 1;
            return None;
        }
        self.by_address.note_failure(client, now);
        self.in_all.note_failure((), now);
        Some(std::mem::take(&mut self.unlogged))
    }
}
