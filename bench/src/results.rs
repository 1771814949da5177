//! What a run has found, in the shape of its JSON.

use std::time::Duration;

use serde::Serialize;

use crate::footprint::Footprint;
use crate::{Measurement, Options, Target, Workload};

/// A load generator that keeps this share of its threads busy is what limits the figures.
const SATURATED: f64 = 0.9;
pub(crate) const PERCENTILES: [f64; 14] =
    [0.0, 25.0, 50.0, 70.0, 80.0, 90.0, 95.0, 98.0, 99.0, 99.5, 99.8, 99.9, 99.99, 100.0];

#[derive(Debug, Serialize)]
pub(crate) struct Results {
    pub(crate) cpu: String,
    pub(crate) cores: usize,
    pub(crate) seed: u64,
    pub(crate) rounds: u32,
    pub(crate) seconds: f64,
    pub(crate) footprints: Vec<Footprint>,
    pub(crate) workloads: Vec<Comparison>,
}

/// One workload on all servers.
#[derive(Debug, Serialize)]
pub(crate) struct Comparison {
    pub(crate) workload: Workload,
    pub(crate) load: String,
    pub(crate) servers: Vec<Summary>,
}

/// One server's rounds together.
#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    pub(crate) server: String,
    /// Operations or deliveries a second in each round, in ascending order.
    pub(crate) rates: Vec<f64>,
    /// The 99th percentile of latency in each round, in ascending order.
    pub(crate) p99s_ms: Vec<f64>,
    /// Percentiles over all rounds, each with its milliseconds.
    pub(crate) latency: [(f64, f64); PERCENTILES.len()],
    pub(crate) server_cpu_us_each: Option<f64>,
    pub(crate) server_resident_bytes: Option<u64>,
    pub(crate) load_generator_cores: Option<f64>,
    pub(crate) is_limited_by_load_generator: bool,
}

impl Results {
    pub(crate) fn new(options: &Options) -> Self {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model =
            cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        Self {
            cpu: model.map_or("an unknown CPU", |(_, model)| model).into(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            seed: options.seed,
            rounds: options.rounds.get(),
            seconds: options.seconds.as_secs_f64(),
            footprints: Vec::new(),
            workloads: Vec::new(),
        }
    }
}

impl Summary {
    pub(crate) fn of(target: &Target, rounds: &[Measurement], options: &Options) -> Option<Self> {
        let (last, rest) = rounds.split_last()?;
        let all =
            rest.iter().fold(last.latencies.clone(), |all, round| all.merge(&round.latencies));
        let total = |part: fn(&Measurement) -> Option<Duration>| {
            rounds.iter().map(part).sum::<Option<Duration>>().map(|sum| sum.as_secs_f64())
        };
        let each = |figure: fn(&Measurement) -> f64| {
            let mut figures = Vec::from_iter(rounds.iter().map(figure));
            figures.sort_by(f64::total_cmp);
            figures
        };
        let elapsed = total(|round| Some(round.usage.elapsed))?;
        let own_cores = total(|round| round.usage.own_cpu).map(|cpu| cpu / elapsed);
        Some(Self {
            server: target.name.clone(),
            rates: each(|round| round.latencies.count() as f64 / round.usage.elapsed.as_secs_f64()),
            p99s_ms: each(|round| round.latencies.millis_at(99.0)),
            latency: PERCENTILES.map(|percentile| (percentile, all.millis_at(percentile))),
            server_cpu_us_each: total(|round| round.usage.server_cpu)
                .map(|cpu| cpu * 1e6 / all.count() as f64),
            server_resident_bytes: last.usage.server_resident_bytes,
            load_generator_cores: own_cores,
            is_limited_by_load_generator: own_cores
                >= Some(SATURATED * options.threads.get() as f64),
        })
    }

    pub(crate) fn median_rate(&self) -> f64 {
        self.rates[self.rates.len() / 2]
    }

    /// The latency at the first of [`PERCENTILES`] that is not below `percentile`.
    pub(crate) fn millis_at(&self, percentile: f64) -> f64 {
        self.latency
            .iter()
            .find(|(at, _)| *at >= percentile)
            .map_or(f64::NAN, |(_, millis)| *millis)
    }
}
