//! Brings one slot up to a peer's state. The same exchange fills a gap and fills an empty node.
//!
//! The asker pulls one bounded piece at a time, and the peer keeps nothing between pieces. The last
//! piece lists every claim that is live, which stands in for all the drops that were missed. Only
//! then does the asker change anything, and in every ledger of the slot at once, so an address
//! that moved from one origin to another is never seen in neither.

use std::collections::BTreeMap;
use std::time::Duration;

use rollcall_model::Origin;

use super::frame::FRAME_BYTES_AIM;
use super::wire::{ArchivedAsk, ArchivedPiece, Ask, Have, validate_entries};
use super::{FrameError, Origins};
use crate::layout::{Layout, Slot};
use crate::store::{Delta, Entry, Ledger, Store};
use crate::time::Moment;

/// Slots under repair at once, which bounds what is on its way to one shard.
const REPAIRS_MAX: usize = 8;
/// A peer is given up if a piece takes this long. The next digest starts again.
const PIECE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Repairs {
    /// The peer that was last seen to be ahead in each slot.
    wanted: BTreeMap<Slot, Origin>,
    running: BTreeMap<Slot, Repair>,
    asks_made: u64,
}

#[derive(Debug)]
struct Repair {
    peer: Origin,
    /// The id and time of the ask that is out, or `None` if the next is due.
    asked: Option<(u64, Moment)>,
    /// In ascending order.
    staged: BTreeMap<Origin, Vec<Entry>>,
}

impl Repairs {
    pub(super) fn want(&mut self, slot: Slot, peer: Origin) {
        self.wanted.insert(slot, peer);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.wanted.is_empty() && self.running.is_empty()
    }

    pub(super) fn handle_tick(&mut self, now: Moment) {
        let is_overdue =
            |repair: &Repair| repair.asked.is_some_and(|(_, at)| now.since(at) >= PIECE_TIMEOUT);
        for (_, failed) in self.running.extract_if(.., |_, repair| is_overdue(repair)) {
            self.wanted.retain(|_, peer| *peer != failed.peer);
        }
    }

    /// The next ask to send, and to whom.
    pub(super) fn poll_ask(
        &mut self,
        store: &Store,
        origins: &Origins,
        now: Moment,
    ) -> Option<(Origin, Ask)> {
        if self.running.len() < REPAIRS_MAX
            && let Some((slot, peer)) =
                self.wanted.extract_if(.., |slot, _| !self.running.contains_key(slot)).next()
        {
            self.running.insert(slot, Repair { peer, asked: None, staged: BTreeMap::new() });
        }
        let (&slot, repair) = self.running.iter_mut().find(|(_, repair)| repair.asked.is_none())?;
        self.asks_made += 1;
        repair.asked = Some((self.asks_made, now));

        let held = store.ledgers.of_slot(slot).iter().map(|ledger| (ledger.origin, ledger.version));
        let mut versions: BTreeMap<_, _> =
            repair.staged.keys().map(|&origin| (origin, 0)).chain(held).collect();
        versions.extend(origins.ignored().map(|origin| (origin, u64::MAX)));
        let have = versions.into_iter().map(|(origin, version)| {
            let staged = repair.staged.get(&origin).and_then(|staged| staged.last());
            Have {
                origin: origin.to_bits(),
                version,
                seq: staged.map_or(version, |entry| entry.seq.max(version)),
            }
        });
        Some((repair.peer, Ask { slot, id: self.asks_made, have: have.collect() }))
    }

    /// Takes a piece in. After the last, returns what brings the slot up to the peer's state.
    pub(super) fn handle_piece(
        &mut self,
        store: &Store,
        layout: Layout,
        from: Origin,
        piece: &ArchivedPiece,
    ) -> Result<Option<Vec<Delta>>, FrameError> {
        let slot = piece.slot;
        let is_awaited = |repair: &Repair| {
            repair.peer == from && repair.asked.is_some_and(|(id, _)| id == piece.id)
        };
        let Some((_, mut repair)) =
            self.running.extract_if(slot..=slot, |_, repair| is_awaited(repair)).next()
        else {
            return Ok(None);
        };
        for part in piece.ledgers.iter() {
            let staged = repair.staged.entry(Origin::from_bits(part.origin.into())).or_default();
            let versions = staged.last().map_or(0, |entry| entry.seq)..=part.version.into();
            for entry in validate_entries(&part.added, slot, versions, layout) {
                staged.push(entry?);
            }
        }
        if piece.sender_state.is_none() {
            self.running.insert(slot, Repair { asked: None, ..repair });
            return Ok(None);
        }

        let mut deltas = Vec::new();
        for part in piece.ledgers.iter() {
            let origin = Origin::from_bits(part.origin.into());
            let mut delta =
                Delta::new(slot, origin, store.ledgers.version(slot, origin), part.version.into());
            let (from, to) = (delta.from, delta.to);
            if to <= from {
                continue;
            }
            let is_live = |seq: u64| part.live.binary_search(&seq.into()).is_ok();
            let staged = repair.staged.remove(&origin).into_iter().flatten();
            staged
                .filter(|entry| entry.seq > from && entry.seq <= to && is_live(entry.seq))
                .for_each(|entry| delta.add(entry));
            if delta.added.len() != part.live.iter().filter(|&&seq| seq > from).count() {
                // One of the two discarded this ledger between pieces. The next digest starts again.
                return Ok(None);
            }
            let held =
                store.ledgers.get(slot, origin).into_iter().flat_map(|ledger| ledger.claims.keys());
            held.filter(|&&seq| !is_live(seq)).for_each(|&seq| delta.drop_claim(seq));
            deltas.push(delta);
        }
        Ok(Some(deltas))
    }
}

/// The ledgers in which the asker is behind, each with its next claims, and whether that is all.
pub(super) fn next_piece<'a>(
    store: &Store,
    ledgers: impl Iterator<Item = &'a Ledger>,
    ask: &ArchivedAsk,
) -> (Vec<(&'a Ledger, Vec<Entry>)>, bool) {
    let (mut parts, mut bytes) = (Vec::new(), 0);
    for ledger in ledgers {
        let have = ask.have.iter().find(|have| have.origin == ledger.origin.to_bits());
        let (version, seq) =
            have.map_or((0, 0), |have| (have.version.into(), have.seq.to_native()));
        if ledger.version <= version {
            continue;
        }
        let (_, entries) = parts.push_mut((ledger, Vec::new()));
        for (_, &id) in ledger.claims.range(seq.saturating_add(1)..) {
            if bytes >= FRAME_BYTES_AIM {
                return (parts, false);
            }
            bytes += entries.push_mut(store.entry(id)).bytes();
        }
    }
    (parts, true)
}
