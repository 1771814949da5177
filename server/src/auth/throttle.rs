//! Limits how often something may fail, separately for each of many keys. Callers pass in the time,
//! so tests need no clock.

use std::hash::Hash;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

#[derive(Debug)]
pub(super) struct Throttle<Key> {
    /// For each key, the time at which it has its full burst again. Each failure moves that time on
    /// by one interval.
    clear_at: HashMap<Key, Instant>,
    burst: u32,
    interval: Duration,
}

impl<Key: Eq + Hash> Throttle<Key> {
    /// Allows `burst` failures at once, and then one in each `interval`.
    pub(super) fn new(burst: u32, interval: Duration) -> Self {
        Self { clear_at: HashMap::new(), burst, interval }
    }

    pub(super) fn allows(&self, key: &Key, now: Instant) -> bool {
        self.clear_at
            .get(key)
            .is_none_or(|&clear_at| clear_at <= now + self.interval * (self.burst - 1))
    }

    /// Counts a failure. A key can be dropped once it has its full burst again, so the rate of
    /// failures bounds the memory.
    pub(super) fn note_failure(&mut self, key: Key, now: Instant) {
        if self.clear_at.len() == self.clear_at.capacity() {
            self.clear_at.retain(|_, clear_at| *clear_at > now);
        }
        let clear_at = self.clear_at.entry(key).or_insert(now);
        *clear_at = now.max(*clear_at) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_one_in_each_interval() {
        let mut throttle = Throttle::new(3, Duration::from_secs(5));
        let start = Instant::now();
        let mut passes = |key, second| {
            let now = start + Duration::from_secs(second);
            (0..10)
                .take_while(|_| {
                    throttle.allows(&key, now).then(|| throttle.note_failure(key, now)).is_some()
                })
                .count()
        };
        assert_eq!(
            [passes('a', 0), passes('b', 0), passes('a', 1), passes('a', 5), passes('a', 60)],
            [3, 3, 0, 1, 3]
        );
    }
}
