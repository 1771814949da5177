//! Opens the log and the snapshot in a data directory, and checks that they fit together.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use openraft::EntryPayload;
use rollcall_core::durable::{Rejection, RowError, Tables};

use super::disk::{Disk, Edit, HardState, LogFile};
use super::log::LogStore;
use super::machine::{Machine, Sink};
use super::snapshot::SnapshotFile;
use super::volume::{COMMIT_FILE, Directory, LOG_FILE, SNAPSHOT_FILE, Volume};
use super::{Entry, LogId, SnapshotMeta};
use crate::disk::note;

/// Why durable data cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("its {LOG_FILE} is damaged or missing: {0}")]
    Log(#[from] redb::Error),
    #[error("its {SNAPSHOT_FILE} is damaged: the checksum does not match")]
    Checksum,
    #[error("its {LOG_FILE} or {SNAPSHOT_FILE} is incomplete: entries are missing")]
    Incomplete,
    #[error("it holds what this release cannot read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("its {SNAPSHOT_FILE} holds what this release cannot read: {0}")]
    Row(#[from] RowError),
    #[error("its {SNAPSHOT_FILE} holds what this release does not allow: {0}")]
    Rejected(#[from] Rejection),
    #[error("it holds no durable data")]
    Empty,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<redb::DatabaseError> for StoreError {
    fn from(error: redb::DatabaseError) -> Self {
        Self::Log(error.into())
    }
}

/// A node's durable data, which has been read and checked, before Raft starts on it.
#[derive(Debug)]
pub(crate) struct Store {
    file: LogFile,
    hard_state: HardState,
    entries: Vec<Entry>,
    snapshot: SnapshotFile,
    meta: SnapshotMeta,
    tables: Tables,
}

impl Store {
    pub(crate) fn exists(directory: &Path) -> bool {
        [LOG_FILE, SNAPSHOT_FILE].iter().any(|file| directory.join(file).exists())
    }

    pub(crate) fn create(directory: &Path) -> Result<(), StoreError> {
        LogFile::create(&directory.join(LOG_FILE))
    }

    pub(crate) fn open(directory: &Path) -> Result<Self, StoreError> {
        Self::open_on(Arc::new(Directory::new(directory)))
    }

    pub(super) fn open_on(volume: Arc<dyn Volume>) -> Result<Self, StoreError> {
        let (snapshot, meta, tables) = SnapshotFile::open(volume.clone())?;
        let commit_note = volume.read(COMMIT_FILE)?;
        let (file, mut hard_state, entries) = LogFile::open(volume)?;
        if hard_state.purged > meta.last_log_id {
            return Err(StoreError::Incomplete);
        }
        if let Some(noted) = commit_note.and_then(|file| note::decode::<LogId>(&file)) {
            // The noted entry may never have reached this disk. Earlier entries from the same
            // leader are known to be committed with it. Entries from another leader may have been
            // replaced, so they do not count.
            let ids = entries.iter().map(|entry| entry.log_id);
            let committed = ids.filter(|id| id.leader_id == noted.leader_id && *id <= noted).max();
            hard_state.committed = hard_state.committed.max(committed);
        }
        Ok(Self { file, hard_state, entries, snapshot, meta, tables })
    }

    pub(crate) fn group(&self) -> Option<u64> {
        self.hard_state.group
    }

    /// Makes this node's data the start of a new group, with `node` as its only member. This is
    /// what `rollcall recover` does.
    pub(crate) fn found_anew(mut self, node: u32) -> Result<(), StoreError> {
        let last = self.entries.last().map(|entry| entry.log_id).max(self.meta.last_log_id);
        let last = last.ok_or(StoreError::Empty)?;
        let log_id = LogId { index: last.index + 1, ..last };
        let members = BTreeMap::from([(node.into(), String::new())]).into();
        let append =
            Edit::Append(vec![Entry { log_id, payload: EntryPayload::Membership(members) }]);
        let hard_state = HardState { group: Some(fastrand::u64(..)), ..self.hard_state };
        // A crash may have left entries from before a snapshot that came from the leader.
        let (edits, hard_state) = match self.meta.last_log_id.filter(|covered| *covered == last) {
            Some(last) => {
                (vec![Edit::Truncate(0), append], HardState { purged: Some(last), ..hard_state })
            }
            None => (vec![append], hard_state),
        };
        Ok(self.file.write(&edits, &hard_state)?)
    }

    /// Starts the disk task, and publishes the snapshot's data to `sink`. Call this on the Raft
    /// thread. `node` is this node's id.
    pub(super) async fn start(mut self, node: u64, sink: Sink) -> (LogStore, Machine) {
        // A sole voter is its own quorum, so all entries in its log are committed. It must not wait
        // for an election to learn that, because on a full disk it could not save its vote.
        if self.is_sole_voter(node) {
            let last = self.entries.last().map(|entry| entry.log_id);
            self.hard_state.committed = self.hard_state.committed.max(last);
        }
        let mut machine = Machine {
            tables: Rc::new(RefCell::new(self.tables)),
            file: self.snapshot.into(),
            applied: SnapshotMeta::default(),
            last_write: Rc::default(),
            sink,
        };
        machine.set_applied(self.meta);
        machine.publish().await;
        (LogStore::new(Disk::start(self.file), self.hard_state, self.entries), machine)
    }

    fn is_sole_voter(&self, node: u64) -> bool {
        let covered = self.meta.last_log_id;
        let mut later = self.entries.iter().rev().filter(|entry| Some(entry.log_id) > covered);
        let latest = later.find_map(|entry| match &entry.payload {
            EntryPayload::Membership(members) => Some(members),
            _ => None,
        });
        latest.unwrap_or(self.meta.last_membership.membership()).voter_ids().eq([node])
    }
}

#[cfg(test)]
mod tests {
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};
    use tempfile::TempDir;

    use super::*;
    use crate::raft::Types;
    use crate::raft::simulation::scheduler;

    struct Builder;

    impl StoreBuilder<Types, LogStore, Machine, TempDir> for Builder {
        async fn build(&self) -> Result<(TempDir, LogStore, Machine), StorageError<Types>> {
            let home = TempDir::new().unwrap();
            Store::create(home.path()).unwrap();
            let store = Store::open(home.path()).unwrap();
            let (log, machine) = store.start(0, Box::new(|_| Box::pin(async {}))).await;
            Ok((home, log, machine))
        }
    }

    #[test]
    fn the_store_passes_openrafts_suite() {
        assert_eq!(scheduler::run(0, Suite::test_all(Builder)), Ok(()));
    }
}
