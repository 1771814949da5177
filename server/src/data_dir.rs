//! The directory that a node keeps between runs. It holds the node's identity and its journal.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The layout of the directory that this release reads and writes.
const FORMAT: u32 = 1;
const IDENTITY_FILE: &str = "node.json";

/// Why a data directory cannot be used. It is left as it was.
#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("another node is using it")]
    Locked,
    #[error("it has format {0}, and this release reads format {FORMAT}")]
    Format(u32),
    #[error("its {IDENTITY_FILE} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    #[serde(default)]
    node: u32,
}

/// Locked for as long as it is kept.
#[derive(Debug)]
pub(crate) struct DataDir {
    pub(crate) path: PathBuf,
    /// The node's number, which stays when its address changes.
    pub(crate) node: u32,
    _lock: File,
}

impl DataDir {
    pub(crate) fn open(path: &Path) -> Result<Self, DataDirError> {
        fs::create_dir_all(path)?;
        let lock = File::open(path)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataDirError::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        let identity = match fs::read(path.join(IDENTITY_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => create_identity(path)?,
            json => serde_json::from_slice(&json?)?,
        };
        if identity.format != FORMAT {
            return Err(DataDirError::Format(identity.format));
        }
        Ok(Self { path: path.into(), node: identity.node, _lock: lock })
    }
}

fn create_identity(directory: &Path) -> Result<Identity, DataDirError> {
    let identity = Identity { format: FORMAT, node: fastrand::u32(..) };
    let draft = directory.join(IDENTITY_FILE).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(&identity)?)?;
    file.sync_all()?;
    fs::rename(draft, directory.join(IDENTITY_FILE))?;
    Ok(identity)
}
