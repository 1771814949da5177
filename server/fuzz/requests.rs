//! Sends a node whatever libFuzzer comes up with: `cargo +nightly fuzz run requests`.

#![no_main]

#[path = "../tests/fuzzed/victim.rs"]
mod victim;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use victim::Victim;

static RUNNING: LazyLock<(Runtime, Victim)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let victim = runtime.block_on(Victim::start());
    (runtime, victim)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| RUNNING.0.block_on(RUNNING.1.take(input)));
