//! A disk in memory, which can fill up, and which loses unsynced writes when the power fails.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use redb::{BackendError, Builder, Database, DatabaseError, ReadOnlyDatabase, StorageBackend};

use crate::raft::disk;
use crate::raft::volume::Volume;

#[derive(Clone, Debug, Default)]
pub(super) struct Drive(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    log: Vec<u8>,
    /// The writes to the log since its last sync, each with its offset and the bytes that it replaced.
    unsynced: Vec<(usize, Vec<u8>)>,
    files: BTreeMap<String, Vec<u8>>,
    /// The files as they were when they were last synced.
    synced_files: BTreeMap<String, Vec<u8>>,
    is_full: bool,
    /// How many processes have died on this drive.
    deaths: u32,
}

impl Drive {
    /// Makes a drive with an empty log, as a node does at its first start.
    pub(super) fn new() -> Self {
        let drive = Self::default();
        disk::initialize(&drive.mount().open_log(&Builder::new()).unwrap()).unwrap();
        drive
    }

    /// One process's access to the drive.
    pub(super) fn mount(&self) -> Mount {
        Mount { drive: self.clone(), deaths: self.0.lock().deaths }
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.lock().is_full
    }

    pub(super) fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// Cuts off the process that uses the drive, so that it cannot close its files in good order.
    pub(super) fn kill_process(&self) {
        self.0.lock().deaths += 1;
    }

    pub(super) fn lose_unsynced_writes(&self) {
        let contents = &mut *self.0.lock();
        for (offset, before) in contents.unsynced.drain(..).rev() {
            if let Some(range) = contents.log.get_mut(offset..offset + before.len()) {
                range.copy_from_slice(&before);
            }
        }
        contents.files = contents.synced_files.clone();
    }
}

#[derive(Clone, Debug)]
pub(super) struct Mount {
    drive: Drive,
    deaths: u32,
}

impl Mount {
    fn contents(&self) -> io::Result<MutexGuard<'_, Contents>> {
        let contents = self.drive.0.lock();
        if contents.deaths > self.deaths {
            return Err(io::Error::other("the process is dead"));
        }
        Ok(contents)
    }

    fn check_room(&self) -> io::Result<()> {
        if self.drive.is_full() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl Volume for Mount {
    fn open_log(&self, builder: &Builder) -> Result<Database, DatabaseError> {
        builder.create_with_backend(self.clone())
    }

    fn open_log_read_only(&self, builder: &Builder) -> Result<ReadOnlyDatabase, DatabaseError> {
        builder.open_read_only_with_backend(self.clone())
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.contents()?.files.get(name).cloned())
    }

    fn replace(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        self.check_room()?;
        let mut contents = self.contents()?;
        contents.synced_files.insert(name.into(), parts.concat());
        contents.files.insert(name.into(), parts.concat());
        Ok(())
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.contents()?.files.insert(name.into(), bytes.into());
        Ok(())
    }
}

impl StorageBackend for Mount {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.contents()?.log.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let contents = self.contents()?;
        let range = contents.log.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(range.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let log = &mut self.contents()?.log;
        let mut resized = vec![0; length as usize];
        let kept = log.len().min(resized.len());
        resized[..kept].copy_from_slice(&log[..kept]);
        *log = resized;
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.contents()?.unsynced.clear();
        Ok(())
    }

    /// On a full disk, only the file's header can be written. Any other page may be a new one.
    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        if offset > 0 {
            self.check_room()?;
        }
        let contents = &mut *self.contents()?;
        let range = &mut contents.log[offset as usize..][..data.len()];
        contents.unsynced.push((offset as usize, range.to_vec()));
        range.copy_from_slice(data);
        Ok(())
    }
}
