//! The one place where the registry reads the time.

#![expect(clippy::disallowed_methods)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime};

use crate::time::{Moment, Now, micros};

/// A node's clock. Its date follows the system's forwards but never backwards, because SDKs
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
        clock.follow_system_date();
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

    pub(super) fn follow_system_date(&self) {
        let date = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let started = date.saturating_sub(self.started.elapsed());
        self.started_epoch_us.fetch_max(micros(started), Ordering::Relaxed);
    }
}
