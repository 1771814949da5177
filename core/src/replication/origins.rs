//! Tracks which origins are alive, and how complete this shard's copy of their ledgers is.
//!
//! Some things end because nothing was heard, such as a lease without beats. They end by the
//! *horizon*, not by the clock. The horizon is the time up to which this shard has everything that
//! every other node did. While a node is silent the horizon stands still, because the missing beat
//! or the returning client may be on that node. An origin that stays silent is given up, so that
//! the horizon moves on, and then *purged*: its ledgers are discarded.

use std::collections::BTreeMap;
use std::time::Duration;

use rollcall_model::Origin;

use super::GRACE;
use super::trust::{MARGIN, MINORITY_SILENCE_MAX, SILENCE_MAX, Trust};
use super::wire::{ArchivedSighting, Sighting};
use crate::layout::{Layout, SlotSet};
use crate::time::{Moment, micros};

/// An origin counts as present for this long after news of it, which may pass through other nodes.
pub(crate) const PRESENT_FOR: Duration = Duration::from_secs(5);
/// Beats are passed to an origin for this long after a frame came straight from it.
const LINKED_FOR: Duration = Duration::from_secs(3);
/// How long after it was last heard a purged origin is remembered, so that a peer's old copy of its
/// ledgers cannot bring its claims back.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// The most origins that a shard tracks. A node that restarts every second leaves fewer than this
/// behind within [`REMEMBERED_FOR`].
const ORIGINS_MAX: usize = 1024;

/// What this shard does with an origin's ledgers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The ledgers are kept up to date.
    Kept,
    /// A peer has purged the origin, and this shard has no later news of it. The shard gives it up
    /// too, without waiting out its own timeout.
    PurgedByPeer,
    /// The ledgers are discarded, and are fetched again only if the origin is heard again.
    Purged,
}

/// What this shard knows of one other origin.
#[derive(Debug)]
struct Known {
    state: State,
    /// The highest reading of the origin's own clock that has reached this shard. It is 0 if the
    /// origin is known only from the journal.
    clock_us: u64,
    /// When the origin was last heard, by this node or by a peer that has told of it.
    heard_at: Moment,
    /// When a frame last came straight from the origin.
    linked_at: Moment,
    /// For each slot, the moment up to which this shard has all of the origin's changes.
    synced_at: Vec<Moment>,
}

/// The origins that one shard knows of, including earlier runs of its own node.
#[derive(Debug)]
pub(crate) struct Origins {
    own: Origin,
    layout: Layout,
    slots: SlotSet,
    known: BTreeMap<Origin, Known>,
    /// How many nodes the cluster is meant to have, this one included.
    members: usize,
    started_at: Moment,
    pub(crate) trust: Trust,
}

impl Origins {
    pub(super) fn new(
        own: Origin,
        layout: Layout,
        slots: SlotSet,
        members: usize,
        now: Moment,
    ) -> Self {
        Self {
            own,
            layout,
            slots,
            known: BTreeMap::new(),
            members,
            started_at: now,
            trust: Trust::new(now),
        }
    }

    pub(super) fn set_members(&mut self, members: usize) {
        self.members = members;
    }

    /// Whether another node is configured, or is still remembered.
    pub(crate) fn has_peers(&self) -> bool {
        self.members > 1 || self.known.keys().any(|origin| origin.node != self.own.node)
    }

    /// Whether `origin` is running, as far as this shard can tell.
    pub(crate) fn is_present(&self, origin: Origin, now: Moment) -> bool {
        origin == self.own
            || self.latest_runs().any(|(latest, known)| latest == origin && known.is_present(now))
    }

    /// Whether frames have lately come straight from `origin`, so that beats can be relayed to it.
    pub(crate) fn is_linked(&self, origin: Origin, now: Moment) -> bool {
        self.known.get(&origin).is_some_and(|known| now.since(known.linked_at) < LINKED_FOR)
    }

    /// Whether this shard takes changes to the ledgers of `origin`.
    pub(super) fn follows(&self, origin: Origin) -> bool {
        self.known.get(&origin).is_some_and(|known| known.state != State::Purged)
    }

    /// Whether peers' copies of the ledgers of `origin` are of no use: it is purged, or is this
    /// shard's own. An origin that is not known yet is neither followed nor ignored.
    pub(super) fn ignores(&self, origin: Origin) -> bool {
        origin == self.own || self.purged_heard_at(origin).is_some()
    }

    pub(super) fn ignored(&self) -> impl Iterator<Item = Origin> {
        self.known.keys().copied().filter(|&origin| self.ignores(origin)).chain([self.own])
    }

    pub(super) fn heard_at(&self, origin: Origin) -> Moment {
        self.known.get(&origin).map_or(Moment::default(), |known| known.heard_at)
    }

    /// Returns when `origin` was last heard if it is purged, and `None` otherwise.
    pub(crate) fn purged_heard_at(&self, origin: Origin) -> Option<Moment> {
        self.known
            .get(&origin)
            .filter(|known| known.state == State::Purged)
            .map(|known| known.heard_at)
    }

    pub(super) fn note_frame_from(&mut self, origin: Origin, now: Moment) {
        self.known.entry(origin).and_modify(|known| known.linked_at = now);
    }

    /// Treats an origin found in the journal as just heard, so its clients get a full grace period.
    pub(super) fn note_restored(&mut self, origin: Origin, now: Moment) {
        self.get_or_add(origin, now);
    }

    /// Forgets an origin whose ledgers, as the journal shows, have all been discarded.
    pub(super) fn forget(&mut self, origin: Origin) {
        self.known.remove(&origin);
    }

    /// Takes in a peer's report of when an origin was last heard, and whether it has been purged.
    pub(super) fn note_sighting(&mut self, sighting: &ArchivedSighting, now: Moment) {
        let ago = Duration::from_micros(sighting.heard_us_ago.into());
        if ago >= REMEMBERED_FOR {
            return;
        }
        if sighting.is_purged && sighting.origin == self.own.to_bits() {
            self.trust.handle_own_purge(now);
        }
        let may_have_waited = now.since(self.trust.resumed_at) < PRESENT_FOR;
        let Some(known) = self.get_or_add(Origin::from_bits(sighting.origin.into()), now - ago)
        else {
            return;
        };
        let is_news = sighting.clock_us > known.clock_us;
        if is_news {
            let clock_us = sighting.clock_us.to_native();
            let by_its_clock = known.heard_at + Duration::from_micros(clock_us - known.clock_us);
            // A frame that waited in the socket during this node's pause is older than it says. So
            // the origin is taken to be heard no later than its own clock shows.
            known.heard_at = if may_have_waited { by_its_clock.min(now - ago) } else { now - ago };
            known.clock_us = clock_us;
        }
        if sighting.is_purged && sighting.clock_us == known.clock_us && known.state == State::Kept {
            known.state = State::PurgedByPeer;
            known.heard_at = known.heard_at.min(now - ago);
        } else if is_news && !sighting.is_purged && ago < SILENCE_MAX {
            known.state = State::Kept;
        }
    }

    /// Notes that in `slots`, this shard has caught up with the peer that sent `sighting`. Its copy
    /// of the sighted origin's ledgers is therefore as complete as that peer's was.
    pub(super) fn note_synced(&mut self, sighting: &ArchivedSighting, slots: SlotSet) {
        let known = self.known.get_mut(&Origin::from_bits(sighting.origin.into()));
        let Some(known) = known.filter(|known| known.state == State::Kept && !sighting.is_purged)
        else {
            return;
        };
        let outdated_us = known.clock_us.saturating_sub(sighting.clock_us.into());
        let lag_us =
            sighting.synced_us_ago.to_native().saturating_sub(sighting.heard_us_ago.into());
        let synced_at = known.heard_at - Duration::from_micros(outdated_us.saturating_add(lag_us));
        for slot in slots.iter().map(usize::from) {
            known.synced_at[slot] = known.synced_at[slot].max(synced_at);
        }
    }

    /// Reports every known origin to peers, this shard's own included. `complete_at` is the moment
    /// before which all beats that this shard received have reached their leases.
    pub(super) fn sightings(&self, complete_at: Moment, now: Moment) -> Vec<Sighting> {
        let sighting = |origin: Origin, clock_us, heard_at, synced_at, is_purged| Sighting {
            origin: origin.to_bits(),
            clock_us,
            heard_us_ago: micros(now.since(heard_at)),
            synced_us_ago: micros(now.since(synced_at)),
            is_purged,
        };
        let others = self.known.iter().map(|(&origin, known)| {
            sighting(
                origin,
                known.clock_us,
                known.heard_at,
                self.synced_at(known),
                known.state == State::Purged,
            )
        });
        let own_clock_us = micros(now.since(Moment::default()));
        let own = sighting(self.own, own_clock_us, now, complete_at, false);
        others.chain([own]).collect()
    }

    /// Marks as purged the origins that have been silent for too long. Returns the horizon, and
    /// whether any origin was marked. The caller discards their ledgers.
    pub(super) fn handle_tick(&mut self, is_serving: bool, now: Moment) -> (Moment, bool) {
        let present = 1 + self.latest_runs().filter(|(_, known)| known.is_present(now)).count();
        let hears_majority = 2 * present > self.members;
        self.trust.handle_tick(hears_majority, now);

        let horizon = self.horizon(now);
        let mut known = std::mem::take(&mut self.known);
        let mut purged_any = false;
        for known in known.values_mut().filter(|known| known.state != State::Purged) {
            // The origin's clients have had their grace period. If they registered again on any
            // node, this shard has those claims, so the purge unlists no live instance.
            let clients_are_known = horizon >= known.heard_at + GRACE + MARGIN / 2;
            if self.is_given_up(known, now) && (clients_are_known || !is_serving) {
                known.state = State::Purged;
                known.synced_at.fill(Moment::default());
                purged_any = true;
            }
        }
        self.known = known;
        (horizon, purged_any)
    }

    /// Forgets the purged origins that no old copy can bring back. Call it only when their ledgers
    /// have been discarded, because nothing would ever discard those of an unknown origin.
    pub(super) fn forget_purged(&mut self, now: Moment) {
        self.known.retain(|_, known| {
            known.state != State::Purged || now.since(known.heard_at) < REMEMBERED_FOR
        });
    }

    /// The moment up to which this shard has the changes of every node that it has not given up.
    fn horizon(&self, now: Moment) -> Moment {
        let awaited = self.latest_runs().filter(|(_, known)| !self.is_given_up(known, now));
        // A member that has never been heard may have done anything, until it is given up too.
        let never_heard = 1 + self.latest_runs().count() < self.members
            && now < self.trust.give_up_at(self.started_at);
        let synced = awaited
            .map(|(_, known)| self.synced_at(known))
            .chain(never_heard.then(Moment::default));
        // The horizon has a floor. Otherwise a peer that is heard, but that this shard never
        // catches up with, would stop every lease from expiring.
        synced.fold(now, Moment::min).max(now - MINORITY_SILENCE_MAX)
    }

    fn is_given_up(&self, known: &Known, now: Moment) -> bool {
        known.state != State::Kept || now >= self.trust.give_up_at(known.heard_at)
    }

    /// The moment up to which this shard has the origin's changes in all of its slots.
    fn synced_at(&self, known: &Known) -> Moment {
        self.slots.iter().map(|slot| known.synced_at[usize::from(slot)]).min().unwrap_or_default()
    }

    /// For each other node, the run that was heard last. Earlier runs have ended and can make no
    /// more changes, so nothing waits for them.
    fn latest_runs(&self) -> impl Iterator<Item = (Origin, &Known)> {
        let mut runs =
            self.known.iter().filter(|(origin, _)| origin.node != self.own.node).peekable();
        std::iter::from_fn(move || {
            let mut latest = runs.next()?;
            while let Some(run) = runs.next_if(|(origin, _)| origin.node == latest.0.node) {
                latest = std::cmp::max_by_key(latest, run, |(_, known)| known.heard_at);
            }
            Some((*latest.0, latest.1))
        })
    }

    /// Returns `None` for this shard's own origin, and for a new one when the table is full.
    fn get_or_add(&mut self, origin: Origin, heard_at: Moment) -> Option<&mut Known> {
        if origin == self.own
            || self.known.len() >= ORIGINS_MAX && !self.known.contains_key(&origin)
        {
            return None;
        }
        Some(self.known.entry(origin).or_insert_with(|| Known {
            state: State::Kept,
            clock_us: 0,
            heard_at,
            linked_at: Moment::default(),
            synced_at: vec![Moment::default(); self.layout.slots()],
        }))
    }
}

impl Known {
    fn is_present(&self, now: Moment) -> bool {
        self.clock_us > 0 && now.since(self.heard_at) < PRESENT_FOR
    }
}
