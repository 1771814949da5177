//! A note of the last committed entry, which tells a restarted node how much of its log to show
//! before it has a leader.
//!
//! The log holds the same mark, but gets it only with its next sync, and not at all on a full disk.
//! This file is written in place before each entry is applied, so it outlasts a killed process.
//! It is never synced. If it is old, damaged or missing, the log's mark counts.

use xxhash_rust::xxh3::xxh3_64;

use super::LogId;
use super::volume::{COMMIT_FILE, Volume};

/// The file's fixed size: a log id as JSON and its checksum, padded with spaces.
const FILE_BYTES: usize = 128;

pub(super) fn write(volume: &dyn Volume, committed: LogId) {
    let text = serde_json::to_string(&(committed, checksum(committed))).unwrap_or_default();
    if let Err(error) = volume.overwrite(COMMIT_FILE, format!("{text:FILE_BYTES$}").as_bytes()) {
        tracing::debug!(%error, "cannot note the last committed entry");
    }
}

pub(super) fn read(volume: &dyn Volume) -> Option<LogId> {
    let text = volume.read(COMMIT_FILE).ok()??;
    let (committed, stored): (LogId, u64) = serde_json::from_slice(&text).ok()?;
    (stored == checksum(committed)).then_some(committed)
}

fn checksum(id: LogId) -> u64 {
    let numbers = [id.leader_id.term, id.leader_id.node_id, id.index];
    xxh3_64(numbers.map(u64::to_le_bytes).as_flattened())
}
