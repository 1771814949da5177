//! Fuzzes a shard with damaged frames.
//!
//! Run it from `core` with `cargo +nightly fuzz run frames -- -max_total_time=300`.

#![no_main]

#[path = "../tests/frames/victim.rs"]
mod victim;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    victim::survives(input);
});
