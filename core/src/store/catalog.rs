//! The names of a shard's services, in order.

use std::collections::BTreeMap;
use std::ops::Bound;

use hashbrown::HashMap;
use rollcall_model::{Group, ServiceKey};

use super::suffixes::Suffixes;
use super::{ServiceId, ServicePage};
use crate::shrink::Shrink;

#[derive(Debug, Default)]
pub(super) struct Catalog {
    services: BTreeMap<ServiceKey, ServiceId>,
    /// How many services each group has.
    sizes: HashMap<Group, usize>,
    pub(super) suffixes: Suffixes,
}

impl Catalog {
    pub(super) fn len(&self) -> usize {
        self.services.len()
    }

    pub(super) fn insert(&mut self, service: &ServiceKey, id: ServiceId) {
        if self.services.insert(service.clone(), id).is_none() {
            *self.sizes.entry(Group::of(service)).or_default() += 1;
            self.suffixes.insert(service);
        }
    }

    pub(super) fn remove(&mut self, service: &ServiceKey) {
        if self.services.remove(service).is_some() {
            self.suffixes.remove(service);
            self.sizes
                .entry(Group::of(service))
                .and_replace_entry_with(|_, size| (size > 1).then(|| size - 1));
        }
    }

    pub(super) fn shrink(&mut self) {
        self.sizes.shrink_if_sparse();
        self.suffixes.shrink();
    }

    pub(super) fn page(&self, group: &Group, limit: usize) -> ServicePage {
        let prefix = ServiceKey::prefix(group.namespace(), Some(group.name()));
        ServicePage {
            total: self.sizes.get(group).copied().unwrap_or(0),
            services: self
                .starting_with(&prefix, None)
                .take(limit)
                .map(|(key, _)| key.clone())
                .collect(),
        }
    }

    /// The services whose key starts with `prefix`, in order. With `after`, the walk starts behind
    /// that service.
    pub(super) fn starting_with<'a>(
        &'a self,
        prefix: &'a str,
        after: Option<&'a ServiceKey>,
    ) -> impl Iterator<Item = (&'a ServiceKey, &'a ServiceId)> {
        let start = after.map_or(Bound::Included(prefix), |after| Bound::Excluded(after.as_str()));
        let following = self.services.range::<str, _>((start, Bound::Unbounded));
        following.take_while(move |(key, _)| key.as_str().starts_with(prefix))
    }
}
