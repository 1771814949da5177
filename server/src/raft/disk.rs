//! The Raft log's file, and the task that writes it. All edits that arrive during one sync are
//! written together with the next.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::runtime::{spawn_blocking, spawn_local};
use super::volume::{COMMIT_FILE, Volume};
use super::{Entry, LogId, StoreError, Vote};
use crate::disk::files::{create_private, rename_durably};
use crate::disk::note;

/// The entries by index, as JSON. The [`HardState`] is in the same table, under a key above any
/// index, because one table writes fewer pages for each sync than two.
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const HARD_STATE_KEY: u64 = u64::MAX;

/// The file is read only at the start, so the cache needs to hold no more than one sync's pages.
const CACHE_BYTES: usize = 4 * 1024 * 1024;
/// How often a write is tried again while the disk is full.
pub(super) const FULL_RETRY: Duration = Duration::from_secs(1);

/// All that a node remembers of Raft besides entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct HardState {
    pub(super) group: Option<u64>,
    pub(super) vote: Option<Vote>,
    pub(super) committed: Option<LogId>,
    pub(super) purged: Option<LogId>,
}

/// A change to the log. Edits are idempotent, so a failed write can be tried again.
#[derive(Debug)]
pub(super) enum Edit {
    Append(Vec<Entry>),
    /// Removes this index and all after it.
    Truncate(u64),
    /// Removes this index and all before it.
    Purge(u64),
    HardStateOnly,
}

#[derive(Debug)]
pub(super) struct LogFile {
    volume: Arc<dyn Volume>,
    /// `None` until the first write, and after a failed one. redb recovers from a failed write only
    /// by being opened again.
    database: Option<Database>,
}

impl LogFile {
    /// Creates an empty log. A crash leaves either a complete file at `path`, or none.
    pub(super) fn create(path: &Path) -> Result<(), StoreError> {
        let draft = path.with_extension("new");
        create_private(&draft)?;
        initialize(&Database::create(&draft)?)?;
        Ok(rename_durably(&draft, path)?)
    }

    /// Checks every page, and reads the whole log. The file is not written to, unless a crash has
    /// left it in need of repair.
    pub(super) fn open(
        volume: Arc<dyn Volume>,
    ) -> Result<(Self, HardState, Vec<Entry>), StoreError> {
        let rows = match volume.open_log_read_only(&builder()) {
            Err(DatabaseError::RepairAborted) => read_all(&volume.open_log(&builder())?),
            read_only => read_all(&read_only?),
        };
        let mut hard_state = None;
        let mut entries = Vec::new();
        for (key, json) in rows? {
            match key {
                HARD_STATE_KEY => hard_state = Some(serde_json::from_slice(&json)?),
                _ => entries.push(serde_json::from_slice(&json)?),
            }
        }
        Ok((Self { volume, database: None }, hard_state.ok_or(StoreError::Incomplete)?, entries))
    }

    /// Writes `edits` and `hard_state` in one transaction, and returns when that has been synced.
    pub(super) fn write(
        &mut self,
        edits: &[Edit],
        hard_state: &HardState,
    ) -> Result<(), redb::Error> {
        let database = self.database.take().map_or_else(|| self.volume.open_log(&builder()), Ok)?;
        commit(&database, edits, hard_state)?;
        self.database = Some(database);
        Ok(())
    }
}

/// Makes a new database an empty log.
pub(super) fn initialize(database: &Database) -> Result<(), redb::Error> {
    commit(database, &[], &HardState::default())
}

fn commit(database: &Database, edits: &[Edit], hard_state: &HardState) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    let mut log = transaction.open_table(LOG)?;
    for edit in edits {
        match edit {
            Edit::Append(entries) => {
                for entry in entries {
                    log.insert(entry.log_id.index, &*json(entry)?)?;
                }
            }
            Edit::Truncate(first) => log.retain_in(*first..HARD_STATE_KEY, |_, _| false)?,
            Edit::Purge(last) => log.retain_in(..=*last, |_, _| false)?,
            Edit::HardStateOnly => {}
        }
    }
    log.insert(HARD_STATE_KEY, &*json(hard_state)?)?;
    drop(log);
    Ok(transaction.commit()?)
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

type Job = (Edit, HardState, oneshot::Sender<io::Result<()>>);

/// A handle to the task that writes the log. The task ends once the handle is dropped.
#[derive(Debug)]
pub(super) struct Disk {
    /// The channel needs no bound of its own, because Raft limits the entries that it has in
    /// flight.
    jobs: flume::Sender<Job>,
    is_full: Rc<Cell<bool>>,
    volume: Arc<dyn Volume>,
}

impl Disk {
    pub(super) fn start(file: LogFile) -> Self {
        let (jobs, queue) = flume::unbounded();
        let is_full = Rc::<Cell<bool>>::default();
        let volume = file.volume.clone();
        spawn_local(run(file, queue, is_full.clone()));
        Self { jobs, is_full, volume }
    }

    /// Queues `edit` at once. The returned future completes when this edit and all earlier ones
    /// have been synced.
    pub(super) fn write(
        &self,
        edit: Edit,
        hard_state: HardState,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let (done, synced) = oneshot::channel();
        // If the task has ended, `done` is dropped, which is the error below.
        let _ = self.jobs.send((edit, hard_state, done));
        async { synced.await.map_err(|_| io::Error::other("the log is closed"))? }
    }

    /// Saves the id of the last committed entry, which tells the next run how much of its log it
    /// may apply before it has a leader.
    ///
    /// The log's hard state holds the same id, but gets it only with the next sync, and not at all
    /// on a full disk. This note is written before the entry is applied, so it outlasts a killed
    /// process. The note is never synced: if it is old, damaged or missing, the id in the hard
    /// state is used.
    pub(super) fn note_committed(&self, committed: LogId) {
        if let Err(error) = self.volume.overwrite(COMMIT_FILE, &note::encode(&committed)) {
            tracing::debug!(%error, "cannot note the last committed entry");
        }
    }

    /// Whether the disk is full. Meanwhile writes wait, and are tried again.
    pub(super) fn is_full(&self) -> bool {
        self.is_full.get()
    }
}

async fn run(mut file: LogFile, queue: flume::Receiver<Job>, is_full: Rc<Cell<bool>>) {
    while let Ok(first) = queue.recv_async().await {
        let (edits, hard_states, waiting): (Vec<_>, Vec<_>, Vec<_>) =
            [first].into_iter().chain(queue.drain()).collect();
        let hard_state = hard_states.last().copied().unwrap_or_default();
        match write_when_there_is_room(file, edits.into(), hard_state, &is_full).await {
            Ok(written) => {
                file = written;
                waiting.into_iter().for_each(|done| drop(done.send(Ok(()))));
            }
            Err(error) => {
                for done in waiting {
                    let _ = done.send(Err(io::Error::other(error.to_string())));
                }
                // The task ends, because writing later edits would leave a gap in the log.
                return;
            }
        }
    }
}

async fn write_when_there_is_room(
    mut file: LogFile,
    edits: Arc<[Edit]>,
    hard_state: HardState,
    is_full: &Cell<bool>,
) -> Result<LogFile, redb::Error> {
    loop {
        let edits = edits.clone();
        let outcome;
        (outcome, file) = spawn_blocking(move || (file.write(&edits, &hard_state), file))
            .await
            .map_err(io::Error::other)?;
        match outcome {
            Err(redb::Error::Io(error)) if is_lack_of_room(&error) => {
                if !is_full.replace(true) {
                    tracing::error!(%error, "the disk is full: durable writes fail until there is room");
                }
                tokio::time::sleep(FULL_RETRY).await;
            }
            outcome => {
                outcome?;
                if is_full.replace(false) {
                    tracing::info!("the disk has room again");
                }
                return Ok(file);
            }
        }
    }
}
