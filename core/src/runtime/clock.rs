//! The one place where the registry reads the time.

#![expect(clippy::disallowed_methods)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crate::time::{Moment, Now, micros};

/// A peer's date that is further ahead than this is a fault, and not followed.
const SKEW_MAX: Duration = Duration::from_secs(600);

/// A node's clock. Its date follows the system's and its peers' forwards but never backwards, because SDKs
/// ignore a list that is stamped earlier than one they have seen.
#[derive(Debug)]
pub struct Clock {
    started: Instant,
    /// The date at `started`, as now reckoned.
    started_epoch_us: AtomicU64,
}

impl Clock {
    pub(super) fn start() -> Self {
        let clock = Self { started: Instant::now(), started_epoch_us: AtomicU64::new(0) };
        clock.follow(0);
        clock
    }

    pub fn now(&self) -> Now {
        let epoch_us = self.started_epoch_us.load(Ordering::Relaxed);
        Now { moment: Moment::START, epoch_us } + self.started.elapsed()
    }

    /// `moment` for an event loop's timer.
    pub fn instant(&self, moment: Moment) -> Instant {
        self.started + moment.since(Moment::START)
    }

    /// Catches up with the system's date, and with the latest that a peer has reported.
    pub(super) fn follow(&self, peer_epoch_us: u64) {
        let system = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let peer =
            Some(Duration::from_micros(peer_epoch_us)).filter(|&peer| peer < system + SKEW_MAX);
        let started = system.max(peer.unwrap_or_default()).saturating_sub(self.started.elapsed());
        self.started_epoch_us.fetch_max(micros(started), Ordering::Relaxed);
    }
}
