//! Each origin's claims in each slot, and the changes to them that are still to be sent.
//!
//! A ledger has one writer, and its version counts that writer's changes. Two nodes that have a
//! ledger at the same version have the same claims in it.

use std::collections::BTreeMap;

use rollcall_model::{Origin, ServiceKey};
use smallvec::SmallVec;

use super::{ClaimId, Record};
use crate::layout::{Layout, Slot};

/// A run of own changes is cut into deltas of about this size.
const DELTA_BYTES: usize = 64 * 1024;

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) origin: Origin,
    pub(crate) version: u64,
    /// By the version that added each.
    pub(crate) claims: BTreeMap<u64, ClaimId>,
}

/// A claim as it travels.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) seq: u64,
    pub(crate) service: ServiceKey,
    pub(crate) record: Record,
}

impl Entry {
    /// About what it takes in a frame.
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
    /// 0 discards the ledger. Only a journal has such deltas.
    pub(crate) to: u64,
    pub(crate) added: SmallVec<[Entry; 1]>,
    pub(crate) dropped: SmallVec<[u64; 2]>,
    /// A claim was dropped where another origin has one, which may be why it was safe to drop.
    pub(crate) relies_on_others: bool,
    pub(crate) bytes: usize,
}

impl Delta {
    /// One that adds and drops nothing yet.
    pub(crate) fn new(slot: Slot, origin: Origin, from: u64, to: u64) -> Self {
        let (added, dropped) = (SmallVec::new(), SmallVec::new());
        Self { slot, origin, from, to, added, dropped, relies_on_others: false, bytes: 64 }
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

    /// Numbers one more change by `origin`. Returns the delta to note it in, which ends with it.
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
