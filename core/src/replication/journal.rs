//! The records that a shard writes to disk, so that a restarted node still lists ephemeral
//! instances. They hold the same frames of deltas that peers get.

use std::collections::VecDeque;

use bytes::Bytes;

use super::wire::ArchivedMessage;
use super::{FrameError, Origins, frame};
use crate::layout::{Layout, Slot, SlotSet};
use crate::store::{Delta, Store};
use crate::time::Moment;

/// One record of a shard's journal.
#[derive(Clone, Debug)]
pub enum JournalRecord {
    /// A frame of deltas. Such frames must be replayed in the order in which they were written.
    Changes(Bytes),
    /// A frame with all ledgers of one slot. Once a snapshot has covered every slot, the records
    /// from before its start can be discarded.
    Snapshot(Bytes),
    /// The snapshot has covered every slot.
    SnapshotEnd,
    /// All records so far must be discarded, because they may hold claims that were retracted while
    /// this node was paused. No snapshot ends until those claims have run out.
    Outdated,
}

/// Queues a shard's records for the journal thread, and replays them at a restart.
#[derive(Debug)]
pub(crate) struct Journal {
    layout: Layout,
    slots: SlotSet,
    /// The records that are waiting to be written. Those of a snapshot are made on demand instead.
    records: VecDeque<JournalRecord>,
    /// The slots that a snapshot has yet to cover, while one is being taken.
    snapshot: Option<SlotSet>,
    is_outdated: bool,
}

impl Journal {
    pub(super) fn new(layout: Layout, slots: SlotSet) -> Self {
        Self { layout, slots, records: VecDeque::new(), snapshot: None, is_outdated: false }
    }

    pub(super) fn append(&mut self, frame: Bytes) {
        self.records.push_back(JournalRecord::Changes(frame));
    }

    /// Says whether the shard holds claims that the next run must not take up.
    pub(super) fn set_outdated(&mut self, is_outdated: bool) {
        let was_outdated = std::mem::replace(&mut self.is_outdated, is_outdated);
        if is_outdated && !was_outdated {
            self.records.push_back(JournalRecord::Outdated);
        }
    }

    pub(crate) fn start_snapshot(&mut self) {
        self.snapshot = Some(self.slots);
    }

    pub(crate) fn is_snapshotting(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Returns the next record to write. Queued changes come first, and then the next slot of a
    /// snapshot, if `may_snapshot`.
    pub(super) fn poll(&mut self, store: &Store, may_snapshot: bool) -> Option<JournalRecord> {
        self.records.pop_front().or_else(|| {
            let left = self.snapshot.as_mut().filter(|_| may_snapshot && !self.is_outdated)?;
            let frame = std::iter::from_fn(|| left.pop()).find_map(|slot| snapshot(store, slot));
            self.snapshot.take_if(|_| frame.is_none());
            Some(frame.map_or(JournalRecord::SnapshotEnd, JournalRecord::Snapshot))
        })
    }

    /// Replays a frame that an earlier run of this node wrote.
    pub(super) fn restore(
        &self,
        store: &mut Store,
        origins: &mut Origins,
        frame: &[u8],
        now: Moment,
    ) -> Result<(), FrameError> {
        let (_, ArchivedMessage::Deltas(deltas)) = frame::decode(frame)? else {
            return Err(FrameError::Inconsistent);
        };
        for delta in deltas.iter().filter(|delta| self.slots.contains(delta.slot)) {
            let delta = delta.validate(self.layout)?;
            let origin = delta.origin;
            let discards = delta.to == 0;
            origins.note_restored(origin, now);
            if origins.follows(origin) {
                store.apply(delta, now);
            }
            if discards && self.slots.iter().all(|slot| store.ledgers.get(slot, origin).is_none()) {
                origins.forget(origin);
            }
        }
        // The deltas came from the journal, so they must not be written to it again.
        store.ledgers.applied.clear();
        Ok(())
    }
}

/// Encodes every ledger of `slot` as a delta from version 0. Returns `None` if it has no ledger.
fn snapshot(store: &Store, slot: Slot) -> Option<Bytes> {
    let whole = store.ledgers.of_slot(slot).iter().map(|ledger| {
        let mut delta = Delta::new(slot, ledger.origin, 0, ledger.version);
        ledger.claims.values().for_each(|&id| delta.add(store.entry(id)));
        delta
    });
    frame::encode_deltas(&whole.collect::<Vec<_>>(), |_| Vec::new())
}
