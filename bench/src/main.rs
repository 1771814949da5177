//! `rollcall-bench`: runs the same workloads against Nacos-compatible servers, side by side.

mod error;
mod fleet;
mod measure;
mod options;
mod push;
mod report;
mod throughput;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use error::Error;
use measure::Measurement;
use options::{Options, Target, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match start(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options) -> Result<(), Error> {
    let options = &options.prepare()?;
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut runtime = match options.threads.get() {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    runtime.worker_threads(options.threads.get()).enable_all().build()?.block_on(run(options))
}

async fn run(options: &Options) -> Result<(), Error> {
    println!("{}", report::heading(options));
    for &workload in &options.workloads {
        let mut rounds: Vec<Vec<Measurement>> =
            options.servers.iter().map(|_| Vec::new()).collect();
        // Servers take turns, so that a slow minute on the machine hits them all.
        for round in 1..=options.rounds.get() {
            for (target, measured) in options.servers.iter().zip(&mut rounds) {
                let label =
                    format!("{workload} on {}, round {round} of {}", target.name, options.rounds);
                let outcome = with_progress(&label, measure(workload, target, options)).await;
                measured
                    .push(outcome.map_err(|cause| Error::During { label, cause: cause.into() })?);
            }
        }
        println!("\n{}", report::table(workload, options, &rounds));
        if let (Workload::PersistentRegister, Some(disk)) = (workload, &options.disk) {
            let rate = measure::syncs_per_second(disk, options.warm_up())?;
            println!("\nThe disk syncs {rate:.0} appends of 4 KiB a second.");
        }
    }
    Ok(())
}

async fn measure(
    workload: Workload,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    use rollcall_transport::client::{Client, HttpClient};
    match workload {
        Workload::Push => push::run(target, options).await,
        Workload::GrpcRegister => throughput::register::<Client>(target, options).await,
        Workload::HttpRegister => throughput::register::<HttpClient>(target, options).await,
        Workload::PersistentRegister => throughput::register_persistent(target, options).await,
        Workload::GrpcQuery => throughput::query::<Client>(target, options).await,
        Workload::HttpQuery => throughput::query::<HttpClient>(target, options).await,
    }
}

/// Shows a running clock on a terminal, and one line elsewhere.
async fn with_progress<T>(label: &str, work: impl Future<Output = T>) -> T {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let bar =
        ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()));
    if bar.is_hidden() {
        eprintln!("{label}");
    } else {
        bar.set_message(label.to_owned());
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    let outcome = work.await;
    bar.finish_and_clear();
    outcome
}
