//! What a shard writes down for the node's next run: the same frames of deltas that peers get.

use std::collections::VecDeque;

use bytes::Bytes;

use super::wire::ArchivedMessage;
use super::{FrameError, Origins, frame};
use crate::layout::{Layout, Slot, SlotSet};
use crate::store::{Delta, Store};
use crate::time::Moment;

/// One step in a shard's journal.
#[derive(Clone, Debug)]
pub enum JournalRecord {
    /// Changes, in order.
    Changes(Bytes),
    /// One slot as it is now. A journal that has these for every slot needs nothing older.
    Snapshot(Bytes),
    /// The snapshot has covered every slot.
    SnapshotEnd,
    /// All so far must go: it may have claims that were retracted during a pause. No snapshot ends
    /// until those have run out.
    Outdated,
}

#[derive(Debug)]
pub(crate) struct Journal {
    layout: Layout,
    slots: SlotSet,
    /// All but those of a snapshot.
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
        if !std::mem::replace(&mut self.is_outdated, is_outdated) && is_outdated {
            self.records.push_back(JournalRecord::Outdated);
        }
    }

    pub(crate) fn start_snapshot(&mut self) {
        self.snapshot = Some(self.slots);
    }

    pub(crate) fn is_snapshotting(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Changes come first, and then a slot of a snapshot if `may_snapshot`.
    pub(super) fn poll(&mut self, store: &Store, may_snapshot: bool) -> Option<JournalRecord> {
        self.records.pop_front().or_else(|| {
            let left = self.snapshot.as_mut().filter(|_| may_snapshot && !self.is_outdated)?;
            let frame = std::iter::from_fn(|| left.pop()).find_map(|slot| snapshot(store, slot));
            self.snapshot.take_if(|_| frame.is_none());
            Some(frame.map_or(JournalRecord::SnapshotEnd, JournalRecord::Snapshot))
        })
    }

    /// Reads a frame that an earlier run wrote.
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
            let (origin, discards) = (delta.origin, delta.to == 0);
            origins.note_restored(origin, now);
            if origins.follows(origin) {
                store.apply(delta, now);
            }
            if discards && self.slots.iter().all(|slot| store.ledgers.get(slot, origin).is_none()) {
                origins.forget(origin);
            }
        }
        // The journal has these already.
        store.ledgers.applied.clear();
        Ok(())
    }
}

fn snapshot(store: &Store, slot: Slot) -> Option<Bytes> {
    let whole = store.ledgers.of_slot(slot).iter().map(|ledger| {
        let mut delta = Delta::new(slot, ledger.origin, 0, ledger.version);
        ledger.claims.values().for_each(|&id| delta.add(store.entry(id)));
        delta
    });
    frame::encode_deltas(&whole.collect::<Vec<_>>(), |_| Vec::new())
}
