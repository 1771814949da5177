//! How busy the machine is, in the figures that Nacos reports.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sysinfo::System;

/// Reads the machine's load. It holds `None` if the system cannot be queried, and all figures are
/// then 0.
#[derive(Debug)]
pub(crate) struct Host(Mutex<Option<System>>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct HostLoad {
    /// The share of all cores that was in use since the last reading.
    pub(crate) cpu: f32,
    /// The load average over a minute.
    pub(crate) load: f32,
    /// The share of memory that is in use.
    pub(crate) memory: f32,
}

impl Host {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(System::new().ok()))
    }

    pub(crate) fn load(&self) -> HostLoad {
        let Some(system) = &mut *self.0.lock() else { return HostLoad::default() };
        system.refresh_cpu_usage();
        system.refresh_memory();
        HostLoad {
            cpu: system.global_cpu_usage() / 100.0,
            load: System::load_average().map_or(0.0, |average| average.one as f32),
            memory: system.used_memory() as f32 / system.total_memory().max(1) as f32,
        }
    }
}
