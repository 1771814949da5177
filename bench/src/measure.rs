//! What a round measures.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::{Error, Target};

const LATENCY_US_MAX: u64 = 3_600_000_000;
/// The unit of CPU time in `/proc`, on every Linux architecture in use.
const CPU_TICK: Duration = Duration::from_millis(10);

/// Latencies, to three significant digits.
#[derive(Clone, Debug)]
pub(crate) struct Latencies(Histogram<u64>);

impl Latencies {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self(Histogram::new_with_max(LATENCY_US_MAX, 3)?))
    }

    pub(crate) fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub(crate) fn merge(mut self, other: &Self) -> Self {
        self.0 += &other.0;
        self
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.len()
    }

    pub(crate) fn millis_at(&self, percentile: f64) -> f64 {
        self.0.value_at_percentile(percentile) as f64 / 1000.0
    }
}

/// One round on one server.
#[derive(Debug)]
pub(crate) struct Measurement {
    /// A latency for each operation, or for each delivery of a change.
    pub(crate) latencies: Latencies,
    pub(crate) usage: Usage,
}

/// What a span of time cost.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) elapsed: Duration,
    pub(crate) server_cpu: Option<Duration>,
    pub(crate) own_cpu: Option<Duration>,
    /// The server's memory at the end of the span.
    pub(crate) server_resident_bytes: Option<u64>,
}

/// Measures [`Usage`] from its start.
#[derive(Debug)]
pub(crate) struct Meter {
    started: Instant,
    /// The server's and this process's ids, and their CPU time at the start.
    processes: [Option<(u32, Duration)>; 2],
}

impl Meter {
    pub(crate) fn start(target: &Target) -> Self {
        let processes =
            [target.pid, Some(std::process::id())].map(|pid| Some((pid?, cpu_time(pid?)?)));
        Self { started: Instant::now(), processes }
    }

    pub(crate) fn stop(self) -> Usage {
        let [server_cpu, own_cpu] = self.processes.map(|process| {
            let (pid, before) = process?;
            cpu_time(pid)?.checked_sub(before)
        });
        let server_resident_bytes = self.processes[0].and_then(|(pid, _)| resident_bytes(pid));
        Usage { elapsed: self.started.elapsed(), server_cpu, own_cpu, server_resident_bytes }
    }
}

/// A process's user and system time so far.
fn cpu_time(pid: u32) -> Option<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks = after_name.skip(11).take(2).map(|ticks| ticks.parse::<u32>().ok());
    Some(CPU_TICK * ticks.sum::<Option<u32>>()?)
}

pub(crate) fn resident_bytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Some(kibibytes?.trim().parse::<u64>().ok()? * 1024)
}

/// Measures how many appends of 4 KiB a file in `directory` takes in a second, if each is synced.
pub(crate) fn syncs_per_second(directory: &Path, span: Duration) -> Result<f64, Error> {
    let mut file = tempfile::tempfile_in(directory)?;
    let started = Instant::now();
    let mut syncs = 0u32;
    while started.elapsed() < span {
        file.write_all(&[1; 4096])?;
        file.sync_data()?;
        syncs += 1;
    }
    Ok(f64::from(syncs) / started.elapsed().as_secs_f64())
}
