//! Raft's log. Snapshots keep it short enough to hold in memory, so the file is read only when the
//! node starts.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::ops::RangeBounds;
use std::rc::Rc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};

use super::disk::{Disk, Edit, HardState};
use super::runtime::spawn_local;
use super::{Entry, LogId, Types, Vote};

/// Roughly how many bytes an entry takes besides its writes.
const ENTRY_BYTES: u64 = 256;
/// A call to a follower takes no further entry once it has this many bytes.
const CALL_BYTES: u64 = 1024 * 1024;

/// A handle to the log. Clones share the same log.
#[derive(Clone, Debug)]
pub(super) struct LogStore(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    /// The entries by index. Each has the running total of bytes up to its end, so the size of a
    /// range is one subtraction.
    entries: RefCell<BTreeMap<u64, (Entry, u64)>>,
    /// The current hard state, which is written to the disk with every edit.
    hard_state: Cell<HardState>,
    /// The hard state as it was last sent to the disk.
    saved_hard_state: Cell<HardState>,
    disk: Disk,
}

impl LogStore {
    pub(super) fn new(disk: Disk, hard_state: HardState, entries: Vec<Entry>) -> Self {
        let log = Self(Rc::new(Shared {
            entries: RefCell::default(),
            hard_state: Cell::new(hard_state),
            saved_hard_state: Cell::new(hard_state),
            disk,
        }));
        log.extend(entries);
        log
    }

    pub(super) fn group(&self) -> Option<u64> {
        self.0.hard_state.get().group
    }

    /// Joins `group`, unless this node is in a group already. The id is saved with the first vote
    /// or entry.
    pub(super) fn adopt(&self, group: u64) {
        self.update_hard_state(|hard_state| hard_state.group = hard_state.group.or(Some(group)));
    }

    pub(super) fn is_disk_full(&self) -> bool {
        self.0.disk.is_full()
    }

    /// Syncs the commit index, unless an edit has already written its current value.
    pub(super) async fn save_hard_state(&self) -> io::Result<()> {
        if self.0.saved_hard_state.get().committed == self.0.hard_state.get().committed {
            return Ok(());
        }
        self.write(Edit::HardStateOnly).await
    }

    /// The size of the entries that follow `index`.
    pub(super) fn bytes_after(&self, index: Option<u64>) -> u64 {
        let entries = self.0.entries.borrow();
        let mut after = entries.range(index.map_or(0, |index| index + 1)..).map(|(_, one)| one);
        let Some((first, first_end)) = after.next() else { return 0 };
        let last_end = after.next_back().map_or(*first_end, |(_, end)| *end);
        last_end - first_end + bytes(first)
    }

    /// Returns the highest index, up to `limit`, that has at least `bytes` of entries after it.
    pub(super) fn last_before_tail(&self, bytes: u64, limit: u64) -> Option<u64> {
        let entries = self.0.entries.borrow();
        let (_, (_, log_end)) = entries.last_key_value()?;
        let tail_start = log_end.checked_sub(bytes)?;
        let before = entries.range(..=limit).take_while(|(_, (_, end))| *end <= tail_start);
        before.last().map(|(index, _)| *index)
    }

    fn extend(&self, new: impl IntoIterator<Item = Entry>) {
        let mut entries = self.0.entries.borrow_mut();
        for entry in new {
            let before = entries.range(..entry.log_id.index).next_back();
            let end = before.map_or(0, |(_, (_, end))| *end) + bytes(&entry);
            entries.insert(entry.log_id.index, (entry, end));
        }
    }

    fn update_hard_state(&self, change: impl FnOnce(&mut HardState)) {
        let mut hard_state = self.0.hard_state.get();
        change(&mut hard_state);
        self.0.hard_state.set(hard_state);
    }

    fn write(&self, edit: Edit) -> impl Future<Output = io::Result<()>> + use<> {
        self.0.saved_hard_state.set(self.0.hard_state.get());
        self.0.disk.write(edit, self.0.hard_state.get())
    }
}

fn bytes(entry: &Entry) -> u64 {
    match &entry.payload {
        EntryPayload::Normal(batch) => ENTRY_BYTES + batch.0.get().len() as u64,
        _ => ENTRY_BYTES,
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64>>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let entries = self.0.entries.borrow();
        let from_start = entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        let within = from_start.take_while(|(index, _)| range.contains(index));
        Ok(within.map(|(_, (entry, _))| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let entries = self.0.entries.borrow();
        let mut taken = 0;
        let wanted = entries.range(start..end.max(start)).map(|(_, (entry, _))| entry);
        let fits = |entry: &&Entry| {
            let has_room = taken < CALL_BYTES;
            taken += bytes(entry);
            has_room
        };
        Ok(wanted.take_while(fits).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.hard_state.get().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last = self.0.entries.borrow().last_key_value().map(|(_, (entry, _))| entry.log_id);
        let last_purged_log_id = self.0.hard_state.get().purged;
        Ok(LogState { last_purged_log_id, last_log_id: last.or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.update_hard_state(|hard_state| hard_state.vote = Some(*vote));
        self.write(Edit::HardStateOnly).await
    }

    /// The commit index gets no sync of its own. It only tells a node that restarts without a
    /// quorum how much of its log it may apply.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.update_hard_state(|hard_state| hard_state.committed = committed);
        committed.inspect(|&committed| self.0.disk.note_committed(committed));
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.0.hard_state.get().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry>,
    {
        let entries = Vec::from_iter(entries);
        self.extend(entries.iter().cloned());
        let synced = self.write(Edit::Append(entries));
        spawn_local(async { callback.io_completed(synced.await) });
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let first = last.map_or(0, |last| last.index + 1);
        drop(self.0.entries.borrow_mut().split_off(&first));
        self.write(Edit::Truncate(first)).await
    }

    /// Does not wait for the sync. The disk writes edits in order, and if this one fails, the next
    /// fails too.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.0.entries.replace_with(|entries| entries.split_off(&(last.index + 1)));
        self.update_hard_state(|hard_state| hard_state.purged = Some(last));
        drop(self.write(Edit::Purge(last.index)));
        Ok(())
    }
}
