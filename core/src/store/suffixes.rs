//! The ends of dotted service names. DNS needs them, because a service `shop.pay` makes `pay` a
//! name that exists, even if there is no such service.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};
use rollcall_model::ServiceKey;

use crate::shrink::Shrink;

/// Counts what follows each dot in the names of services, without regard to letter case.
///
/// Only hashes are kept. A collision would make DNS say "no records" in place of "no such name".
#[derive(Debug, Default)]
pub(super) struct Suffixes {
    counts: HashMap<u64, u32>,
    hasher: DefaultHashBuilder,
}

impl Suffixes {
    pub(super) fn insert(&mut self, service: &ServiceKey) {
        for suffix in suffixes(service) {
            *self.counts.entry(self.hash(service, suffix)).or_default() += 1;
        }
    }

    pub(super) fn remove(&mut self, service: &ServiceKey) {
        for suffix in suffixes(service) {
            let entry = self.counts.entry(self.hash(service, suffix));
            entry.and_replace_entry_with(|_, count| (count > 1).then(|| count - 1));
        }
    }

    pub(super) fn shrink(&mut self) {
        self.counts.shrink_if_sparse();
    }

    /// Whether a service in the same group has a name that ends in a dot and the name of `service`.
    pub(super) fn contains(&self, service: &ServiceKey) -> bool {
        self.counts.contains_key(&self.hash(service, service.name()))
    }

    fn hash(&self, service: &ServiceKey, name: &str) -> u64 {
        let parts = [service.namespace(), service.group(), name];
        self.hasher.hash_one(parts.map(compact_str::CompactString::from_str_to_lowercase))
    }
}

fn suffixes(service: &ServiceKey) -> impl Iterator<Item = &str> {
    let name = service.name();
    name.match_indices('.').map(|(dot, _)| &name[dot + 1..])
}
