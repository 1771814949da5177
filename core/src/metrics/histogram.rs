//! Distributions, in buckets whose bounds go 1, 2, 3, 4, 6, 8, 12, 16 and so on.

use std::iter::Sum;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Counter;
use crate::time::micros;

/// The number of buckets. The last has no upper bound. The one before it ends at 2^24, which in
/// microseconds is 17 s.
const BUCKETS: usize = 49;

/// A distribution in which only one thread records. Any thread may read it.
#[derive(Debug)]
pub struct Histogram {
    counts: [Counter; BUCKETS],
    sum: Counter,
}

/// What a [`Histogram`] held at one time, or what it gained between two times.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The count of each bucket. Empty buckets at the end may be missing.
    counts: Vec<u64>,
    pub sum: u64,
}

fn bucket_of(value: u64) -> usize {
    let below = value.saturating_sub(1);
    let shift = below.max(2).ilog2() - 1;
    ((2 * u64::from(shift) + (below >> shift)) as usize).min(BUCKETS - 1)
}

/// The highest value in `bucket`. For the last bucket, this is the bound that it would have if
/// there were more.
fn bound_of(bucket: usize) -> u64 {
    match bucket.checked_sub(1) {
        None => 1,
        Some(step) => (2 + step as u64 % 2) << (step / 2),
    }
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: std::array::from_fn(|_| Counter::default()), sum: Counter::default() }
    }
}

impl Histogram {
    pub fn record(&self, value: u64) {
        self.counts[bucket_of(value)].add(1);
        self.sum.add(value);
    }

    pub fn record_duration(&self, duration: Duration) {
        self.record(micros(duration));
    }

    pub fn tally(&self) -> Tally {
        Tally { counts: self.counts.iter().map(Counter::get).collect(), sum: self.sum.get() }
    }
}

impl Tally {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bucket's upper bound and its count. The last bucket has no bound.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<u64>, u64)> {
        (0..BUCKETS)
            .map(|bucket| ((bucket + 1 < BUCKETS).then(|| bound_of(bucket)), self.at(bucket)))
    }

    /// Estimates the value below which `share` of all values lie, taking each bucket to be evenly
    /// filled.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        for bucket in (0..BUCKETS).filter(|&bucket| self.at(bucket) > 0) {
            let count = self.at(bucket) as f64;
            if rank <= count {
                let low = bucket.checked_sub(1).map_or(0, bound_of) as f64;
                return Some(low + (bound_of(bucket) as f64 - low) * rank / count);
            }
            rank -= count;
        }
        None
    }

    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, u64::wrapping_sub)
    }

    fn at(&self, bucket: usize) -> u64 {
        self.counts.get(bucket).copied().unwrap_or(0)
    }

    fn combine(&self, other: &Self, join: fn(u64, u64) -> u64) -> Self {
        let mut counts = Vec::from_iter((0..BUCKETS).map(|at| join(self.at(at), other.at(at))));
        while counts.pop_if(|count| *count == 0).is_some() {}
        Self { counts, sum: join(self.sum, other.sum) }
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| all.combine(&part, u64::wrapping_add))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_ends_at_its_bound() {
        assert_eq!(Vec::from_iter((0..8).map(bound_of)), [1, 2, 3, 4, 6, 8, 12, 16]);
        for bucket in 0..BUCKETS - 1 {
            assert_eq!([0, 1].map(|more| bucket_of(bound_of(bucket) + more)), [bucket, bucket + 1]);
        }
        assert_eq!([0, u64::MAX].map(bucket_of), [0, BUCKETS - 1]);
        assert_eq!(bound_of(BUCKETS - 2), 1 << 24);
    }

    #[test]
    fn quantiles_cover_only_what_came_since() {
        let histogram = Histogram::default();
        histogram.record(1_000_000);
        let earlier = histogram.tally();
        assert_eq!(earlier.since(&earlier).quantile(0.5), None);
        (1..=1024).for_each(|value| histogram.record(value));
        let tally = histogram.tally().since(&earlier);
        assert_eq!(
            [0.25, 0.625, 1.0].map(|share| tally.quantile(share)),
            [256.0, 640.0, 1024.0].map(Some)
        );
    }
}
