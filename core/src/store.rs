//! Every origin's claims, by address and by ledger, and what is listed as a result.
//!
//! Several clients may claim one address, as when a process restarts before its old connection
//! has closed, or a client moves to another node. The latest claim that no retraction covers is
//! listed. When it ends, the one before it is listed again.

mod catalog;
mod claim;
mod durable;
mod inquiries;
mod ledgers;
mod reads;
mod services;
mod suffixes;
mod views;

use std::hash::BuildHasher;

pub(crate) use claim::{Claim, ClaimKind, Hold, Record};
pub use durable::OVERLAY_LIFE;
use hashbrown::DefaultHashBuilder;
pub(crate) use ledgers::{Delta, Entry, Ledger, Ledgers};
use rollcall_model::{Address, Instance, Origin, ServiceKey};
pub(crate) use services::ServiceId;
use services::Services;
use slab::Slab;
pub use views::{Census, Description, Holder, Lookup, Outline, ServicePage};

use crate::history::Reason;
use crate::layout::{Layout, Slot};
use crate::shrink::{Shrink, is_sparse};
use crate::time::{Moment, Timers};

/// A claim's index in its store. The index is used again once the claim has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClaimId(u32);

impl ClaimId {
    pub(crate) const MIN: Self = Self(u32::MIN);
    pub(crate) const MAX: Self = Self(u32::MAX);
}

/// A difference in a service's lists.
#[derive(Debug)]
pub(crate) enum Change {
    /// The instance that is listed at one address has come, changed or gone.
    Listed { before: Option<Instance>, after: Option<Instance>, reason: Option<Reason> },
    /// The protect threshold has changed, which concerns every list of the service.
    Threshold,
    /// The service has got its first instance (`true`), or lost its last (`false`). A `Listed`
    /// change always follows.
    Populated(bool),
}

/// When and why the store is changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cause {
    pub(crate) at: Moment,
    /// The reason that the history gives. With `None`, this shard records nothing. For example, the
    /// node that took a request records it, and the peers that copy its claim do not.
    pub(crate) reason: Option<Reason>,
}

impl Cause {
    fn unrecorded(at: Moment) -> Self {
        Self { at, reason: None }
    }
}

/// One shard's services, with their claims and their durable data.
#[derive(Debug)]
pub(crate) struct Store {
    /// This run of this node. The store writes only this origin's claims, and copies the others'.
    pub(crate) origin: Origin,
    pub(crate) ledgers: Ledgers,
    /// Addresses where one of this origin's claims may have been overtaken.
    pub(crate) contested: Vec<(ServiceId, Address)>,
    /// When this origin's leases and parked claims are next looked at.
    pub(crate) checks: Timers<ClaimId>,
    /// When this origin's retractions end.
    pub(crate) retractions: Timers<ClaimId>,
    /// When each overlay that has no instance may be removed.
    overlay_expiries: Timers<(ServiceId, Address)>,
    layout: Layout,
    services: Services,
    claims: Slab<Claim>,
    /// How many instances are listed.
    listed: usize,
    /// How many of this origin's claims are held by sessions.
    held_by_sessions: usize,
    /// How many of this origin's claims are leases.
    held_by_beats: usize,
    /// The changes since the last call of `drain_changes`.
    changes: Vec<(ServiceId, Change)>,
    hasher: DefaultHashBuilder,
}

impl Store {
    pub(crate) fn new(origin: Origin, layout: Layout) -> Self {
        Self {
            origin,
            ledgers: Ledgers::new(layout),
            contested: Vec::new(),
            checks: Timers::default(),
            retractions: Timers::default(),
            overlay_expiries: Timers::default(),
            layout,
            services: Services::default(),
            claims: Slab::new(),
            listed: 0,
            held_by_sessions: 0,
            held_by_beats: 0,
            changes: Vec::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    /// Finds a service, or adds it. The caller must go on to write a claim or a fact, or else a new
    /// service would never be cleaned up.
    pub(crate) fn find_or_create(&mut self, service: &ServiceKey) -> ServiceId {
        self.services.find_or_create(service, self.layout)
    }

    /// Adds a claim of this origin's. To replace a claim, write the new one before erasing the old,
    /// so that the address never leaves the list, here or on a peer.
    pub(crate) fn write(
        &mut self,
        service: ServiceId,
        record: Record,
        hold: Hold,
        cause: Cause,
    ) -> ClaimId {
        let entry = self.services.get(service);
        let delta = self.ledgers.next_change(entry.slot, self.origin);
        let seq = delta.to;
        delta.add(Entry { seq, service: entry.key.clone(), record: record.clone() });
        self.insert(Claim { service, origin: self.origin, seq, record, hold, listed: false }, cause)
    }

    /// Drops a claim of this origin's.
    pub(crate) fn erase(&mut self, id: ClaimId, cause: Cause) {
        let Claim { service, seq, ref record, .. } = self.claims[id.0 as usize];
        let is_shared = self
            .claims_at(service, record.instance.address())
            .any(|(_, other)| other.origin != self.origin);
        // Only the latest sessions on an address are pinged, and an earlier one may now be among
        // them.
        if is_shared && record.kind == ClaimKind::Session {
            self.contested.push((service, record.instance.address().clone()));
        }
        let slot = self.services.get(service).slot;
        let delta = self.ledgers.next_change(slot, self.origin);
        delta.drop_claim(seq);
        delta.relies_on_others |= is_shared;
        self.ledgers.open(slot, self.origin).claims.remove(&seq);
        self.remove(id, cause);
    }

    /// Changes what ends a claim, and sets or cancels its timer. This is not replicated.
    pub(crate) fn set_hold(&mut self, id: ClaimId, hold: Hold) {
        let claim = &mut self.claims[id.0 as usize];
        let previous = std::mem::replace(&mut claim.hold, hold);
        let count = match claim.record.kind {
            ClaimKind::Session => Some(&mut self.held_by_sessions),
            ClaimKind::Lease => Some(&mut self.held_by_beats),
            ClaimKind::Parked | ClaimKind::SessionEnded | ClaimKind::LeaseEnded => None,
        };
        if let Some(count) = count {
            let is_own = |hold| usize::from(!matches!(hold, Hold::Peer));
            *count = *count + is_own(hold) - is_own(previous);
        }
        let timers = if claim.record.kind.is_retraction() {
            &mut self.retractions
        } else {
            &mut self.checks
        };
        if previous.due() != hold.due() {
            previous.due().inspect(|&due| timers.cancel(due, id));
            hold.due().inspect(|&due| timers.set(due, id));
        }
    }

    /// Applies a change to another origin's ledger, skipping what the ledger already has. Returns
    /// `false` if the ledger lacks earlier changes, so that the delta cannot be applied.
    pub(crate) fn apply(&mut self, delta: Delta, now: Moment) -> bool {
        let Delta { slot, origin, from, to, .. } = delta;
        let cause = Cause::unrecorded(now);
        if to == 0 {
            self.discard_ledger(slot, origin, cause);
            return true;
        }
        let version = self.ledgers.version(slot, origin);
        if !(from..to).contains(&version) {
            return version >= to;
        }
        for entry in delta.added.iter().filter(|entry| entry.seq > version) {
            let claim = Claim {
                service: self.find_or_create(&entry.service),
                origin,
                seq: entry.seq,
                record: entry.record.clone(),
                hold: Hold::Peer,
                listed: false,
            };
            self.insert(claim, cause);
        }
        for seq in &delta.dropped {
            if let Some(id) = self.ledgers.open(slot, origin).claims.remove(seq) {
                self.remove(id, cause);
            }
        }
        self.ledgers.open(slot, origin).version = to;
        self.ledgers.applied.push(delta);
        true
    }

    /// Drops another origin's ledger in `slot`, with all of its claims.
    pub(crate) fn discard_ledger(&mut self, slot: Slot, origin: Origin, cause: Cause) {
        if let Some(ledger) = self.ledgers.discard(slot, origin) {
            ledger.claims.into_values().for_each(|id| self.remove(id, cause));
        }
        // A delta to version 0 tells the journal that the ledger is gone.
        self.ledgers.applied.push(Delta::new(slot, origin, 0, 0));
    }

    pub(crate) fn drain_changes(&mut self) -> impl Iterator<Item = (&ServiceKey, Change)> {
        self.changes.drain(..).map(|(id, change)| (&self.services.get(id).key, change))
    }

    /// Unlists one service that has been empty for long enough. Returns whether one was due.
    pub(crate) fn clean_up_next(&mut self, now: Moment) -> bool {
        self.services.clean_up_next(now)
    }

    pub(crate) fn unlist_empty_services(&mut self) {
        self.services.unlist_all_empty();
    }

    /// Gives back the memory of tables that were once much fuller.
    pub(crate) fn shrink(&mut self) {
        self.claims.shrink_if_sparse();
        self.changes.shrink_if_sparse();
        self.contested.shrink_if_sparse();
        self.ledgers.written.shrink_if_sparse();
        self.ledgers.applied.shrink_if_sparse();
        self.services.shrink();
    }

    fn insert(&mut self, claim: Claim, cause: Cause) -> ClaimId {
        let Claim { service, origin, seq, hold, record: Record { kind, .. }, .. } = claim;
        let address = claim.record.instance.address().clone();
        let is_rival =
            |other: &Claim| other.origin != origin || other.record.kind == ClaimKind::Parked;
        if self.claims_at(service, &address).any(|(_, other)| is_rival(other)) {
            self.contested.push((service, address.clone()));
        }
        let id = ClaimId(self.claims.insert(Claim { hold: Hold::Peer, ..claim }) as u32);
        self.set_hold(id, hold);

        let hash = |id: &ClaimId| {
            self.hasher.hash_one(self.claims[id.0 as usize].record.instance.address())
        };
        let entry = self.services.get_mut(service);
        entry.table_for(kind).insert_unique(hash(&id), id, hash);
        self.ledgers.open(entry.slot, origin).claims.insert(seq, id);
        self.elect(service, &address, None, cause);
        id
    }

    /// Removes a claim, and elects another for its address. The caller has to take the claim out of
    /// its ledger.
    fn remove(&mut self, id: ClaimId, cause: Cause) {
        self.set_hold(id, Hold::Peer);
        let Claim { service, record: Record { kind, instance, .. }, listed, .. } =
            self.claims.remove(id.0 as usize);
        let hash = self.hasher.hash_one(instance.address());
        let table = self.services.get_mut(service).table_for(kind);
        if let Ok(found) = table.find_entry(hash, |&other| other == id) {
            found.remove();
        }
        // Each service has its own tables, which are too many for `shrink` to visit. So a table
        // shrinks as soon as it is sparse.
        if is_sparse(table.len(), table.capacity()) {
            table.shrink_to_fit(|id| {
                self.hasher.hash_one(self.claims[id.0 as usize].record.instance.address())
            });
        }
        self.elect(service, instance.address(), listed.then_some(&instance), cause);
    }

    /// Lists the best claim on `address`. If the claim that was listed there has just been removed,
    /// `removed` is its instance.
    fn elect(
        &mut self,
        service: ServiceId,
        address: &Address,
        removed: Option<&Instance>,
        cause: Cause,
    ) {
        let incumbent = self.claims_at(service, address).find(|(_, claim)| claim.listed);
        let winner = self.best_at(service, address, |_| true);
        let before = removed.or(incumbent.map(|(_, claim)| &claim.record.instance));
        let after = winner.map(|(_, claim)| &claim.record.instance);
        let change = (before != after).then(|| (before.cloned(), after.cloned()));

        let incumbent = incumbent.map(|(id, _)| id);
        let winner = winner.map(|(id, _)| id);
        if let Some(id) = incumbent {
            self.claims[id.0 as usize].listed = false;
        }
        if let Some(id) = winner {
            self.claims[id.0 as usize].listed = true;
        }
        match change {
            None => {}
            // Durable data at the address decides what is shown, so work that out again.
            Some(_) if self.place(service, address).is_some() => {
                self.edit_place(service, address, cause, |_| {});
            }
            Some((before, after)) => self.note_change(service, before, after, cause.reason),
        }
        self.services.review(service, cause.at);
    }

    /// Counts a change in what is listed at one address, and queues it for `drain_changes`.
    fn note_change(
        &mut self,
        id: ServiceId,
        before: Option<Instance>,
        after: Option<Instance>,
        reason: Option<Reason>,
    ) {
        if before == after {
            return;
        }
        let service = self.services.get_mut(id);
        let was_populated = service.listed > 0;
        let step = i32::from(after.is_some()) - i32::from(before.is_some());
        service.listed = service.listed.saturating_add_signed(step);
        service.was_ephemeral =
            before.as_ref().map_or(service.was_ephemeral, Instance::is_ephemeral);
        self.listed = self.listed.saturating_add_signed(step as isize);
        if was_populated != (service.listed > 0) {
            self.changes.push((id, Change::Populated(!was_populated)));
        }
        self.changes.push((id, Change::Listed { before, after, reason }));
    }
}
