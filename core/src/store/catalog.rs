//! The names of a shard's services, by group and in order.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::model::{Group, ServiceKey};
use crate::shard::ServicePage;

#[derive(Debug, Default)]
pub(super) struct Catalog {
    groups: HashMap<Group, BTreeSet<ServiceKey>>,
}

impl Catalog {
    pub(super) fn insert(&mut self, service: &ServiceKey) {
        self.groups.entry(Group::of(service)).or_default().insert(service.clone());
    }

    pub(super) fn remove(&mut self, service: &ServiceKey) {
        self.groups.entry(Group::of(service)).and_replace_entry_with(|_, mut services| {
            services.remove(service);
            (!services.is_empty()).then_some(services)
        });
    }

    pub(super) fn page(&self, group: &Group, limit: usize) -> ServicePage {
        self.groups.get(group).map_or_else(ServicePage::default, |services| ServicePage {
            total: services.len(),
            services: services.iter().take(limit).cloned().collect(),
        })
    }
}
