//! What a replica does with each kind of frame.

use rollcall_model::Origin;

use super::Replica;
use crate::layout::{Slot, SlotSet};
use crate::replication::wire::{self, ArchivedMessage, ArchivedSenderState, Message};
use crate::replication::{FrameError, frame, repair};
use crate::store::{ClaimId, ClaimKind, Store};
use crate::time::Moment;

impl Replica {
    /// Handles a frame from the peer `from`. Returns this origin's leases for which the frame
    /// relayed a beat, which the caller must renew.
    pub(crate) fn handle_frame(
        &mut self,
        store: &mut Store,
        from: Origin,
        frame: &[u8],
        now: Moment,
    ) -> Result<Vec<ClaimId>, FrameError> {
        let (slots, message) = frame::decode(frame)?;
        let slots = slots.and(self.slots);
        match message {
            ArchivedMessage::Deltas(deltas) => {
                for delta in deltas.iter().filter(|delta| slots.contains(delta.slot)) {
                    self.handle_delta(store, from, delta, now)?;
                }
            }
            ArchivedMessage::Digest(digest) => self.handle_digest(store, from, slots, digest, now),
            ArchivedMessage::Ask(ask) if slots.contains(ask.slot) => {
                self.answer(store, from, ask, now)
            }
            ArchivedMessage::Piece(piece) if slots.contains(piece.slot) => {
                self.handle_piece(store, from, piece, now)?
            }
            ArchivedMessage::Ask(_) | ArchivedMessage::Piece(_) => {
                return Err(FrameError::Inconsistent);
            }
            ArchivedMessage::Beats(leases) => {
                return Ok(self.handle_beats(store, from, slots, leases));
            }
            ArchivedMessage::Renewed(leases) => {
                leases
                    .iter()
                    .for_each(|lease| self.beats.confirm(from, lease.slot, lease.seq.into()));
            }
        }
        self.origins.note_frame_from(from, now);
        Ok(Vec::new())
    }

    /// Applies a peer's delta, or queues a repair if this shard lacks something that precedes it.
    fn handle_delta(
        &mut self,
        store: &mut Store,
        from: Origin,
        archived: &wire::ArchivedDelta,
        now: Moment,
    ) -> Result<(), FrameError> {
        let delta = archived.validate(self.layout)?;
        if delta.origin != from || delta.to <= delta.from {
            return Err(FrameError::Inconsistent);
        }
        let slot = delta.slot;
        let can_apply = self.origins.follows(from)
            && !archived.needs.iter().any(|need| self.lacks(store, slot, need));
        if !(can_apply && store.apply(delta, now)) {
            self.repairs.want(slot, from);
        }
        Ok(())
    }

    /// Queues a repair of each slot in which the peer is ahead.
    fn handle_digest(
        &mut self,
        store: &Store,
        from: Origin,
        slots: SlotSet,
        digest: &wire::ArchivedDigest,
        now: Moment,
    ) {
        self.peer_dates.note(digest.epoch_us.into(), digest.sender_state.is_ready, now);
        self.readiness.has_peer_date = true;
        self.digest_sent_us = Some(digest.epoch_us.into());
        self.note_sender_state(&digest.sender_state, now);
        let ahead = digest
            .versions
            .iter()
            .filter(|row| slots.contains(row.slot) && self.lacks(store, row.slot, row));
        let behind: SlotSet = ahead.map(|row| row.slot).collect();
        behind.iter().for_each(|slot| self.repairs.want(slot, from));
        self.note_caught_up(from, &digest.sender_state, slots.without(behind));
    }

    /// Answers a peer's ask with the next piece of its repair.
    fn answer(&mut self, store: &mut Store, to: Origin, ask: &wire::ArchivedAsk, now: Moment) {
        self.flush_changes(store);
        let (parts, is_last) = repair::next_piece(store, self.ledgers(store, ask.slot), ask);
        let ledgers = parts.iter().map(|(ledger, entries)| wire::Part {
            origin: ledger.origin.to_bits(),
            version: ledger.version,
            added: entries.iter().map(wire::Entry::new).collect(),
            live: if is_last { ledger.claims.keys().copied().collect() } else { Vec::new() },
        });
        let sender_state = is_last.then(|| self.sender_state(now));
        let piece = wire::Piece {
            slot: ask.slot,
            id: ask.id.into(),
            ledgers: ledgers.collect(),
            sender_state,
        };
        self.send(Some(to), SlotSet::from_iter([ask.slot]), &Message::Piece(piece));
    }

    fn handle_piece(
        &mut self,
        store: &mut Store,
        from: Origin,
        piece: &wire::ArchivedPiece,
        now: Moment,
    ) -> Result<(), FrameError> {
        let deltas = self.repairs.handle_piece(store, self.layout, from, piece)?;
        let (Some(deltas), Some(sender_state)) = (deltas, piece.sender_state.as_ref()) else {
            return Ok(());
        };
        let was_ignored: Vec<_> = self.origins.ignored().collect();
        self.note_sender_state(sender_state, now);
        for delta in deltas.into_iter().filter(|delta| self.origins.follows(delta.origin)) {
            store.apply(delta, now);
        }
        // The ask left out the ledgers of purged origins. If the answer shows that one of them is
        // alive after all, its ledger is still missing, and the slot needs another repair.
        if was_ignored.into_iter().any(|origin| self.origins.follows(origin)) {
            self.repairs.want(piece.slot, from);
        } else {
            self.note_caught_up(from, sender_state, SlotSet::from_iter([piece.slot]));
        }
        Ok(())
    }

    /// Confirms the relayed beats whose leases still exist, and returns those leases.
    fn handle_beats(
        &mut self,
        store: &Store,
        from: Origin,
        slots: SlotSet,
        leases: &[wire::ArchivedLease],
    ) -> Vec<ClaimId> {
        let find = |lease: &wire::ArchivedLease| {
            let slot = lease.slot;
            let seq = lease.seq.into();
            let id = *store.ledgers.get(slot, store.origin)?.claims.get(&seq)?;
            (store.claim(id).record.kind == ClaimKind::Lease)
                .then_some((wire::Lease { slot, seq }, id))
        };
        let (renewed, mut ids): (_, Vec<_>) =
            leases.iter().filter(|lease| slots.contains(lease.slot)).filter_map(find).unzip();
        self.send(Some(from), slots, &Message::Renewed(renewed));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    fn note_sender_state(&mut self, sender_state: &ArchivedSenderState, now: Moment) {
        sender_state
            .sightings
            .iter()
            .for_each(|sighting| self.origins.note_sighting(sighting, now));
        if sender_state.is_ready {
            self.readiness.keep_waiting(now);
        }
    }

    /// Notes that in `slots`, this shard has all that `peer` had when it sent `sender_state`.
    fn note_caught_up(&mut self, peer: Origin, sender_state: &ArchivedSenderState, slots: SlotSet) {
        sender_state
            .sightings
            .iter()
            .for_each(|sighting| self.origins.note_synced(sighting, slots));
        if sender_state.is_ready {
            self.readiness.note_filled(slots, self.origins.heard_at(peer));
        }
    }

    /// Whether this shard wants the ledger that `row` names, and has only a lower version of it.
    fn lacks(&self, store: &Store, slot: Slot, row: &wire::ArchivedVersion) -> bool {
        let origin = Origin::from_bits(row.origin.into());
        !self.origins.ignores(origin)
            && store.ledgers.version(slot, origin) < row.version.to_native()
    }
}
