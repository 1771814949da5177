//! The last ten minutes of a node's push delays and replication lags.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use rollcall_core::metrics::{Histogram, Meter, Tally, total};
use rollcall_transport::listener::Front;
use serde::{Deserialize, Serialize};

use crate::admin::Admin;

pub(crate) const SAMPLE_MS: u64 = 5000;
pub(crate) const SAMPLES_MAX: usize = 120;
const SAMPLES_PER_MINUTE: usize = 60_000 / SAMPLE_MS as usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// When the sample's interval ended. It is a multiple of [`SAMPLE_MS`], so that the samples of
    /// all nodes line up.
    pub(crate) time_ms: u64,
    pub(crate) push_delays_us: Tally,
    pub(crate) replication_lags_us: Tally,
}

#[derive(Debug, Default)]
pub(crate) struct Samples(Mutex<VecDeque<Sample>>);

impl Samples {
    /// Returns a copy of the samples, oldest first.
    pub(crate) fn to_vec(&self) -> Vec<Sample> {
        self.0.lock().iter().cloned().collect()
    }
}

/// Adds up one `part` of the samples of the last minute.
pub(crate) fn last_minute(samples: &[Sample], part: fn(&Sample) -> &Tally) -> Tally {
    samples.iter().rev().take(SAMPLES_PER_MINUTE).map(part).cloned().sum()
}

/// Takes a sample every [`SAMPLE_MS`], and drops the oldest. Never completes.
pub(crate) async fn record(Front { registry, .. }: &Front, admin: &Admin) {
    let mut pushes = Tally::default();
    let mut lags = Tally::default();
    loop {
        let now_ms = registry.clock().now().epoch_ms();
        let time_ms = (now_ms + 1).next_multiple_of(SAMPLE_MS);
        tokio::time::sleep(Duration::from_millis(time_ms - now_ms)).await;
        let increase = |before: &mut Tally, part: fn(&Meter) -> &Histogram| {
            let earlier = std::mem::replace(before, total(registry.meters(), part));
            before.since(&earlier)
        };
        let mut samples = admin.samples.0.lock();
        if samples.len() == SAMPLES_MAX {
            samples.pop_front();
        }
        samples.push_back(Sample {
            time_ms,
            push_delays_us: increase(&mut pushes, |meter| &meter.push_delays_us),
            replication_lags_us: increase(&mut lags, |meter| &meter.replication_lags_us),
        });
    }
}
