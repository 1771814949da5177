//! The one place where the registry reads the time.

#![expect(clippy::disallowed_methods)]

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crate::date::{Date, PeerDates};
use crate::time::{Moment, Now, micros};

/// The least change of the system's clock that counts as a step. NTP slews smaller errors away.
const STEP_MIN_US: u64 = 500_000;
/// Two clocks cannot be compared if the thread was held up for this long between reading them.
const READING_TIME_MAX: Duration = Duration::from_millis(10);

/// A node's monotonic clock, and its copy of the cluster's [`Date`].
#[derive(Debug)]
pub struct Clock {
    started: Instant,
    date: Mutex<Date>,
    /// The date at `started`, kept where every request can read it without a lock.
    started_epoch_us: AtomicU64,
    /// What the system's clock, as it is now set, would have shown at `started`.
    started_system_us: AtomicI64,
    /// How far the system's clock is ahead of the date. It changes only by whole steps.
    system_lead_us: AtomicI64,
}

impl Clock {
    /// Starts with the date `epoch_us`, in microseconds since 1970.
    pub fn start(epoch_us: u64) -> Self {
        let clock = Self {
            started: Instant::now(),
            date: Mutex::new(Date::starting_at(epoch_us)),
            started_epoch_us: AtomicU64::new(epoch_us),
            started_system_us: AtomicI64::new(Self::system_us().cast_signed()),
            system_lead_us: AtomicI64::new(0),
        };
        clock.check_system();
        clock
    }

    /// The system's date, in microseconds since 1970.
    pub fn system_us() -> u64 {
        micros(SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }

    pub fn now(&self) -> Now {
        let epoch_us = self.started_epoch_us.load(Ordering::Relaxed);
        Now { moment: Moment::START, epoch_us } + self.started.elapsed()
    }

    /// Converts `moment` for an event loop's timer.
    pub fn instant(&self, moment: Moment) -> Instant {
        self.started + moment.since(Moment::START)
    }

    /// Converts a time by the cluster's date to what the system's clock would show, which is what
    /// people expect to read.
    pub fn to_system_us(&self, epoch_us: u64) -> u64 {
        epoch_us.saturating_add_signed(self.system_lead_us.load(Ordering::Relaxed))
    }

    /// The reverse of [`to_system_us`](Self::to_system_us).
    pub fn to_epoch_us(&self, system_us: u64) -> u64 {
        system_us.saturating_sub_signed(self.system_lead_us.load(Ordering::Relaxed))
    }

    /// Reads the system's clock. If that has been stepped since the last call, returns by how many
    /// microseconds.
    pub fn check_system(&self) -> Option<i64> {
        let before = self.started.elapsed();
        let system_us = Self::system_us();
        if self.started.elapsed() - before > READING_TIME_MAX {
            return None;
        }
        let started_us = system_us.wrapping_sub(micros(before)).cast_signed();
        let lead_us = started_us - self.started_epoch_us.load(Ordering::Relaxed).cast_signed();
        if lead_us.abs_diff(self.system_lead_us.load(Ordering::Relaxed)) >= STEP_MIN_US {
            self.system_lead_us.store(lead_us, Ordering::Relaxed);
        }
        let step_us = started_us - self.started_system_us.swap(started_us, Ordering::Relaxed);
        (step_us.unsigned_abs() >= STEP_MIN_US).then_some(step_us)
    }

    /// Adjusts this node's date to those that its peers have reported.
    pub(super) fn follow(&self, peers: PeerDates, is_ready: bool) {
        let mut date = self.date.lock().unwrap_or_else(PoisonError::into_inner);
        date.follow(peers, is_ready);
        self.started_epoch_us.store(date.at(Moment::START).epoch_us, Ordering::Relaxed);
    }
}
