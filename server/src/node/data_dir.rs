//! The directory that a node keeps between runs: its identity, its durable data and its journal.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::files;
use crate::raft::{Store, StoreError};

/// The layout of the directory that this release reads and writes.
const FORMAT: u32 = 1;
const IDENTITY_FILE: &str = "node.json";

/// Why a data directory cannot be used. The directory is left as it was.
#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("another node is using it")]
    Locked,
    #[error("it has format {0}, and this release reads format {FORMAT}")]
    Format(u32),
    #[error("its {IDENTITY_FILE} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("its {IDENTITY_FILE} is missing")]
    Nameless,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    node: u32,
    /// Whether the Raft log has been created. From then on, a missing log means lost data. The node
    /// then refuses to start, because it would vote as if it had never had a log.
    #[serde(default)]
    has_log: bool,
}

/// An open data directory. It is locked against other processes until this value is dropped.
#[derive(Debug)]
pub(crate) struct DataDir {
    pub(crate) path: PathBuf,
    /// The node's number, which stays when its address changes.
    pub(crate) node: u32,
    _lock: File,
}

impl DataDir {
    /// Sets the directory up if it is new, and reads its durable data.
    pub(crate) fn open(path: &Path) -> Result<(Self, Store), DataDirError> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::open(path)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataDirError::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        let mut identity = match fs::read(path.join(IDENTITY_FILE)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            Err(_) if Store::exists(path) => return Err(DataDirError::Nameless),
            Err(_) => {
                Identity { format: FORMAT, node: fastrand::u32(..), has_log: false }.save(path)?
            }
            Ok(json) => match serde_json::from_slice(&json)? {
                Format { format: FORMAT } => serde_json::from_slice(&json)?,
                Format { format } => return Err(DataDirError::Format(format)),
            },
        };
        if !identity.has_log {
            if !Store::exists(path) {
                Store::create(path)?;
            }
            identity = Identity { has_log: true, ..identity }.save(path)?;
        }
        Ok((Self { path: path.into(), node: identity.node, _lock: lock }, Store::open(path)?))
    }

    /// Makes the durable data in a stopped node's directory the start of a new cluster.
    pub(crate) fn recover(path: &Path) -> Result<(), DataDirError> {
        if !Store::exists(path) {
            return Err(StoreError::Empty.into());
        }
        let (directory, store) = Self::open(path)?;
        Ok(store.found_anew(directory.node)?)
    }
}

impl Identity {
    fn save(self, directory: &Path) -> Result<Self, DataDirError> {
        files::replace(&directory.join(IDENTITY_FILE), &[&serde_json::to_vec(&self)?])?;
        Ok(self)
    }
}
