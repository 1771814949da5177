//! Every claim on an address, and the election of the one that is listed.
//!
//! Several clients may claim one address, as when a process restarts before its old connection
//! has closed. The latest claim is listed. When it ends, the one before it is listed again.

use std::hash::BuildHasher;
use std::time::Duration;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use slab::Slab;

use super::catalog::Catalog;
use super::{Lookup, ServicePage};
use crate::model::{Address, Filter, Group, Instance, ServiceKey};
use crate::time::{Moment, Now, Timers};

/// How long a service without instances stays in the catalog.
const EMPTY_SERVICE_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ServiceId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClaimId(u32);

/// One client's registration of one address.
#[derive(Debug)]
pub(super) struct Claim {
    pub(super) service: ServiceId,
    pub(super) instance: Instance,
    /// Orders the claims on an address.
    pub(super) stamp: u64,
    pub(super) holder: Holder,
    pub(super) listed: bool,
}

/// What keeps a claim alive.
#[derive(Clone, Copy, Debug)]
pub(super) enum Holder {
    Session,
    Lease { heard_at: Moment, check_at: Moment },
}

/// A difference in what is listed at one address.
#[derive(Debug)]
pub(super) struct Change {
    pub(super) before: Option<Instance>,
    pub(super) after: Option<Instance>,
}

#[derive(Debug)]
struct Service {
    key: ServiceKey,
    /// Hashed by address, with an entry for each claim.
    claims: HashTable<ClaimId>,
    /// Set while the service is empty.
    clean_up_at: Option<Moment>,
}

#[derive(Debug, Default)]
pub(super) struct Store {
    ids: HashMap<ServiceKey, ServiceId>,
    services: Slab<Service>,
    claims: Slab<Claim>,
    catalog: Catalog,
    clean_ups: Timers<ServiceId>,
    changes: Vec<(ServiceId, Change)>,
    hasher: DefaultHashBuilder,
}

impl Store {
    pub(super) fn find(&self, service: &ServiceKey) -> Option<ServiceId> {
        self.ids.get(service).copied()
    }

    /// The caller must go on to [`insert`](Self::insert) a claim.
    pub(super) fn find_or_create(&mut self, key: &ServiceKey) -> ServiceId {
        *self.ids.entry_ref(key).or_insert_with(|| {
            self.catalog.insert(key);
            let service = Service { key: key.clone(), claims: HashTable::new(), clean_up_at: None };
            ServiceId(self.services.insert(service) as u32)
        })
    }

    pub(super) fn claim(&self, id: ClaimId) -> &Claim {
        &self.claims[id.0 as usize]
    }

    pub(super) fn holder_mut(&mut self, id: ClaimId) -> &mut Holder {
        &mut self.claims[id.0 as usize].holder
    }

    pub(super) fn claims_at<'a>(
        &'a self,
        service: ServiceId,
        address: &'a Address,
    ) -> impl Iterator<Item = (ClaimId, &'a Claim)> {
        let candidates = self.service(service).claims.iter_hash(self.hasher.hash_one(address));
        candidates
            .map(|&id| (id, self.claim(id)))
            .filter(move |(_, claim)| claim.instance.address() == address)
    }

    /// A stamp that outranks every claim on `address`.
    pub(super) fn next_stamp(&self, service: ServiceId, address: &Address, now: Now) -> u64 {
        let above = self.claims_at(service, address).map(|(_, claim)| claim.stamp + 1);
        above.fold(now.epoch_us, u64::max)
    }

    /// To replace a claim, insert the new one first: the address then never leaves the list.
    pub(super) fn insert(
        &mut self,
        service: ServiceId,
        instance: Instance,
        stamp: u64,
        holder: Holder,
    ) -> ClaimId {
        let address = instance.address().clone();
        let claim = Claim { service, instance, stamp, holder, listed: false };
        let id = ClaimId(self.claims.insert(claim) as u32);
        let hash =
            |id: &ClaimId| self.hasher.hash_one(self.claims[id.0 as usize].instance.address());
        let entry = &mut self.services[service.0 as usize];
        entry.claims.insert_unique(hash(&id), id, hash);
        if let Some(due) = entry.clean_up_at.take() {
            self.clean_ups.cancel(due, service);
        }
        self.elect(service, &address, None);
        id
    }

    pub(super) fn remove(&mut self, id: ClaimId, now: Moment) {
        let Claim { service, instance, listed, .. } = self.claims.remove(id.0 as usize);
        let entry = &mut self.services[service.0 as usize];
        let hash = self.hasher.hash_one(instance.address());
        if let Ok(found) = entry.claims.find_entry(hash, |&other| other == id) {
            found.remove();
        }
        if entry.claims.is_empty() {
            let due = now + EMPTY_SERVICE_LIFE;
            entry.clean_up_at = Some(due);
            self.clean_ups.set(due, service);
        }
        if listed {
            self.elect(service, instance.address(), Some(&instance));
        }
    }

    /// Lists the latest claim on `address`. `removed` was listed there until just now.
    fn elect(&mut self, service: ServiceId, address: &Address, removed: Option<&Instance>) {
        let claims = || self.claims_at(service, address);
        let incumbent = claims().find(|(_, claim)| claim.listed);
        let winner = claims().max_by_key(|(_, claim)| claim.stamp);
        let before = removed.or(incumbent.map(|(_, claim)| &claim.instance));
        let after = winner.map(|(_, claim)| &claim.instance);
        let change =
            (before != after).then(|| Change { before: before.cloned(), after: after.cloned() });

        let flags = [(incumbent, false), (winner, true)].map(|(who, to)| Some((who?.0, to)));
        for (id, listed) in flags.into_iter().flatten() {
            self.claims[id.0 as usize].listed = listed;
        }
        self.changes.extend(change.map(|change| (service, change)));
    }

    pub(super) fn drain_changes(&mut self) -> impl Iterator<Item = (&ServiceKey, Change)> {
        self.changes.drain(..).map(|(id, change)| (&self.services[id.0 as usize].key, change))
    }

    /// The listed instances that `filter` selects, in order of address.
    pub(super) fn select(&self, service: &ServiceKey, filter: &Filter) -> Vec<Instance> {
        let Some(service) = self.find(service) else { return Vec::new() };
        let mut selected: Vec<_> =
            self.listed(service).filter(|instance| filter.selects(instance)).cloned().collect();
        selected.sort_unstable_by(|a, b| a.address().cmp(b.address()));
        selected
    }

    pub(super) fn lookup(&self, service: &ServiceKey, address: &Address) -> Lookup {
        let Some(service) = self.find(service).filter(|&id| self.listed(id).next().is_some())
        else {
            return Lookup::NoInstances;
        };
        let listed = self.claims_at(service, address).find(|(_, claim)| claim.listed);
        listed.map_or(Lookup::NoSuchAddress, |(_, claim)| Lookup::Found(claim.instance.clone()))
    }

    pub(super) fn page(&self, group: &Group, limit: usize) -> ServicePage {
        self.catalog.page(group, limit)
    }

    /// Forgets one service that has been empty for long enough. Returns whether one was due.
    pub(super) fn clean_up_next(&mut self, now: Moment) -> bool {
        let Some(id) = self.clean_ups.pop_due(now) else { return false };
        let service = self.services.remove(id.0 as usize);
        self.ids.remove(&service.key);
        self.catalog.remove(&service.key);
        true
    }

    fn service(&self, id: ServiceId) -> &Service {
        &self.services[id.0 as usize]
    }

    fn listed(&self, service: ServiceId) -> impl Iterator<Item = &Instance> {
        let claims = self.service(service).claims.iter().map(|&id| self.claim(id));
        claims.filter(|claim| claim.listed).map(|claim| &claim.instance)
    }
}
