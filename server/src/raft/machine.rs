//! Applies committed entries to the tables, and passes on what has changed.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership};
use rollcall_core::durable::{Changes, Row, Tables, Write, write_rows};

use super::runtime::spawn_blocking;
use super::snapshot::{self, SnapshotFile};
use super::{LogId, SnapshotMeta, Types};

/// Receives the changes to the tables. Its future completes when reads on this node show them.
pub(super) type Sink = Box<dyn Fn(Changes) -> LocalBoxFuture<'static, ()>>;

/// Raft's state machine. Its tables are in memory, and a restart rebuilds them from the snapshot
/// and the log.
pub(super) struct Machine {
    pub(super) tables: Rc<RefCell<Tables>>,
    pub(super) file: Rc<SnapshotFile>,
    /// The last applied entry and membership, which a snapshot taken now would cover.
    pub(super) applied: SnapshotMeta,
    /// The index of the last applied entry that had writes. A snapshot does not record that, so
    /// after one is installed, this is the snapshot's last index.
    pub(super) last_write: Rc<Cell<u64>>,
    pub(super) sink: Sink,
}

impl Machine {
    /// Notes that the tables are now those of a snapshot.
    pub(super) fn set_applied(&mut self, snapshot: SnapshotMeta) {
        self.last_write.set(snapshot.last_log_id.map_or(0, |last| last.index));
        self.applied = snapshot;
    }
    pub(super) async fn publish(&self) {
        let changes = self.tables.borrow_mut().take_changes();
        (self.sink)(changes).await;
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Bytes;
    type SnapshotBuilder = PendingSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin,
    {
        let mut answers = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut verdicts = Vec::new();
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(batch) => {
                    // A write that only a later release can parse stops Raft. Skipping it would
                    // make this node's data differ from the others'.
                    let writes: Vec<Write> = serde_json::from_str(batch.0.get())?;
                    if !writes.is_empty() {
                        self.last_write.set(entry.log_id.index);
                    }
                    let mut tables = self.tables.borrow_mut();
                    verdicts.extend(writes.into_iter().map(|write| tables.apply(write)));
                }
                EntryPayload::Membership(members) => {
                    self.applied.last_membership =
                        StoredMembership::new(Some(entry.log_id), members);
                }
            }
            self.applied.last_log_id = Some(entry.log_id);
            answers.extend(responder.map(|responder| (responder, verdicts)));
        }
        // The changes are published before the answers go out, so that a caller reads its own
        // write.
        self.publish().await;
        answers.into_iter().for_each(|(responder, verdicts)| responder.send(verdicts));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> PendingSnapshot {
        PendingSnapshot {
            meta: self.applied.clone(),
            rows: self.tables.borrow().rows(),
            file: self.file.clone(),
        }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, rows: Bytes) -> io::Result<()> {
        let parsing = spawn_blocking({
            let rows = rows.clone();
            move || snapshot::tables(&rows)
        });
        let tables = parsing.await?.map_err(io::Error::other)?;
        self.file.save(meta, &rows).await?;
        self.tables.borrow_mut().replace(tables);
        self.set_applied(meta.clone());
        self.publish().await;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Bytes>>> {
        Ok(self.file.load().await?.map(|(meta, snapshot)| Snapshot { meta, snapshot }))
    }
}

/// A copy of the tables' rows, which is written as a snapshot while further entries are applied.
pub(super) struct PendingSnapshot {
    meta: SnapshotMeta,
    rows: Vec<Row>,
    file: Rc<SnapshotFile>,
}

impl RaftSnapshotBuilder<Types> for PendingSnapshot {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Bytes>> {
        let snapshot = encode(std::mem::take(&mut self.rows)).await?;
        self.file.save(&self.meta, &snapshot).await?;
        Ok(Snapshot { meta: self.meta.clone(), snapshot })
    }
}

/// Encodes `rows` on another thread, so that Raft is not held up.
async fn encode(rows: Vec<Row>) -> io::Result<Bytes> {
    let mut out = Vec::new();
    Ok(spawn_blocking(move || write_rows(&rows, &mut out).map(|()| out.into())).await??)
}
