//! Runs workloads on all servers in turn, and prints each table as soon as it is known.

use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::timeout;

use crate::results::{Comparison, Results, Summary};
use crate::{Error, Options, Target, Workload, footprint, measure, plot, report};

/// How long a round may take beyond its measured time, for setting up and checking.
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) async fn all(workloads: &[Workload], options: &Options) -> Result<Results, Error> {
    let mut results = Results::new(options);
    println!("{}", report::heading(&results));
    if options.footprint {
        for target in options.targets().filter(|target| !target.is_floor) {
            let label = format!("footprint of {}", target.name);
            results.footprints.push(with_progress(label, footprint::run(target, options)).await?);
        }
        println!("\n{}", report::footprints(&results.footprints));
    }
    for &workload in workloads {
        let targets = Vec::from_iter(
            options.targets().filter(|target| !target.is_floor || workload.has_floor()),
        );
        let comparison = comparison(workload, &targets, options).await?;
        println!("\n{}", report::comparison(&comparison));
        results.workloads.push(comparison);
        if let (Workload::PersistentRegister, Some(disk)) = (workload, &options.disk) {
            let rate = measure::syncs_per_second(disk, options.warm_up())?;
            println!("\nThe disk syncs {rate:.0} appends of 4 KiB a second.");
        }
    }
    Ok(results)
}

pub(crate) fn save(results: &Results, directory: &Path) -> std::io::Result<()> {
    let mut tables = vec![report::heading(results)];
    tables
        .extend((!results.footprints.is_empty()).then(|| report::footprints(&results.footprints)));
    for comparison in &results.workloads {
        tables.push(report::comparison(comparison));
        std::fs::write(
            directory.join(format!("{}.svg", comparison.workload)),
            plot::latency(comparison),
        )?;
    }
    std::fs::write(directory.join("results.md"), tables.join("\n\n") + "\n")?;
    std::fs::write(directory.join("results.json"), serde_json::to_vec_pretty(results)?)
}

async fn comparison(
    workload: Workload,
    targets: &[&Target],
    options: &Options,
) -> Result<Comparison, Error> {
    let mut rounds = Vec::from_iter(targets.iter().map(|_| Vec::new()));
    // Servers take turns, so that a slow minute on the machine hits them all.
    for round in 1..=options.rounds.get() {
        for (target, measured) in targets.iter().zip(&mut rounds) {
            let label =
                format!("{workload} on {}, round {round} of {}", target.name, options.rounds);
            let round = timeout(2 * options.seconds + PATIENCE, workload.run(target, options));
            measured.push(with_progress(label, async { round.await? }).await?);
        }
    }
    let summaries = targets
        .iter()
        .zip(&rounds)
        .filter_map(|(target, rounds)| Summary::of(target, rounds, options));
    Ok(Comparison { workload, load: workload.load(options), servers: summaries.collect() })
}

/// Runs `work`. A terminal shows `label` with a running clock, and any other output gets it as one
/// line.
async fn with_progress<T>(
    label: String,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let bar =
        ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()));
    if bar.is_hidden() {
        eprintln!("{label}");
    } else {
        bar.set_message(label.clone());
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    let outcome = work.await;
    bar.finish_and_clear();
    outcome.map_err(|cause| Error::During { label, cause: cause.into() })
}
