//! The figures as Markdown tables.

use crate::footprint::Footprint;
use crate::results::{Comparison, Results, Summary};

pub(crate) fn heading(Results { cores, cpu, seed, rounds, seconds, .. }: &Results) -> String {
    format!("{cores} cores of {cpu}; seed {seed}; {rounds} rounds of {seconds} s")
}

/// The table of one workload. Its last column says how far ahead the first server is.
pub(crate) fn comparison(Comparison { workload, load, servers }: &Comparison) -> String {
    let (unit, ratio) =
        if workload.is_push() { ("deliveries", "p99 / first") } else { ("ops", "first / ops") };
    let mut lines = vec![
        format!("{workload}: {load}\n"),
        format!(
            "| server | {unit}/s (range) | p50 ms | p99 ms (range) | max ms | server CPU µs each | server MB | load cores | {ratio} |"
        ),
        "|---|--:|--:|--:|--:|--:|--:|--:|--:|".into(),
    ];
    for row @ Summary { server, rates, p99s_ms, .. } in servers {
        let first = &servers[0];
        let [p50, p99, max] = [50.0, 99.0, 100.0].map(|at| row.millis_at(at));
        let ratio = if workload.is_push() {
            p99 / first.millis_at(99.0)
        } else {
            first.median_rate() / row.median_rate()
        };
        let megabytes = row.server_resident_bytes.map(|bytes| bytes as f64 / 1e6);
        let [cpu, megabytes, cores] = [row.server_cpu_us_each, megabytes, row.load_generator_cores]
            .map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.1}")));
        let rate = row.median_rate();
        let rates = range(rates, 0);
        let p99s = range(p99s_ms, 2);
        lines.push(format!(
            "| {server} | {rate:.0} ({rates}) | {p50:.2} | {p99:.2} ({p99s}) | {max:.2} | {cpu} | {megabytes} | {cores} | {ratio:.2} |"
        ));
    }
    let limited = Vec::from_iter(
        servers.iter().filter(|row| row.is_limited_by_load_generator).map(|row| &*row.server),
    );
    if !limited.is_empty() {
        lines.push(format!("\nThe load generator was the bottleneck for {}.", limited.join(", ")));
    }
    lines.join("\n")
}

pub(crate) fn footprints(all: &[Footprint]) -> String {
    let row =
        |Footprint { server, idle_cores, bytes_per_connection, bytes_per_instance }: &Footprint| {
            let percent = idle_cores * 100.0;
            let kilobytes = bytes_per_connection / 1000.0;
            format!("\n| {server} | {percent:.2} | {kilobytes:.1} | {bytes_per_instance:.0} |")
        };
    let head = "| server | idle, % of a core | kB per idle connection | B per instance |\n|---|--:|--:|--:|";
    format!("footprint\n\n{head}{}", String::from_iter(all.iter().map(row)))
}

/// Writes the lowest and the highest of `figures`, which must be in ascending order.
fn range(figures: &[f64], decimals: usize) -> String {
    format!("{:.decimals$}–{:.decimals$}", figures[0], figures[figures.len() - 1])
}
