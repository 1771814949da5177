//! Questions to the store.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::services::Service;
use super::{Claim, ClaimId, Entry, ServiceId, Store};
use crate::layout::Slot;
use crate::model::{Address, Filter, Group, Instance, ServiceKey};
use crate::shard::{Lookup, ServicePage};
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

    /// In no particular order.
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

    /// A stamp that outranks every claim on `address`, however wrong this node's clock is.
    pub(crate) fn next_stamp(&self, service: ServiceId, address: &Address, now: Now) -> u64 {
        let known = self.claims_at(service, address).map(|(_, claim)| &claim.record);
        known
            .map(|record| record.stamp.max(record.as_of).saturating_add(1))
            .fold(now.epoch_us, u64::max)
    }

    /// The listed instances that `filter` selects, in order of address.
    pub(crate) fn select(&self, service: &ServiceKey, filter: &Filter) -> Vec<Instance> {
        let Some(service) = self.find(service) else { return Vec::new() };
        let claims = self.services.get(service).claims.iter().map(|&id| self.claim(id));
        let listed = claims.filter(|claim| claim.listed).map(|claim| &claim.record.instance);
        let mut selected: Vec<_> =
            listed.filter(|instance| filter.selects(instance)).cloned().collect();
        selected.sort_unstable_by(|a, b| a.address().cmp(b.address()));
        selected
    }

    pub(crate) fn lookup(&self, service: &ServiceKey, address: &Address) -> Lookup {
        let Some(service) = self.find(service).filter(|&id| self.services.get(id).listed > 0)
        else {
            return Lookup::NoInstances;
        };
        let listed = self.claims_at(service, address).find(|(_, claim)| claim.listed);
        listed.map_or(Lookup::NoSuchAddress, |(_, claim)| {
            Lookup::Found(claim.record.instance.clone())
        })
    }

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
