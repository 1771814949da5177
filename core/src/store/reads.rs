//! The reads that the shard's own rules and its lists need.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rollcall_model::{Address, BeatTiming, Filter, Group, Instance, ServiceKey};

use super::services::Service;
use super::{Claim, ClaimId, Entry, Lookup, ServiceId, ServicePage, Store};
use crate::layout::Slot;
use crate::time::Now;

impl Store {
    pub(crate) fn find(&self, service: &ServiceKey) -> Option<ServiceId> {
        self.services.find(service)
    }

    pub(crate) fn slot(&self, service: ServiceId) -> Slot {
        self.services.get(service).slot
    }

    pub(crate) fn claim(&self, id: ClaimId) -> &Claim {
        &self.claims[id.0 as usize]
    }

    pub(crate) fn entry(&self, id: ClaimId) -> Entry {
        let Claim { service, seq, ref record, .. } = *self.claim(id);
        Entry { seq, service: self.services.get(service).key.clone(), record: record.clone() }
    }

    /// Every origin's claims on `address`, retractions included, in no particular order.
    pub(crate) fn claims_at<'a>(
        &'a self,
        service: ServiceId,
        address: &'a Address,
    ) -> impl Iterator<Item = (ClaimId, &'a Claim)> {
        let Service { claims, retractions, .. } = self.services.get(service);
        self.find_in(claims, address).chain(self.find_in(retractions, address))
    }

    /// The claim that would be listed at `address` if only the `eligible` ones could be.
    pub(crate) fn best_at<'a>(
        &'a self,
        service: ServiceId,
        address: &'a Address,
        eligible: impl Fn(&Claim) -> bool,
    ) -> Option<(ClaimId, &'a Claim)> {
        let Service { claims, retractions, .. } = self.services.get(service);
        let stands =
            |claim: &Claim| !self.find_in(retractions, address).any(|(_, one)| one.retracts(claim));
        let candidates =
            self.find_in(claims, address).filter(|(_, claim)| eligible(claim) && stands(claim));
        candidates.max_by_key(|(_, claim)| claim.rank())
    }

    /// The other origins' retractions that are keeping some claim off the list.
    pub(crate) fn covers_from_others(&self) -> Vec<ClaimId> {
        let covers = |one: &Claim| {
            let mut rivals = self.claims_at(one.service, one.record.instance.address());
            rivals.any(|(_, other)| one.retracts(other))
        };
        let retractions = (self.claims.iter())
            .filter(|(_, one)| one.origin != self.origin && one.record.kind.is_retraction());
        retractions.filter(|(_, one)| covers(one)).map(|(id, _)| ClaimId(id as u32)).collect()
    }

    /// A stamp that outranks every claim on `address`, however wrong this node's clock is.
    pub(crate) fn next_stamp(&self, service: ServiceId, address: &Address, now: Now) -> u64 {
        let known = self.claims_at(service, address).map(|(_, claim)| &claim.record);
        known
            .map(|record| record.stamp.max(record.as_of).saturating_add(1))
            .fold(now.epoch_us, u64::max)
    }

    /// The listed instances that `filter` selects, in order of address, and whether they have
    /// reached the protect threshold.
    pub(crate) fn select(&self, service: &ServiceKey, filter: &Filter) -> (Vec<Instance>, bool) {
        let Some(id) = self.find(service) else { return (Vec::new(), false) };
        let mut selected = self.listed(id, |instance| filter.selects(instance));
        selected.sort_unstable_by(|a, b| a.address().cmp(b.address()));
        let threshold = self.services.get(id).record().map(|one| one.settings.protect_threshold);
        let is_protected = threshold.is_some_and(|threshold| threshold.protect(&mut selected));
        (selected, is_protected)
    }

    pub(crate) fn lookup(&self, service: &ServiceKey, address: &Address) -> Lookup {
        let Some(service) = self.find(service).filter(|&id| self.services.get(id).listed > 0)
        else {
            return Lookup::NoInstances;
        };
        self.listed_at(service, address).cloned().map_or(Lookup::NoSuchAddress, Lookup::Found)
    }

    pub(crate) fn is_persistent(&self, service: &ServiceKey) -> bool {
        self.find(service).is_some_and(|id| self.services.get(id).ephemeral() == Some(false))
    }

    /// The beat interval and timeouts of a lease on `instance`, which an overlay may have changed.
    pub(crate) fn beat_timing(&self, service: ServiceId, instance: &Instance) -> BeatTiming {
        let shown = self.place(service, instance.address()).and_then(|place| place.shown.as_ref());
        shown.unwrap_or(instance).metadata().beat_timing()
    }

    /// The instance that clients see at `address`, with durable data taken into account.
    pub(super) fn listed_at<'a>(
        &'a self,
        service: ServiceId,
        address: &'a Address,
    ) -> Option<&'a Instance> {
        match self.place(service, address) {
            Some(place) => place.shown.as_ref(),
            None => self.claimed_at(service, address),
        }
    }

    pub(crate) fn key(&self, service: ServiceId) -> &ServiceKey {
        &self.services.get(service).key
    }

    /// The instance that the claims on `address` elect, before durable data is taken into account.
    pub(super) fn claimed_at<'a>(
        &'a self,
        service: ServiceId,
        address: &'a Address,
    ) -> Option<&'a Instance> {
        let listed = self.claims_at(service, address).find(|(_, claim)| claim.listed);
        listed.map(|(_, claim)| &claim.record.instance)
    }

    /// The service's listed instances for which `is_wanted` holds, in no particular order.
    pub(super) fn listed(
        &self,
        id: ServiceId,
        is_wanted: impl Fn(&Instance) -> bool,
    ) -> Vec<Instance> {
        let Service { claims, durable, .. } = self.services.get(id);
        let claimed = claims.iter().map(|&id| self.claim(id)).filter(|claim| claim.listed);
        let claimed = claimed.map(|claim| &claim.record.instance);
        let placed = durable.iter().flat_map(|durable| durable.places.values());
        let all = (claimed.filter(|instance| self.place(id, instance.address()).is_none()))
            .chain(placed.filter_map(|place| place.shown.as_ref()));
        all.filter(|instance| is_wanted(instance)).cloned().collect()
    }

    /// The first `limit` services of `group`, in order of name.
    pub(crate) fn page(&self, group: &Group, limit: usize) -> ServicePage {
        self.services.catalog.page(group, limit)
    }

    fn find_in<'a>(
        &'a self,
        table: &'a HashTable<ClaimId>,
        address: &'a Address,
    ) -> impl Iterator<Item = (ClaimId, &'a Claim)> {
        let candidates =
            (!table.is_empty()).then(|| table.iter_hash(self.hasher.hash_one(address)));
        let claims = candidates.into_iter().flatten().map(|&id| (id, self.claim(id)));
        claims.filter(move |(_, claim)| claim.record.instance.address() == address)
    }
}
