//! The services that have claims or durable data. Those that clients can see are also in the
//! catalog.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::{DefaultHashBuilder, HashTable};
use rollcall_model::{ServiceKey, ServiceRecord};
use slab::Slab;
use smallvec::SmallVec;

use super::catalog::Catalog;
use super::durable::Durable;
use super::{ClaimId, ClaimKind};
use crate::layout::{Layout, Slot};
use crate::shrink::{Shrink, is_sparse};
use crate::time::{Moment, Timers};

/// How long a service without instances stays in the catalog.
const EMPTY_SERVICE_LIFE: Duration = Duration::from_secs(60);

/// A service's index in its store. The index is used again once the service has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ServiceId(u32);

#[derive(Debug)]
pub(super) struct Service {
    pub(super) key: ServiceKey,
    pub(super) slot: Slot,
    /// The claims that could be listed, hashed by address.
    pub(super) claims: HashTable<ClaimId>,
    /// The retractions, hashed by address. They have their own table because churn leaves many, and
    /// making a list must not walk them.
    pub(super) retractions: HashTable<ClaimId>,
    pub(super) durable: Option<Box<Durable>>,
    /// How many instances are listed.
    pub(super) listed: u32,
    /// Whether the last instance that changed or left was ephemeral. An empty service is shown as
    /// that kind.
    pub(super) was_ephemeral: bool,
    pub(super) in_catalog: bool,
    /// When the service leaves the catalog. It is set while the service has neither a listed
    /// instance nor a record.
    clean_up_at: Option<Moment>,
}

impl Service {
    pub(super) fn record(&self) -> Option<&Arc<ServiceRecord>> {
        self.durable.as_ref()?.record.as_ref()
    }

    /// Whether the service takes ephemeral instances (`true`) or persistent ones (`false`). With
    /// `None`, it takes either.
    pub(super) fn ephemeral(&self) -> Option<bool> {
        match self.durable.as_deref() {
            Some(Durable { record: Some(record), .. }) => Some(record.ephemeral),
            Some(Durable { persistent: 1.., .. }) => Some(false),
            _ => (self.listed > 0).then_some(true),
        }
    }

    pub(super) fn table_for(&mut self, kind: ClaimKind) -> &mut HashTable<ClaimId> {
        if kind.is_retraction() { &mut self.retractions } else { &mut self.claims }
    }
}

#[derive(Debug, Default)]
pub(super) struct Services {
    /// Every service, hashed by its key.
    ids: HashTable<ServiceId>,
    /// Every service, hashed by its key in lower case, because DNS ignores letter case.
    folded: HashTable<ServiceId>,
    hasher: DefaultHashBuilder,
    services: Slab<Service>,
    pub(super) catalog: Catalog,
    clean_ups: Timers<ServiceId>,
}

impl Services {
    pub(super) fn find(&self, key: &ServiceKey) -> Option<ServiceId> {
        self.ids.find(exact(&self.hasher, key), |&id| self.get(id).key == *key).copied()
    }

    pub(super) fn find_or_create(&mut self, key: &ServiceKey, layout: Layout) -> ServiceId {
        self.find(key).unwrap_or_else(|| {
            let id = ServiceId(self.services.insert(Service {
                key: key.clone(),
                slot: layout.slot_of(key),
                claims: HashTable::new(),
                retractions: HashTable::new(),
                durable: None,
                listed: 0,
                was_ephemeral: true,
                in_catalog: false,
                clean_up_at: None,
            }) as u32);
            for (table, hash) in [(&mut self.ids, exact as KeyHash), (&mut self.folded, fold)] {
                let hash = |id: &ServiceId| hash(&self.hasher, &self.services[id.0 as usize].key);
                table.insert_unique(hash(&id), id, hash);
            }
            id
        })
    }

    /// The services in the catalog whose key is `key` in any letter case.
    pub(super) fn spellings(&self, key: &ServiceKey) -> impl Iterator<Item = &ServiceKey> {
        let candidates = self.folded.iter_hash(fold(&self.hasher, key)).map(|&id| self.get(id));
        let is_alike = |other: &ServiceKey| other.as_str().eq_ignore_ascii_case(key.as_str());
        candidates.filter(move |one| one.in_catalog && is_alike(&one.key)).map(|one| &one.key)
    }

    pub(super) fn get(&self, id: ServiceId) -> &Service {
        &self.services[id.0 as usize]
    }

    pub(super) fn get_mut(&mut self, id: ServiceId) -> &mut Service {
        &mut self.services[id.0 as usize]
    }

    /// Puts the service in the catalog, or starts its clean-up timer if it is empty. Call this
    /// after its claims or durable data have changed.
    pub(super) fn review(&mut self, id: ServiceId, now: Moment) {
        let service = &mut self.services[id.0 as usize];
        if service.listed > 0 || service.record().is_some() {
            if let Some(due) = service.clean_up_at.take() {
                self.clean_ups.cancel(due, id);
            }
            if !std::mem::replace(&mut service.in_catalog, true) {
                self.catalog.insert(&service.key, id);
            }
        } else if service.clean_up_at.is_none() {
            let due = now + EMPTY_SERVICE_LIFE;
            service.clean_up_at = Some(due);
            self.clean_ups.set(due, id);
        }
    }

    pub(super) fn unlist_if_empty(&mut self, id: ServiceId) {
        let service = &mut self.services[id.0 as usize];
        if service.listed == 0 && std::mem::take(&mut service.in_catalog) {
            self.catalog.remove(&service.key);
        }
    }

    /// Takes out of the catalog the empty services that are only waiting for their clean-up timer.
    pub(super) fn unlist_all_empty(&mut self) {
        let empty = self.services.iter().filter(|(_, service)| service.clean_up_at.is_some());
        for id in Vec::from_iter(empty.map(|(id, _)| ServiceId(id as u32))) {
            self.unlist_if_empty(id);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.services.shrink_if_sparse();
        self.catalog.shrink();
        for (table, hash) in [(&mut self.ids, exact as KeyHash), (&mut self.folded, fold)] {
            if is_sparse(table.len(), table.capacity()) {
                table.shrink_to_fit(|id| hash(&self.hasher, &self.services[id.0 as usize].key));
            }
        }
    }

    /// Unlists one service that has been empty for long enough. Returns whether one was due.
    pub(super) fn clean_up_next(&mut self, now: Moment) -> bool {
        let Some(id) = self.clean_ups.pop_due(now) else { return false };
        let service = &mut self.services[id.0 as usize];
        self.catalog.remove(&service.key);
        service.in_catalog = false;
        service.clean_up_at = None;
        // Retractions and overlays may outlast the entry in the catalog. When the last of them
        // ends, `review` sets the timer again, and the service is removed then.
        if service.claims.is_empty() && service.retractions.is_empty() && service.durable.is_none()
        {
            let key = self.services.remove(id.0 as usize).key;
            for (table, hash) in [(&mut self.ids, exact as KeyHash), (&mut self.folded, fold)] {
                if let Ok(found) = table.find_entry(hash(&self.hasher, &key), |&other| other == id)
                {
                    found.remove();
                }
            }
        }
        true
    }
}

type KeyHash = fn(&DefaultHashBuilder, &ServiceKey) -> u64;

fn exact(hasher: &DefaultHashBuilder, key: &ServiceKey) -> u64 {
    hasher.hash_one(key)
}

fn fold(hasher: &DefaultHashBuilder, key: &ServiceKey) -> u64 {
    let mut folded = SmallVec::<[u8; 128]>::from_slice(key.as_str().as_bytes());
    folded.make_ascii_lowercase();
    hasher.hash_one(&folded[..])
}
