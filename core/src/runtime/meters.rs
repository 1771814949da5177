//! What a node counts. Each thread writes only its own meter, so counting takes no lock.

use std::sync::atomic::{AtomicU64, Ordering};

/// A count that one thread adds to, and any reads.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// One thread's counts, on cache lines of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Meter {
    pub pushes: Counter,
    /// Those that were not acknowledged in time.
    pub failed_pushes: Counter,
}
