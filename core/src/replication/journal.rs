//! What a shard writes down for the node's next run: the same frames of deltas that peers get.

use bytes::Bytes;

use super::frame;
use super::wire::{self, Message};
use crate::layout::{Slot, SlotSet};
use crate::store::{Delta, Store};

/// One step in a shard's journal.
#[derive(Clone, Debug)]
pub enum JournalRecord {
    /// Changes, in order.
    Changes(Bytes),
    /// One slot as it is now. A journal that has these for every slot needs nothing older.
    Snapshot(Bytes),
    /// The snapshot has covered every slot.
    SnapshotEnd,
}

pub(super) fn snapshot(store: &Store, slot: Slot) -> Option<Bytes> {
    let whole = store.ledgers.of_slot(slot).iter().map(|ledger| {
        let mut delta = Delta::new(slot, ledger.origin, 0, ledger.version);
        ledger.claims.values().for_each(|&id| delta.add(store.entry(id)));
        delta
    });
    encode(&whole.collect::<Vec<_>>(), |_| Vec::new())
}

/// One frame of `deltas`, or `None` if there are none.
pub(super) fn encode(
    deltas: &[Delta],
    needs: impl Fn(&Delta) -> Vec<wire::Version>,
) -> Option<Bytes> {
    let slots: SlotSet = deltas.iter().map(|delta| delta.slot).collect();
    if slots.is_empty() {
        return None;
    }
    let message =
        Message::Deltas(deltas.iter().map(|delta| wire::Delta::new(delta, needs(delta))).collect());
    frame::encode(slots, &message, deltas.iter().map(|delta| delta.bytes).sum())
}
