//! A cluster of real shards on a fake clock and a faulty network.
//!
//! A seed decides everything, and a failure prints it. `ROLLCALL_SEEDS=7..8` replays seed 7, and
//! `ROLLCALL_TRACE=1` with `--nocapture` prints each step.

#![allow(clippy::unwrap_used, clippy::panic)]

/// Prints one step of the run, if tracing is on.
macro_rules! trace {
    ($time:expr, $($text:tt)*) => {
        if *$crate::TRACING {
            println!("{:9.3} {}", $time.as_secs_f64(), format_args!($($text)*));
        }
    };
}

mod clients;
mod faults;
mod network;
mod oracle;
mod process;
mod scenarios;
mod world;

use std::sync::LazyLock;
use std::time::Duration;

static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("ROLLCALL_TRACE").is_some());

/// Time since the start of a run.
type Time = Duration;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn a_cluster_keeps_its_promises() {
    let seeds = std::env::var("ROLLCALL_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let fails = |&seed: &u64| std::panic::catch_unwind(|| faults::run(seed)).is_err();
    let failed: Vec<_> = seeds.filter(fails).take(10).collect();
    assert!(failed.is_empty(), "failed with seeds {failed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..4 {
        assert_eq!(faults::run(seed), faults::run(seed));
    }
}
