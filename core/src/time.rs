//! Time as the state machines see it.

use std::collections::BTreeSet;
use std::ops::{Add, Sub};
use std::time::Duration;

/// A point on one node's monotonic clock. The default is long before the node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed)] // Every claim and every timer has one, and would be padded for it.
pub struct Moment {
    micros: u64,
}

impl Moment {
    /// When the node's clock started. It is far above zero, so that things that peers saw before
    /// this node started have moments too.
    pub const START: Self = Self { micros: 1 << 48 };

    /// The time from `earlier` to this moment, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros.saturating_sub(earlier.micros))
    }

    /// Rounds up to a whole number of steps after [`Self::START`], so that nearby timers coincide.
    pub(crate) fn rounded_up(self, step: Duration) -> Self {
        let since_start = micros(self.since(Self::START)).next_multiple_of(micros(step));
        Self::START + Duration::from_micros(since_start)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self { micros: self.micros.saturating_add(micros(duration)) }
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self { micros: self.micros.saturating_sub(micros(duration)) }
    }
}

/// The present, on the node's monotonic clock and as the cluster's date. Neither runs backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// The monotonic time, which timers use.
    pub moment: Moment,
    /// Microseconds since 1970, for stamps.
    pub epoch_us: u64,
}

impl Now {
    /// Milliseconds since 1970, the unit of `lastRefTime`.
    pub fn epoch_ms(self) -> u64 {
        self.epoch_us / 1000
    }
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self {
            moment: self.moment + duration,
            epoch_us: self.epoch_us.saturating_add(micros(duration)),
        }
    }
}

/// A timer that fires this late shows that the process was paused. Clients could not be heard
/// meanwhile, so their silence proves nothing.
pub(crate) const PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

/// Items ordered by their deadlines. Finding the due ones does not scan those that still wait.
#[derive(Debug)]
pub(crate) struct Timers<T> {
    waiting: BTreeSet<(Moment, T)>,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self { waiting: BTreeSet::new() }
    }
}

impl<T: Ord> Timers<T> {
    pub(crate) fn set(&mut self, due: Moment, item: T) {
        self.waiting.insert((due, item));
    }

    /// Removes `item`. `due` must be the deadline with which it was set.
    pub(crate) fn cancel(&mut self, due: Moment, item: T) {
        self.waiting.remove(&(due, item));
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn next_due(&self) -> Option<Moment> {
        self.waiting.first().map(|(due, _)| *due)
    }

    pub(crate) fn due(&self, now: Moment) -> impl Iterator<Item = &T> {
        self.waiting.iter().take_while(move |(due, _)| *due <= now).map(|(_, item)| item)
    }

    pub(crate) fn pop_due(&mut self, now: Moment) -> Option<T> {
        self.pop_due_if(now, |_| true)
    }

    /// Takes the item with the earliest deadline, if that has come and `is_wanted` accepts the
    /// item.
    pub(crate) fn pop_due_if(&mut self, now: Moment, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
        self.waiting.first().filter(|(due, item)| *due <= now && is_wanted(item))?;
        self.waiting.pop_first().map(|(_, item)| item)
    }
}
