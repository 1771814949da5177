//! The real Raft group, its routing and its log on a simulated clock, network and disk.
//!
//! A seed decides everything, and a failure prints its seed. `ROLLCALL_SEEDS=7..8` replays seed 7,
//! and `ROLLCALL_TRACE=1` with `--nocapture` prints each step of the run.

#![allow(clippy::unwrap_used, clippy::panic)]

/// Prints one step of the run with its simulated time, if `ROLLCALL_TRACE` is set.
macro_rules! trace {
    ($world:expr, $($text:tt)*) => {
        if std::env::var_os("ROLLCALL_TRACE").is_some() {
            println!("{:8.3} {}", $world.elapsed().as_secs_f64(), format_args!($($text)*));
        }
    };
}

mod faults;
mod network;
mod oracle;
mod process;
pub(super) mod scheduler;
mod volume;
mod world;

use std::time::Duration;

/// Identifies a machine, and so an address. A node's id changes with the machine's disk.
type Host = u8;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn the_group_keeps_its_promises() {
    let seeds = std::env::var("ROLLCALL_SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let fails =
        |&seed: &u64| std::panic::catch_unwind(|| scheduler::run(seed, faults::run())).is_err();
    let failed: Vec<_> = seeds.filter(fails).take(10).collect();
    assert!(failed.is_empty(), "failed with seeds {failed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..2 {
        assert_eq!(scheduler::run(seed, faults::run()), scheduler::run(seed, faults::run()));
    }
}
