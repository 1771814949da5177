//! Access to the files that hold durable data. It is a trait so that the simulation can put in a
//! disk that loses unsynced writes.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::{fs, io};

use redb::{Builder, Database, DatabaseError, ReadOnlyDatabase};

use crate::disk::files;

pub(super) const LOG_FILE: &str = "log.redb";
pub(super) const SNAPSHOT_FILE: &str = "snapshot";
pub(super) const COMMIT_FILE: &str = "committed";

/// The storage for one node's log, snapshot and commit note. All methods block.
pub(super) trait Volume: Debug + Send + Sync {
    /// Opens the log for writing, which repairs it after a crash.
    fn open_log(&self, builder: &Builder) -> Result<Database, DatabaseError>;

    fn open_log_read_only(&self, builder: &Builder) -> Result<ReadOnlyDatabase, DatabaseError>;

    /// Gives `None` if there is no such file.
    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;

    /// Gives a file the contents `parts`, and syncs it. A crash leaves the old or the new contents.
    fn replace(&self, name: &str, parts: &[&[u8]]) -> io::Result<()>;

    /// Writes over the start of a file, without a sync. That takes no new room on the disk.
    fn overwrite(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
}

/// A node's data directory.
#[derive(Debug)]
pub(super) struct Directory(PathBuf);

impl Directory {
    pub(super) fn new(path: &Path) -> Self {
        Self(path.into())
    }
}

impl Volume for Directory {
    fn open_log(&self, builder: &Builder) -> Result<Database, DatabaseError> {
        builder.open(self.0.join(LOG_FILE))
    }

    fn open_log_read_only(&self, builder: &Builder) -> Result<ReadOnlyDatabase, DatabaseError> {
        builder.open_read_only(self.0.join(LOG_FILE))
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.0.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    fn replace(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        files::replace(&self.0.join(name), parts)
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        files::overwrite(&self.0.join(name), bytes)
    }
}
