//! One shard's end of the protocol: frames in, frames and journal records out.

use std::time::Duration;

use bytes::Bytes;

use super::frame::{self, FRAME_BYTES_AIM};
use super::journal::Journal;
use super::readiness::Readiness;
use super::repair::{self, Repairs};
use super::wire::{self, ArchivedMessage, ArchivedStanding, Message};
use super::{Beats, FrameError, JournalRecord, Link, Origins};
use crate::layout::{Layout, Slot, SlotSet};
use crate::model::Origin;
use crate::store::{ClaimId, Delta, Kind, Ledger, Store};
use crate::time::{Moment, Now};

const DIGEST_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Replica {
    pub(crate) origins: Origins,
    pub(crate) beats: Beats,
    /// Slots that may hold a buried origin's ledgers.
    pub(crate) graves: SlotSet,
    /// The latest date that a peer has reported.
    pub(crate) peer_epoch_us: u64,
    /// The date of the last frame, if that was a digest.
    pub(crate) digest_sent_us: Option<u64>,
    pub(crate) journal: Journal,
    layout: Layout,
    slots: SlotSet,
    repairs: Repairs,
    readiness: Readiness,
    digest_at: Moment,
    outbox: Vec<(Option<Origin>, Bytes)>,
}

impl Replica {
    pub(crate) fn new(
        own: Origin,
        layout: Layout,
        slots: SlotSet,
        members: usize,
        now: Moment,
    ) -> Self {
        Self {
            origins: Origins::new(own, layout, slots, members, now),
            beats: Beats::default(),
            graves: SlotSet::default(),
            peer_epoch_us: 0,
            digest_sent_us: None,
            journal: Journal::new(layout, slots),
            layout,
            slots,
            repairs: Repairs::default(),
            readiness: Readiness::new(slots, members, now),
            digest_at: now,
            outbox: Vec::new(),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.readiness.is_ready
    }

    /// Reading a long journal counts as a pause too.
    pub(crate) fn handle_pause(&mut self, since: Moment, now: Moment) {
        self.origins.trust.handle_pause(since, now);
        self.readiness.keep_waiting(now);
    }

    pub(crate) fn set_members(&mut self, members: usize) {
        self.origins.set_members(members);
    }

    /// Returns this origin's leases for which the frame brought a beat.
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

    fn handle_digest(
        &mut self,
        store: &Store,
        from: Origin,
        slots: SlotSet,
        digest: &wire::ArchivedDigest,
        now: Moment,
    ) {
        self.peer_epoch_us = self.peer_epoch_us.max(digest.epoch_us.into());
        self.digest_sent_us = Some(digest.epoch_us.into());
        self.note_standing(&digest.standing, now);
        let ahead = digest
            .versions
            .iter()
            .filter(|row| slots.contains(row.slot) && self.lacks(store, row.slot, row));
        let behind: SlotSet = ahead.map(|row| row.slot).collect();
        behind.iter().for_each(|slot| self.repairs.want(slot, from));
        self.note_level(&digest.standing, slots.without(behind));
    }

    fn answer(&mut self, store: &mut Store, to: Origin, ask: &wire::ArchivedAsk, now: Moment) {
        self.flush_changes(store);
        let (parts, is_last) = repair::next_piece(store, self.ledgers(store, ask.slot), ask);
        let ledgers = parts.iter().map(|(ledger, entries)| wire::Part {
            origin: ledger.origin.to_bits(),
            version: ledger.version,
            added: entries.iter().map(wire::Entry::new).collect(),
            live: if is_last { ledger.claims.keys().copied().collect() } else { Vec::new() },
        });
        let standing = is_last.then(|| self.standing(now));
        let piece =
            wire::Piece { slot: ask.slot, id: ask.id.into(), ledgers: ledgers.collect(), standing };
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
        let (Some(deltas), Some(standing)) = (deltas, piece.standing.as_ref()) else {
            return Ok(());
        };
        let was_ignored: Vec<_> = self.origins.ignored().collect();
        self.note_standing(standing, now);
        for delta in deltas.into_iter().filter(|delta| self.origins.follows(delta.origin)) {
            store.apply(delta, now);
        }
        // The ask turned down an origin that the answer shows to be alive, so this is not yet all.
        if was_ignored.into_iter().any(|origin| self.origins.follows(origin)) {
            self.repairs.want(piece.slot, from);
        } else {
            self.note_level(standing, SlotSet::from_iter([piece.slot]));
        }
        Ok(())
    }

    fn handle_beats(
        &mut self,
        store: &Store,
        from: Origin,
        slots: SlotSet,
        leases: &[wire::ArchivedLease],
    ) -> Vec<ClaimId> {
        let find = |lease: &wire::ArchivedLease| {
            let (slot, seq) = (lease.slot, lease.seq.into());
            let id = *store.ledgers.get(slot, store.origin)?.claims.get(&seq)?;
            (store.claim(id).record.kind == Kind::Lease).then_some((wire::Lease { slot, seq }, id))
        };
        let (renewed, mut ids): (_, Vec<_>) =
            leases.iter().filter(|lease| slots.contains(lease.slot)).filter_map(find).unzip();
        self.send(Some(from), slots, &Message::Renewed(renewed));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Greets a peer that has just come within reach, or with `None` addresses all.
    pub(crate) fn send_digest(&mut self, store: &mut Store, to: Option<Origin>, now: Now) {
        // A digest must not announce changes that are still behind it in the queue.
        self.flush_changes(store);
        let versions = self.slots.iter().flat_map(|slot| self.versions(store, slot)).collect();
        let digest =
            wire::Digest { epoch_us: now.epoch_us, standing: self.standing(now.moment), versions };
        self.send(to, self.slots, &Message::Digest(digest));
    }

    /// Returns the horizon.
    pub(crate) fn handle_tick(&mut self, store: &mut Store, now: Now) -> Moment {
        let (horizon, buried_any) = self.origins.handle_tick(self.is_ready(), now.moment);
        if buried_any {
            self.graves = self.slots;
        }
        self.repairs.handle_tick(now.moment);
        if self.graves.is_empty() {
            self.readiness.review(horizon, !self.repairs.is_idle(), now.moment);
        }

        for (origin, leases) in self.beats.take_unsent() {
            self.send(
                Some(origin),
                leases.iter().map(|lease| lease.slot).collect(),
                &Message::Beats(leases),
            );
        }
        if now.moment >= self.digest_at && self.origins.has_peers() {
            self.digest_at = now.moment + DIGEST_INTERVAL;
            self.send_digest(store, None, now);
        }
        horizon
    }

    /// Sends all that is to be sent.
    pub(crate) fn transmit(&mut self, store: &mut Store, link: &mut impl Link, now: Moment) {
        self.flush_changes(store);
        if self.origins.trust.is_muted(now) {
            self.outbox.clear();
        }
        while let Some((peer, ask)) = self.repairs.poll_ask(store, &self.origins, now) {
            self.send(Some(peer), SlotSet::from_iter([ask.slot]), &Message::Ask(ask));
        }
        self.outbox.drain(..).for_each(|(to, frame)| link.send(to, frame));
    }

    /// Reads a frame that an earlier run wrote to its journal.
    pub(crate) fn restore(
        &mut self,
        store: &mut Store,
        frame: &[u8],
        now: Moment,
    ) -> Result<(), FrameError> {
        self.journal.restore(store, &mut self.origins, frame, now)
    }

    pub(crate) fn poll_journal(
        &mut self,
        store: &mut Store,
        may_snapshot: bool,
    ) -> Option<JournalRecord> {
        self.flush_changes(store);
        self.journal.poll(store, may_snapshot)
    }

    /// Turns the store's changes into frames. Peers get this origin's, and the journal gets all.
    fn flush_changes(&mut self, store: &mut Store) {
        if let Some(frame) = frame::encode_deltas(&store.ledgers.applied, |_| Vec::new()) {
            self.journal.append(frame);
        }
        store.ledgers.applied.clear();

        let mut bytes = 0;
        let is_full = |delta: &Delta| {
            bytes = if bytes >= FRAME_BYTES_AIM { 0 } else { bytes } + delta.bytes;
            bytes >= FRAME_BYTES_AIM
        };
        for deltas in store.ledgers.written.split_inclusive(is_full) {
            let needs = |delta: &Delta| {
                let others = self
                    .versions(store, delta.slot)
                    .filter(|row| row.origin != store.origin.to_bits());
                if delta.relies_on_others { others.collect() } else { Vec::new() }
            };
            let Some(frame) = frame::encode_deltas(deltas, needs) else { continue };
            if self.origins.has_peers() {
                self.outbox.push((None, frame.clone()));
            }
            self.journal.append(frame);
        }
        store.ledgers.written.clear();
    }

    fn send(&mut self, to: Option<Origin>, slots: SlotSet, message: &Message) {
        self.outbox.extend(frame::encode(slots, message, 0).map(|frame| (to, frame)));
    }

    fn standing(&self, now: Moment) -> wire::Standing {
        wire::Standing {
            is_ready: self.is_ready(),
            sightings: self.origins.sightings(self.beats.complete_at(now), now),
        }
    }

    fn note_standing(&mut self, standing: &ArchivedStanding, now: Moment) {
        standing.sightings.iter().for_each(|sighting| self.origins.note_sighting(sighting, now));
        if standing.is_ready {
            self.readiness.keep_waiting(now);
        }
    }

    /// Notes that in `slots`, this shard has all that the peer had.
    fn note_level(&mut self, standing: &ArchivedStanding, slots: SlotSet) {
        standing.sightings.iter().for_each(|sighting| self.origins.note_synced(sighting, slots));
        if standing.is_ready {
            self.readiness.note_filled(slots);
        }
    }

    fn lacks(&self, store: &Store, slot: Slot, row: &wire::ArchivedVersion) -> bool {
        let origin = Origin::from_bits(row.origin.into());
        !self.origins.ignores(origin)
            && store.ledgers.version(slot, origin) < row.version.to_native()
    }

    /// The slot's ledgers, without those that are about to be discarded.
    fn ledgers<'a>(&self, store: &'a Store, slot: Slot) -> impl Iterator<Item = &'a Ledger> {
        store
            .ledgers
            .of_slot(slot)
            .iter()
            .filter(|ledger| self.origins.buried_heard_at(ledger.origin).is_none())
    }

    fn versions(&self, store: &Store, slot: Slot) -> impl Iterator<Item = wire::Version> {
        self.ledgers(store, slot).map(move |ledger| wire::Version {
            slot,
            origin: ledger.origin.to_bits(),
            version: ledger.version,
        })
    }
}
