//! Which origins are alive, and how far this shard can trust what it has not heard.
//!
//! Whatever ends for lack of news ends by the *horizon*, not by the clock. The horizon is the time
//! up to which this shard has everything that every other node did. While a node is silent the
//! horizon stands still, because the missing beat or the returning client may be on that node.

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
/// How long a buried origin is remembered, so that no old copy brings its claims back.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// More than a node that restarts every second leaves behind in that time.
const ORIGINS_MAX: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Kept,
    /// A peer has buried it, and this shard knows of nothing later.
    PurgedByPeer,
    /// Its ledgers are discarded, and come back only if it is heard again.
    Purged,
}

#[derive(Debug)]
struct Known {
    state: State,
    /// 0 if it is known only from a journal.
    clock_us: u64,
    heard_at: Moment,
    linked_at: Moment,
    /// By slot.
    synced_at: Vec<Moment>,
}

#[derive(Debug)]
pub(crate) struct Origins {
    own: Origin,
    layout: Layout,
    slots: SlotSet,
    known: BTreeMap<Origin, Known>,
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

    pub(crate) fn has_peers(&self) -> bool {
        self.members > 1 || self.known.keys().any(|origin| origin.node != self.own.node)
    }

    /// Whether `origin` is running, as far as this shard can tell.
    pub(crate) fn is_present(&self, origin: Origin, now: Moment) -> bool {
        origin == self.own
            || self.latest_runs().any(|(latest, known)| latest == origin && known.is_present(now))
    }

    pub(crate) fn is_linked(&self, origin: Origin, now: Moment) -> bool {
        self.known.get(&origin).is_some_and(|known| now.since(known.linked_at) < LINKED_FOR)
    }

    /// Whether this shard takes changes to the ledgers of `origin`.
    pub(super) fn follows(&self, origin: Origin) -> bool {
        self.known.get(&origin).is_some_and(|known| known.state != State::Purged)
    }

    /// Whether this shard has no use for news of the ledgers of `origin`.
    pub(super) fn ignores(&self, origin: Origin) -> bool {
        origin == self.own || self.purged_heard_at(origin).is_some()
    }

    pub(super) fn ignored(&self) -> impl Iterator<Item = Origin> {
        self.known.keys().copied().filter(|&origin| self.ignores(origin)).chain([self.own])
    }

    pub(super) fn heard_at(&self, origin: Origin) -> Moment {
        self.known.get(&origin).map_or(Moment::default(), |known| known.heard_at)
    }

    /// When `origin` was last heard, if it is buried.
    pub(crate) fn purged_heard_at(&self, origin: Origin) -> Option<Moment> {
        self.known
            .get(&origin)
            .filter(|known| known.state == State::Purged)
            .map(|known| known.heard_at)
    }

    pub(super) fn note_frame_from(&mut self, origin: Origin, now: Moment) {
        self.known.entry(origin).and_modify(|known| known.linked_at = now);
    }

    /// Gives an origin in the journal a full grace period.
    pub(super) fn note_restored(&mut self, origin: Origin, now: Moment) {
        self.get_or_add(origin, now);
    }

    /// For an origin of which the journal has discarded everything.
    pub(super) fn forget(&mut self, origin: Origin) {
        self.known.remove(&origin);
    }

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
            // A frame that waited out this node's pause is older than it says.
            known.heard_at = if may_have_waited { by_its_clock.min(now - ago) } else { now - ago };
            known.clock_us = clock_us;
        }
        if sighting.is_purged && sighting.clock_us == known.clock_us && known.state == State::Kept {
            (known.state, known.heard_at) = (State::PurgedByPeer, known.heard_at.min(now - ago));
        } else if is_news && !sighting.is_purged && ago < SILENCE_MAX {
            known.state = State::Kept;
        }
    }

    /// Notes that in `slots`, this shard has all that the peer behind `sighting` had.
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

    /// For peers. This origin has passed on all that it had heard by `complete_at`.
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
        others
            .chain([sighting(
                self.own,
                micros(now.since(Moment::default())),
                now,
                complete_at,
                false,
            )])
            .collect()
    }

    /// Buries the origins whose time is up. Returns the horizon, and whether there were any.
    pub(super) fn handle_tick(&mut self, is_serving: bool, now: Moment) -> (Moment, bool) {
        let present = 1 + self.latest_runs().filter(|(_, known)| known.is_present(now)).count();
        self.trust.handle_tick(2 * present > self.members, now);

        let horizon = self.horizon(now);
        let mut known = std::mem::take(&mut self.known);
        let mut purged_any = false;
        for known in known.values_mut().filter(|known| known.state != State::Purged) {
            // Its clients have had their grace, and wherever they came back, that is known here.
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

    /// Forgets the buried origins that nothing can bring back. Their ledgers must be gone by now:
    /// those of an origin that is not known would stay for good.
    pub(super) fn forget_purged(&mut self, now: Moment) {
        self.known.retain(|_, known| {
            known.state != State::Purged || now.since(known.heard_at) < REMEMBERED_FOR
        });
    }

    fn horizon(&self, now: Moment) -> Moment {
        let awaited = self.latest_runs().filter(|(_, known)| !self.is_given_up(known, now));
        let never_heard = 1 + self.latest_runs().count() < self.members
            && now < self.trust.give_up_at(self.started_at);
        let synced = awaited
            .map(|(_, known)| self.synced_at(known))
            .chain(never_heard.then(Moment::default));
        // A peer that is heard but never caught up with must not stop all timers for good.
        synced.fold(now, Moment::min).max(now - MINORITY_SILENCE_MAX)
    }

    fn is_given_up(&self, known: &Known, now: Moment) -> bool {
        known.state != State::Kept || now >= self.trust.give_up_at(known.heard_at)
    }

    fn synced_at(&self, known: &Known) -> Moment {
        self.slots.iter().map(|slot| known.synced_at[usize::from(slot)]).min().unwrap_or_default()
    }

    /// Each other node's run that was heard last. Its earlier runs can do nothing more.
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
