//! The snapshot's file: a line that says which entries it covers, and then all rows.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use rollcall_core::durable::{Tables, read_rows};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::disk::{FULL_RETRY, is_lack_of_room};
use super::runtime::spawn_blocking;
use super::volume::{SNAPSHOT_FILE, Volume};
use super::{LogId, SnapshotMeta, StoreError};

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    meta: &'a serde_json::value::RawValue,
    /// The checksum of `meta` and the rows.
    checksum: u64,
}

#[derive(Debug)]
pub(super) struct SnapshotFile {
    volume: Arc<dyn Volume>,
    /// The last entry that the file covers. The lock is held while the file is replaced.
    covers: Mutex<Option<LogId>>,
    bytes: Cell<u64>,
}

impl SnapshotFile {
    /// Opens the snapshot, and returns its contents too. They are empty if there is no file yet.
    pub(super) fn open(
        volume: Arc<dyn Volume>,
    ) -> Result<(Self, SnapshotMeta, Tables), StoreError> {
        let (meta, rows) = read(&*volume)?.unwrap_or_default();
        let file =
            Self { volume, covers: meta.last_log_id.into(), bytes: Cell::new(rows.len() as u64) };
        Ok((file, meta, tables(&rows)?))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    pub(super) async fn load(&self) -> io::Result<Option<(SnapshotMeta, Bytes)>> {
        let volume = self.volume.clone();
        spawn_blocking(move || read(&*volume)).await?.map_err(io::Error::other)
    }

    /// Replaces the file, unless it already holds a newer snapshot. Any error would stop Raft, so
    /// on a full disk this waits and tries again.
    pub(super) async fn save(&self, meta: &SnapshotMeta, rows: &Bytes) -> io::Result<()> {
        let mut covers = self.covers.lock().await;
        let mut has_warned = false;
        while *covers <= meta.last_log_id {
            let writing = spawn_blocking({
                let volume = self.volume.clone();
                let meta = meta.clone();
                let rows = rows.clone();
                move || write(&*volume, &meta, &rows)
            });
            match writing.await? {
                Err(error) if is_lack_of_room(&error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::error!(%error, "the disk is too full for a snapshot");
                    }
                    tokio::time::sleep(FULL_RETRY).await;
                }
                written => {
                    *covers = meta.last_log_id;
                    self.bytes.set(rows.len() as u64);
                    return written;
                }
            }
        }
        Ok(())
    }
}

/// Builds the tables from a snapshot's `rows`.
pub(super) fn tables(rows: &[u8]) -> Result<Tables, StoreError> {
    let mut tables = Tables::default();
    for row in read_rows(std::str::from_utf8(rows).map_err(|_| StoreError::Checksum)?) {
        tables.put(row?)?;
    }
    Ok(tables)
}

fn read(volume: &dyn Volume) -> Result<Option<(SnapshotMeta, Bytes)>, StoreError> {
    let Some(file) = volume.read(SNAPSHOT_FILE)?.map(Bytes::from) else { return Ok(None) };
    let head_bytes = file.iter().position(|&byte| byte == b'\n').ok_or(StoreError::Checksum)?;
    let head: Head =
        serde_json::from_slice(&file[..head_bytes]).map_err(|_| StoreError::Checksum)?;
    let rows = file.slice(head_bytes + 1..);
    if head.checksum != checksum(head.meta.get(), &rows) {
        return Err(StoreError::Checksum);
    }
    Ok(Some((serde_json::from_str(head.meta.get())?, rows)))
}

fn write(volume: &dyn Volume, meta: &SnapshotMeta, rows: &[u8]) -> io::Result<()> {
    let meta = &*serde_json::value::to_raw_value(meta)?;
    let head = serde_json::to_string(&Head { meta, checksum: checksum(meta.get(), rows) })? + "\n";
    volume.replace(SNAPSHOT_FILE, &[head.as_bytes(), rows])
}

fn checksum(meta: &str, rows: &[u8]) -> u64 {
    xxh3_64_with_seed(rows, xxh3_64(meta.as_bytes()))
}
