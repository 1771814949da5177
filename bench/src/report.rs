//! The figures as Markdown tables.

use std::time::Duration;

use crate::{Measurement, Options, Workload};

pub(crate) fn heading(options: &Options) -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!(
        "{} cores of {}; seed {}; {} rounds of {:?}",
        std::thread::available_parallelism().map_or(1, usize::from),
        model.map_or("an unknown CPU", |(_, model)| model),
        options.seed,
        options.rounds,
        options.seconds,
    )
}

/// One server's rounds together.
struct Summary {
    /// Operations a second in each round, in ascending order.
    rates: Vec<f64>,
    /// Milliseconds at p50, p99 and p100, over all rounds.
    latency: [f64; 3],
    server_us_per_operation: Option<f64>,
    /// The cores that the load generator kept busy.
    own_cores: Option<f64>,
}

impl Summary {
    fn of(rounds: &[Measurement]) -> Option<Self> {
        let (first, rest) = rounds.split_first()?;
        let all =
            rest.iter().fold(first.latencies.clone(), |all, round| all.merge(&round.latencies));
        let total = |part: fn(&Measurement) -> Option<Duration>| {
            rounds.iter().map(part).sum::<Option<Duration>>().map(|sum| sum.as_secs_f64())
        };
        let rate = |round: &Measurement| {
            round.latencies.count() as f64 / round.usage.elapsed.as_secs_f64()
        };
        let mut rates: Vec<_> = rounds.iter().map(rate).collect();
        rates.sort_by(f64::total_cmp);
        let elapsed = total(|round| Some(round.usage.elapsed))?;
        Some(Self {
            rates,
            latency: [50.0, 99.0, 100.0].map(|percentile| all.millis_at(percentile)),
            server_us_per_operation: total(|round| round.usage.server_cpu)
                .map(|cpu| cpu * 1e6 / all.count() as f64),
            own_cores: total(|round| round.usage.own_cpu).map(|cpu| cpu / elapsed),
        })
    }

    fn median_rate(&self) -> f64 {
        self.rates[self.rates.len() / 2]
    }
}

/// `rounds` has an entry for each server. The last column says how far ahead the first server is.
pub(crate) fn table(workload: Workload, options: &Options, rounds: &[Vec<Measurement>]) -> String {
    let is_push = workload == Workload::Push;
    let Options { subscribers, rate, connections, services, instances, .. } = options;
    let (load, unit, ratio) = if is_push {
        (format!("{subscribers} subscribers, {rate} changes/s"), "deliveries", "p99 / first")
    } else {
        (format!("{connections} connections, {services} services"), "ops", "first / ops")
    };
    let mut lines = vec![
        format!("{workload}: {load}, {instances} instances per service\n"),
        format!(
            "| server | {unit}/s (range) | p50 ms | p99 ms | max ms | server CPU µs each | load cores | {ratio} |"
        ),
        "|---|--:|--:|--:|--:|--:|--:|--:|".into(),
    ];
    let summaries: Vec<_> = rounds.iter().filter_map(|rounds| Summary::of(rounds)).collect();
    for (target, row) in options.servers.iter().zip(&summaries) {
        let (first, [p50, p99, max]) = (&summaries[0], row.latency);
        let ratio =
            if is_push { p99 / first.latency[1] } else { first.median_rate() / row.median_rate() };
        let [cpu, cores] = [row.server_us_per_operation, row.own_cores]
            .map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.1}")));
        lines.push(format!(
            "| {} | {:.0} ({:.0}–{:.0}) | {p50:.2} | {p99:.2} | {max:.2} | {cpu} | {cores} | {ratio:.2} |",
            target.name,
            row.median_rate(),
            row.rates[0],
            row.rates[row.rates.len() - 1],
        ));
    }
    lines.join("\n")
}
