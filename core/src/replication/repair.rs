//! Brings one slot up to a peer's state. The same exchange fills a gap and fills an empty node.
//!
//! The shard that is behind asks for one bounded piece at a time, and the peer keeps no state
//! between pieces. The last piece lists the number of every live claim. The asker drops the claims
//! that are not on that list, so nobody has to keep tombstones.
//!
//! The asker changes nothing until the last piece, and then changes all ledgers of the slot at
//! once. So an instance that moved from one origin to another is never missing from both.

use std::collections::BTreeMap;
use std::time::Duration;

use rollcall_model::Origin;

use super::frame::FRAME_BYTES_AIM;
use super::wire::{ArchivedAsk, ArchivedPiece, Ask, Have, validate_entries};
use super::{FrameError, Origins};
use crate::layout::{Layout, Slot};
use crate::store::{Delta, Entry, Ledger, Store};
use crate::time::Moment;

/// The most slots under repair at once. It bounds the bytes that are on their way to one shard.
const REPAIRS_MAX: usize = 8;
/// If a piece takes this long, its repair is abandoned, as are those still queued for the same
/// peer. The next digest that shows the gap starts them again.
const PIECE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Repairs {
    /// The slots that wait for a repair, each with the peer that was last seen to be ahead in it.
    wanted: BTreeMap<Slot, Origin>,
    running: BTreeMap<Slot, Repair>,
    asks_made: u64,
}

#[derive(Debug)]
struct Repair {
    peer: Origin,
    /// The id and time of the unanswered ask, or `None` if the next ask is to be sent.
    asked: Option<(u64, Moment)>,
    /// The claims that the pieces so far have brought, by origin and in ascending order of number.
    staged: BTreeMap<Origin, Vec<Entry>>,
}

impl Repairs {
    /// Queues a repair of `slot` from `peer`.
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

    /// Returns the next ask to send, and the peer to send it to.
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
        // Claiming the highest version keeps the peer from sending ledgers that would be ignored.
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

    /// Stages the claims in `piece`. After the last piece, returns the deltas that bring the slot
    /// up to the peer's state. A piece that answers no current ask is ignored.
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
            // The piece is late or repeated.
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
            let Delta { from, to, .. } = delta;
            if to <= from {
                continue;
            }
            let is_live = |seq: u64| part.live.binary_search(&seq.into()).is_ok();
            let staged = repair.staged.remove(&origin).into_iter().flatten();
            staged
                .filter(|entry| entry.seq > from && entry.seq <= to && is_live(entry.seq))
                .for_each(|entry| delta.add(entry));
            if delta.added.len() != part.live.iter().filter(|&&seq| seq > from).count() {
                // This shard or the peer discarded the ledger between two pieces, so claims are
                // missing. The next digest starts the repair again.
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

/// Chooses the contents of the answer to `ask`: the ledgers in which the asker is behind, each with
/// its next claims. Also returns whether this is the last piece.
pub(super) fn next_piece<'a>(
    store: &Store,
    ledgers: impl Iterator<Item = &'a Ledger>,
    ask: &ArchivedAsk,
) -> (Vec<(&'a Ledger, Vec<Entry>)>, bool) {
    let mut parts = Vec::new();
    let mut bytes = 0;
    for ledger in ledgers {
        let have = ask.have.iter().find(|have| have.origin == ledger.origin.to_bits());
        let version = have.map_or(0, |have| have.version.to_native());
        let seq = have.map_or(0, |have| have.seq.to_native());
        if ledger.version <= version {
            continue;
        }
        let (_, entries) = parts.push_mut((ledger, Vec::new()));
        for (_, &id) in ledger.claims.range(seq.saturating_add(1)..) {
            if bytes >= FRAME_BYTES_AIM {
                return (parts, false);
            }
            let entry = store.entry(id);
            bytes += entry.bytes();
            entries.push(entry);
        }
    }
    (parts, true)
}
