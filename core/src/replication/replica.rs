//! One shard's end of the protocol: its state, and the frames and journal records that it sends.

mod incoming;

use std::time::Duration;

use bytes::Bytes;
use rollcall_model::Origin;

use super::frame::{self, FRAME_BYTES_AIM};
use super::journal::Journal;
use super::readiness::Readiness;
use super::repair::Repairs;
use super::wire::{self, Message};
use super::{Beats, FrameError, JournalRecord, Link, Origins};
use crate::date::PeerDates;
use crate::layout::{Layout, Slot, SlotSet};
use crate::store::{Delta, Ledger, Store};
use crate::time::{Moment, Now};

const DIGEST_INTERVAL: Duration = Duration::from_secs(1);
/// After a pause of this length, a shard is not ready until it has caught up with a peer.
const STALE_AFTER: Duration = Duration::from_secs(4);

/// Keeps one shard's store in step with its peers and with its journal.
#[derive(Debug)]
pub(crate) struct Replica {
    pub(crate) origins: Origins,
    pub(crate) beats: Beats,
    /// The slots that may still hold ledgers of a purged origin. The shard clears one at a time.
    pub(crate) slots_to_purge: SlotSet,
    pub(crate) peer_dates: PeerDates,
    /// The sender's date in the frame just handled, if that was a digest. The shard takes it to
    /// measure replication lag.
    pub(crate) digest_sent_us: Option<u64>,
    pub(crate) journal: Journal,
    layout: Layout,
    slots: SlotSet,
    repairs: Repairs,
    readiness: Readiness,
    /// When the next digest is due.
    digest_at: Moment,
    /// Frames that wait for the link, each with its receiver, or with `None` for all peers.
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
            slots_to_purge: SlotSet::default(),
            peer_dates: PeerDates::default(),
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

    /// Notes that the shard did not run from `since` until `now`. The time spent in replaying a
    /// long journal counts as such a pause too.
    pub(crate) fn handle_pause(&mut self, since: Moment, now: Moment) {
        self.origins.trust.handle_pause(since, now);
        if now.since(since) >= STALE_AFTER && self.origins.has_peers() {
            self.readiness.fall_behind(self.slots, now);
        }
        self.readiness.keep_waiting(now);
    }

    pub(crate) fn set_members(&mut self, members: usize) {
        self.origins.set_members(members);
    }

    /// Queues a digest for a peer that has just connected, or for all peers if `to` is `None`.
    pub(crate) fn send_digest(&mut self, store: &mut Store, to: Option<Origin>, now: Now) {
        // The deltas go first. Otherwise the digest would announce versions that the peers do not
        // have yet, and start needless repairs.
        self.flush_changes(store);
        let versions = self.slots.iter().flat_map(|slot| self.versions(store, slot)).collect();
        let digest = wire::Digest {
            epoch_us: now.epoch_us,
            sender_state: self.sender_state(now.moment),
            versions,
        };
        self.send(to, self.slots, &Message::Digest(digest));
    }

    /// Runs the protocol's timers: purges, repairs, readiness, relayed beats and digests. Returns
    /// the horizon.
    pub(crate) fn handle_tick(&mut self, store: &mut Store, now: Now) -> Moment {
        let (horizon, purged_any) = self.origins.handle_tick(self.readiness.has_served, now.moment);
        if purged_any {
            self.slots_to_purge = self.slots;
        }
        self.repairs.handle_tick(now.moment);
        let has_peers = self.origins.has_peers();
        let trust = &self.origins.trust;
        let is_muted = has_peers && trust.is_muted(now.moment);
        self.journal.set_outdated(has_peers && trust.has_stale_claims(now.moment));
        if self.slots_to_purge.is_empty() {
            self.origins.forget_purged(now.moment);
            self.readiness.review(horizon, !self.repairs.is_idle(), is_muted, now.moment);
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

    /// Hands `link` all frames that are waiting. A muted shard sends only its asks for repair.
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

    /// Returns the next record for the journal thread.
    pub(crate) fn poll_journal(
        &mut self,
        store: &mut Store,
        may_snapshot: bool,
    ) -> Option<JournalRecord> {
        self.flush_changes(store);
        self.journal.poll(store, may_snapshot)
    }

    /// Turns the store's latest changes into frames. Peers get only this origin's own changes. The
    /// journal also gets those that came from other origins.
    fn flush_changes(&mut self, store: &mut Store) {
        if let Some(frame) = frame::encode_deltas(&store.ledgers.applied, |_| Vec::new()) {
            self.journal.append(frame);
        }
        store.ledgers.applied.clear();

        let mut bytes = 0;
        let is_full = |delta: &Delta| {
            if bytes >= FRAME_BYTES_AIM {
                // The delta before this one filled a frame.
                bytes = 0;
            }
            bytes += delta.bytes;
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

    fn sender_state(&self, now: Moment) -> wire::SenderState {
        wire::SenderState {
            is_ready: self.is_ready(),
            sightings: self.origins.sightings(self.beats.complete_at(now), now),
        }
    }

    /// The ledgers of `slot`, without those of purged origins, which are about to be discarded.
    fn ledgers<'a>(&self, store: &'a Store, slot: Slot) -> impl Iterator<Item = &'a Ledger> {
        store
            .ledgers
            .of_slot(slot)
            .iter()
            .filter(|ledger| self.origins.purged_heard_at(ledger.origin).is_none())
    }

    fn versions(&self, store: &Store, slot: Slot) -> impl Iterator<Item = wire::Version> {
        self.ledgers(store, slot).map(move |ledger| wire::Version {
            slot,
            origin: ledger.origin.to_bits(),
            version: ledger.version,
        })
    }
}
