//! Carries the cluster's date from one run of a node to the next, whatever the system's clock does.
//!
//! The file pairs the date with the machine's uptime. Until the machine boots again, that gives the
//! exact date and downtime. After a boot the system's clock is used, unless it is behind the date
//! in the file.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rollcall_core::runtime::Clock;
use serde::{Deserialize, Serialize};

use crate::disk::{files, note};

const FILE: &str = "clock";
/// The kernel reports the uptime in steps of this size.
const UPTIME_STEP: Duration = Duration::from_millis(10);
/// How far the date may have got past the last one that was saved.
const UNSAVED_MAX: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
struct Saved {
    epoch_us: u64,
    boot_id: String,
    uptime_ms: u64,
}

/// Where a node's time resumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resumption {
    /// The date, in microseconds since 1970.
    pub(crate) epoch_us: u64,
    /// How long ago the last run ended, if the machine has not booted since.
    pub(crate) downtime: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct ClockFile(PathBuf);

impl ClockFile {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self(data_dir.join(FILE))
    }

    pub(crate) fn load(&self) -> Resumption {
        let file = fs::read(&self.0).unwrap_or_default();
        let last = note::decode(&file);
        if last.is_none() && !file.is_empty() {
            tracing::warn!(file = ?self.0, "the saved date is damaged, so the system's is used");
        }
        let system_us = Clock::system_us();
        let resumption = resume(last, &Saved::now(system_us));
        let system_lead_s = (system_us as f64 - resumption.epoch_us as f64) / 1e6;
        if system_lead_s.abs() > UNSAVED_MAX.as_secs_f64() {
            tracing::warn!(
                seconds = system_lead_s.round(),
                "the system's clock has stepped since an earlier run; lists and tokens ignore that"
            );
        }
        resumption
    }

    /// Saves the current date. Call this every second, so that the file stays within
    /// [`UNSAVED_MAX`] of the date.
    pub(crate) fn save(&self, clock: &Clock) {
        let saved = Saved::now(clock.now().epoch_us);
        if let Err(error) = files::overwrite(&self.0, &note::encode(&saved)) {
            tracing::debug!(%error, "cannot save the date");
        }
    }
}

impl Saved {
    /// Without `/proc`, the boot has no id, and every start counts as following a boot.
    fn now(epoch_us: u64) -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let uptime_s = read("/proc/uptime").split(' ').next().and_then(|text| text.parse().ok());
        Self {
            epoch_us,
            boot_id: read("/proc/sys/kernel/random/boot_id").trim().into(),
            uptime_ms: uptime_s.map_or(0, |seconds: f64| (seconds * 1000.0).round() as u64),
        }
    }
}

/// Works out the date at which this run starts. `last` is what the last run saved, and `now` has
/// the system's date and uptime.
fn resume(last: Option<Saved>, now: &Saved) -> Resumption {
    let Some(last) = last else { return Resumption { epoch_us: now.epoch_us, downtime: None } };
    let is_same_boot = !now.boot_id.is_empty() && now.boot_id == last.boot_id;
    let downtime = now.uptime_ms.checked_sub(last.uptime_ms).filter(|_| is_same_boot);
    let downtime = downtime.map(Duration::from_millis);
    let after_last = |time: Duration| last.epoch_us.saturating_add(time.as_micros() as u64);
    let epoch_us = match downtime {
        Some(downtime) => after_last(downtime + UPTIME_STEP),
        None => after_last(UNSAVED_MAX).max(now.epoch_us),
    };
    Resumption { epoch_us, downtime }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(epoch_s: u64, boot_id: &str, uptime_s: u64) -> Saved {
        Saved { epoch_us: epoch_s * 1_000_000, boot_id: boot_id.into(), uptime_ms: uptime_s * 1000 }
    }

    #[test]
    fn the_date_resumes_by_the_uptime_and_after_a_boot_never_falls() {
        for (case, now, epoch_s, downtime_s) in [
            ("stepped back", saved(500, "a", 70), 1020, Some(20)),
            ("stepped forward", saved(90_000, "a", 70), 1020, Some(20)),
            ("booted", saved(1300, "b", 70), 1300, None),
            ("booted with a clock that is behind", saved(500, "b", 70), 1002, None),
        ] {
            let resumed = resume(Some(saved(1000, "a", 50)), &now);
            assert_eq!(resumed.epoch_us / 1_000_000, epoch_s, "{case}");
            assert_eq!(resumed.downtime, downtime_s.map(Duration::from_secs), "{case}");
        }
    }
}
