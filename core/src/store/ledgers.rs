//! Each origin's claims in each slot, and the changes to them that are still to be sent.
//!
//! A ledger has one writer, and its version counts that writer's changes. Two nodes that have a
//! ledger at the same version have the same claims in it.

use std::collections::BTreeMap;

use rollcall_model::{Origin, ServiceKey};
use smallvec::SmallVec;

use super::{ClaimId, Record};
use crate::layout::{Layout, Slot};

/// Consecutive changes of this origin's are cut into deltas of about this size.
const DELTA_BYTES: usize = 64 * 1024;

/// One origin's claims in one slot.
#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) origin: Origin,
    pub(crate) version: u64,
    /// The claims, keyed by the version that added each.
    pub(crate) claims: BTreeMap<u64, ClaimId>,
}

/// A claim in the form in which it goes to peers and to the journal.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) seq: u64,
    pub(crate) service: ServiceKey,
    pub(crate) record: Record,
}

impl Entry {
    /// About how many bytes the entry takes in a frame.
    pub(crate) fn bytes(&self) -> usize {
        let instance = &self.record.instance;
        let texts = [
            self.service.grouped_name(),
            instance.metadata().as_json(),
            instance.id().unwrap_or(""),
        ];
        128 + texts.map(str::len).iter().sum::<usize>()
    }
}

/// Takes a ledger from one version to another.
#[derive(Debug)]
pub(crate) struct Delta {
    pub(crate) slot: Slot,
    pub(crate) origin: Origin,
    pub(crate) from: u64,
    /// The ledger's version afterwards. A value of 0 discards the ledger, and only a journal has
    /// such deltas.
    pub(crate) to: u64,
    pub(crate) added: SmallVec<[Entry; 1]>,
    /// The `seq` of each claim that has ended.
    pub(crate) dropped: SmallVec<[u64; 2]>,
    /// Whether a claim was dropped from an address where another origin has one. That other claim
    /// may be why it was safe to drop, so a peer needs it before it applies this delta.
    pub(crate) relies_on_others: bool,
    /// About how many bytes the delta takes in a frame.
    pub(crate) bytes: usize,
}

impl Delta {
    /// Makes a delta that adds and drops nothing yet.
    pub(crate) fn new(slot: Slot, origin: Origin, from: u64, to: u64) -> Self {
        Self {
            slot,
            origin,
            from,
            to,
            added: SmallVec::new(),
            dropped: SmallVec::new(),
            relies_on_others: false,
            bytes: 64,
        }
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        self.bytes += entry.bytes();
        self.added.push(entry);
    }

    pub(crate) fn drop_claim(&mut self, seq: u64) {
        self.bytes += size_of_val(&seq);
        self.dropped.push(seq);
    }
}

#[derive(Debug)]
pub(crate) struct Ledgers {
    slots: Vec<Vec<Ledger>>,
    /// This origin's changes since they were last taken.
    pub(crate) written: Vec<Delta>,
    /// The changes to other origins' ledgers since they were last taken.
    pub(crate) applied: Vec<Delta>,
}

impl Ledgers {
    pub(super) fn new(layout: Layout) -> Self {
        let slots = (0..layout.slots()).map(|_| Vec::new()).collect();
        Self { slots, written: Vec::new(), applied: Vec::new() }
    }

    pub(crate) fn of_slot(&self, slot: Slot) -> &[Ledger] {
        &self.slots[usize::from(slot)]
    }

    pub(crate) fn get(&self, slot: Slot, origin: Origin) -> Option<&Ledger> {
        self.of_slot(slot).iter().find(|ledger| ledger.origin == origin)
    }

    pub(crate) fn version(&self, slot: Slot, origin: Origin) -> u64 {
        self.get(slot, origin).map_or(0, |ledger| ledger.version)
    }

    /// Returns the ledger of `origin` in `slot`, which is created if need be.
    pub(super) fn open(&mut self, slot: Slot, origin: Origin) -> &mut Ledger {
        let ledgers = &mut self.slots[usize::from(slot)];
        let index =
            ledgers.iter().position(|ledger| ledger.origin == origin).unwrap_or_else(|| {
                ledgers.push(Ledger { origin, version: 0, claims: BTreeMap::new() });
                ledgers.len() - 1
            });
        &mut ledgers[index]
    }

    pub(super) fn discard(&mut self, slot: Slot, origin: Origin) -> Option<Ledger> {
        self.slots[usize::from(slot)].extract_if(.., |ledger| ledger.origin == origin).next()
    }

    /// Raises the version of the origin's ledger by one. Returns the delta in which to note the
    /// change, and whose `to` is the new version.
    pub(super) fn next_change(&mut self, slot: Slot, origin: Origin) -> &mut Delta {
        let ledger = self.open(slot, origin);
        let from = ledger.version;
        ledger.version += 1;
        let has_room = |last: &Delta| last.slot == slot && last.bytes < DELTA_BYTES;
        let delta = self.written.pop_if(|last| has_room(last));
        let delta =
            self.written.push_mut(delta.unwrap_or_else(|| Delta::new(slot, origin, from, from)));
        delta.to += 1;
        delta
    }
}
