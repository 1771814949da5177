//! `rollcall-bench`: runs the same workloads against Nacos-compatible servers, side by side.

mod error;
mod fleet;
mod floor;
mod footprint;
mod lean;
mod measure;
mod options;
mod plot;
mod push;
mod reconnect;
mod report;
mod results;
mod run;
mod target;
mod throughput;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use error::Error;
use fleet::Fleet;
use measure::Measurement;
use options::Options;
use results::Results;
use target::Target;
use workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs workloads against Nacos-compatible servers, and checks what they answer.
#[derive(Debug, Parser)]
#[command(name = "rollcall-bench", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to run
    #[arg(default_values_t = Workload::USUAL)]
    workloads: Vec<Workload>,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the whole comparison, and write its tables, JSON and plots
    Compare {
        /// What to run
        #[arg(default_values_t = Workload::COMPARED)]
        workloads: Vec<Workload>,
        /// Where to write
        #[arg(long, value_name = "DIRECTORY", default_value = "comparison")]
        out: PathBuf,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Serve canned bytes, as the least that any server could do
    Floor(floor::Floor),
}

fn main() -> ExitCode {
    match start(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn start(Arguments { command, workloads, options }: Arguments) -> Result<(), Error> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    match command {
        None => measure(&workloads, options).map(drop),
        Some(Command::Floor(floor)) => floor.run(),
        Some(Command::Compare { workloads, out, options }) => {
            std::fs::create_dir_all(&out)?;
            Ok(run::save(&measure(&workloads, *options)?, &out)?)
        }
    }
}

fn measure(workloads: &[Workload], options: Options) -> Result<Results, Error> {
    let options = &options.prepare()?;
    let mut runtime = match options.threads.get() {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    runtime
        .worker_threads(options.threads.get())
        .enable_all()
        .build()?
        .block_on(run::all(workloads, options))
}
