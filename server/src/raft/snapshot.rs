//! The snapshot's file: a line that says which entries it covers, and then all rows.

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rollcall_core::durable::{Tables, read_rows};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::disk::{FULL_RETRY, is_lack_of_room};
use super::{LogId, SnapshotMeta, StoreError};
use crate::files;

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    meta: &'a serde_json::value::RawValue,
    /// Of `meta` and the rows.
    checksum: u64,
}

#[derive(Debug)]
pub(super) struct SnapshotFile {
    path: PathBuf,
    /// The last entry that the file covers. It is locked while the file is replaced.
    covers: Mutex<Option<LogId>>,
    bytes: Cell<u64>,
}

impl SnapshotFile {
    /// Also returns what it holds, which is nothing if there is no file yet.
    pub(super) fn open(path: &Path) -> Result<(Self, SnapshotMeta, Tables), StoreError> {
        let (meta, rows) = read(path)?.unwrap_or_default();
        let (covers, bytes) = (meta.last_log_id.into(), (rows.len() as u64).into());
        Ok((Self { path: path.into(), covers, bytes }, meta, tables(&rows)?))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    pub(super) async fn load(&self) -> io::Result<Option<(SnapshotMeta, Bytes)>> {
        let path = self.path.clone();
        spawn_blocking(move || read(&path)).await?.map_err(io::Error::other)
    }

    /// Replaces the file, unless it is newer. Raft stops at an error, so a full disk is waited out.
    pub(super) async fn save(&self, meta: &SnapshotMeta, rows: &Bytes) -> io::Result<()> {
        let mut covers = self.covers.lock().await;
        let mut has_warned = false;
        while *covers <= meta.last_log_id {
            let (path, head, body) = (self.path.clone(), meta.clone(), rows.clone());
            match spawn_blocking(move || write(&path, &head, &body)).await? {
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

/// The tables that `rows` make.
pub(super) fn tables(rows: &[u8]) -> Result<Tables, StoreError> {
    let mut tables = Tables::default();
    for row in read_rows(std::str::from_utf8(rows).map_err(|_| StoreError::Checksum)?) {
        tables.put(row?)?;
    }
    Ok(tables)
}

fn read(path: &Path) -> Result<Option<(SnapshotMeta, Bytes)>, StoreError> {
    let file = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => Bytes::from(file?),
    };
    let head_bytes = file.iter().position(|&byte| byte == b'\n').ok_or(StoreError::Checksum)?;
    let head: Head =
        serde_json::from_slice(&file[..head_bytes]).map_err(|_| StoreError::Checksum)?;
    let rows = file.slice(head_bytes + 1..);
    if head.checksum != checksum(head.meta.get(), &rows) {
        return Err(StoreError::Checksum);
    }
    Ok(Some((serde_json::from_str(head.meta.get())?, rows)))
}

fn write(path: &Path, meta: &SnapshotMeta, rows: &[u8]) -> io::Result<()> {
    let meta = &*serde_json::value::to_raw_value(meta)?;
    let head = serde_json::to_string(&Head { meta, checksum: checksum(meta.get(), rows) })? + "\n";
    files::replace(path, &[head.as_bytes(), rows])
}

fn checksum(meta: &str, rows: &[u8]) -> u64 {
    xxh3_64_with_seed(rows, xxh3_64(meta.as_bytes()))
}
