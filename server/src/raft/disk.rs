//! The log's file, and the thread that writes it. Whatever waits when a sync ends shares the next.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::{Entry, LogId, StoreError, Vote};
use crate::files::{create_private, rename_durably};

/// Entries by index, as JSON, and the [`Marks`] after the last possible one. One table takes
/// fewer pages for each sync than two.
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const MARKS_KEY: u64 = u64::MAX;

/// The file is read only at the start, so the cache needs to hold no more than one sync's pages.
const CACHE_BYTES: usize = 4 * 1024 * 1024;
/// How often a write is tried again while the disk is full.
pub(super) const FULL_RETRY: Duration = Duration::from_secs(1);

/// All that a node remembers of Raft besides entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Marks {
    pub(super) group: Option<u64>,
    pub(super) vote: Option<Vote>,
    pub(super) committed: Option<LogId>,
    pub(super) purged: Option<LogId>,
}

/// Doing one twice is the same as doing it once.
#[derive(Debug)]
pub(super) enum Edit {
    Append(Vec<Entry>),
    /// Removes this index and all after it.
    Truncate(u64),
    /// Removes this index and all before it.
    Purge(u64),
    MarksOnly,
}

#[derive(Debug)]
pub(super) struct LogFile {
    path: PathBuf,
    /// Opened by the next write. redb recovers from a failed one only in that way.
    database: Option<Database>,
}

impl LogFile {
    /// Makes an empty log. It is at `path` whole, or not at all.
    pub(super) fn create(path: &Path) -> Result<(), StoreError> {
        let draft = path.with_extension("new");
        create_private(&draft)?;
        let database = Some(Database::create(&draft)?);
        Self { path: draft.clone(), database }.write(&[], &Marks::default())?;
        Ok(rename_durably(&draft, path)?)
    }

    /// Checks every page, and reads everything. Only a file that a crash left open is written to.
    pub(super) fn open(path: &Path) -> Result<(Self, Marks, Vec<Entry>), StoreError> {
        let rows = match builder().open_read_only(path) {
            Err(DatabaseError::RepairAborted) => read_all(&builder().open(path)?),
            read_only => read_all(&read_only?),
        };
        let (mut marks, mut entries) = (None, Vec::new());
        for (key, json) in rows? {
            match key {
                MARKS_KEY => marks = Some(serde_json::from_slice(&json)?),
                _ => entries.push(serde_json::from_slice(&json)?),
            }
        }
        Ok((
            Self { path: path.into(), database: None },
            marks.ok_or(StoreError::Incomplete)?,
            entries,
        ))
    }

    /// Returns when all of it has been synced.
    pub(super) fn write(&mut self, edits: &[Edit], marks: &Marks) -> Result<(), redb::Error> {
        let database = self.database.take().map_or_else(|| builder().open(&self.path), Ok)?;
        let transaction = database.begin_write()?;
        let mut log = transaction.open_table(LOG)?;
        for edit in edits {
            match edit {
                Edit::Append(entries) => {
                    for entry in entries {
                        log.insert(entry.log_id.index, &*json(entry)?)?;
                    }
                }
                Edit::Truncate(first) => log.retain_in(*first..MARKS_KEY, |_, _| false)?,
                Edit::Purge(last) => log.retain_in(..=*last, |_, _| false)?,
                Edit::MarksOnly => {}
            }
        }
        log.insert(MARKS_KEY, &*json(marks)?)?;
        drop(log);
        transaction.commit()?;
        self.database = Some(database);
        Ok(())
    }
}

fn builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder
}

fn read_all(database: &impl ReadableDatabase) -> Result<Vec<(u64, Vec<u8>)>, redb::Error> {
    let log = database.begin_read()?.open_table(LOG)?;
    let rows = log.iter()?.map(|row| row.map(|(key, json)| (key.value(), json.value().to_vec())));
    Ok(rows.collect::<Result<_, _>>()?)
}

fn json(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(value)?)
}

/// Whether a write may succeed once an operator has made room.
pub(super) fn is_lack_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

type Job = (Edit, Marks, oneshot::Sender<io::Result<()>>);

/// The running thread. Dropping it waits until the file is closed.
#[derive(Debug)]
pub(super) struct Disk {
    /// Bounded by the entries that Raft has in flight.
    running: Option<(flume::Sender<Job>, JoinHandle<()>)>,
    is_full: Arc<AtomicBool>,
}

impl Disk {
    pub(super) fn start(file: LogFile) -> io::Result<Self> {
        let ((sender, jobs), is_full) = (flume::unbounded(), Arc::<AtomicBool>::default());
        let thread = thread::Builder::new().name("disk".into()).spawn({
            let is_full = is_full.clone();
            move || run(file, &jobs, &is_full)
        })?;
        Ok(Self { running: Some((sender, thread)), is_full })
    }

    /// Queues `edit` at once. The result completes when it and all before it have been synced.
    pub(super) fn write(
        &self,
        edit: Edit,
        marks: Marks,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let (done, synced) = oneshot::channel();
        if let Some((jobs, _)) = &self.running {
            // If the thread has ended, `done` is dropped, which is the error below.
            let _ = jobs.send((edit, marks, done));
        }
        async { synced.await.map_err(|_| io::Error::other("the log is closed"))? }
    }

    /// While it is, writes wait, and are tried again.
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Ordering::Relaxed)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // A panic has failed the write that it happened in.
        let _ = self.running.take().map(|(jobs, thread)| (drop(jobs), thread.join()));
    }
}

fn run(mut file: LogFile, jobs: &flume::Receiver<Job>, is_full: &AtomicBool) {
    while let Ok(first) = jobs.recv() {
        let (edits, marks, waiting): (Vec<_>, Vec<_>, Vec<_>) =
            [first].into_iter().chain(jobs.drain()).collect();
        let marks = marks.last().copied().unwrap_or_default();
        let outcome = loop {
            match file.write(&edits, &marks) {
                Err(redb::Error::Io(error))
                    if is_lack_of_room(&error) && !jobs.is_disconnected() =>
                {
                    if !is_full.swap(true, Ordering::Relaxed) {
                        tracing::error!(%error, "the disk is full: durable writes fail until there is room");
                    }
                    thread::sleep(FULL_RETRY);
                }
                outcome => break outcome,
            }
        };
        if is_full.swap(false, Ordering::Relaxed) && outcome.is_ok() {
            tracing::info!("the disk has room again");
        }
        for done in waiting {
            let _ = done.send(
                outcome.as_ref().copied().map_err(|error| io::Error::other(error.to_string())),
            );
        }
        // Nothing may follow a gap.
        if outcome.is_err() {
            return;
        }
    }
}
