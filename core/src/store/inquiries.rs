//! The store as operators see it.

use rollcall_model::{Instance, Search, ServiceKey};

use super::{Census, ClaimKind, Description, Hold, Holder, Outline, ServicePage, Store};

impl Store {
    pub(crate) fn outline(&self, service: &ServiceKey) -> Option<Outline> {
        let service = self.services.get(self.find(service)?);
        service.in_catalog.then(|| Outline {
            record: service.record().cloned(),
            ephemeral: service.ephemeral().unwrap_or(service.was_ephemeral),
            instances: service.listed as usize,
        })
    }

    /// Returns `None` if there is no such service, or if it has more than `instances_max`
    /// instances. The instances are not sorted yet.
    pub(crate) fn describe(
        &self,
        service: &ServiceKey,
        instances_max: usize,
    ) -> Option<Description> {
        let outline = self.outline(service).filter(|it| it.instances <= instances_max)?;
        let instances = self.listed(self.find(service)?, |_| true);
        Some(Description { service: service.clone(), outline, instances })
    }

    /// Looks at up to `step` services after `after`. It counts those that match, and names the
    /// first `keep` of them. If there may be more, it also returns the last service that it looked
    /// at.
    pub(crate) fn search(
        &self,
        search: &Search,
        after: Option<&ServiceKey>,
        step: usize,
        keep: usize,
    ) -> (ServicePage, Option<ServiceKey>) {
        let prefix = search.prefix();
        let mut page = ServicePage::default();
        for (count, (key, &id)) in (1..).zip(self.services.catalog.starting_with(&prefix, after)) {
            let has_address = |address| self.listed_at(id, address).is_some();
            if search.matches_name(key)
                && (!search.is_populated || self.services.get(id).listed > 0)
                && search.address.as_ref().is_none_or(has_address)
            {
                page.total += 1;
                page.services.extend((page.total <= keep).then(|| key.clone()));
            }
            if count == step {
                return (page, Some(key.clone()));
            }
        }
        (page, None)
    }

    pub(crate) fn publishers(&self, service: &ServiceKey) -> Vec<(Holder, Instance)> {
        let Some(id) = self.find(service) else { return Vec::new() };
        let service = self.services.get(id);
        let claimed = service.claims.iter().map(|&id| self.claim(id)).filter_map(|claim| {
            let holder = match (claim.hold, claim.record.kind) {
                (Hold::Session(session), _) => Holder::Session(session),
                (hold, ClaimKind::Lease) if claim.listed => {
                    Holder::Beats { is_own: !matches!(hold, Hold::Peer) }
                }
                _ => return None,
            };
            Some((holder, claim.record.instance.clone()))
        });
        let places = service.durable.iter().flat_map(|durable| durable.places.values());
        claimed
            .chain(places.filter_map(|place| Some((Holder::Disk, place.persistent.clone()?))))
            .collect()
    }

    /// The services whose key is that of `service` in any letter case.
    pub(crate) fn spellings(&self, service: &ServiceKey) -> Vec<ServiceKey> {
        self.services.spellings(service).cloned().collect()
    }

    pub(crate) fn is_suffix(&self, service: &ServiceKey) -> bool {
        self.services.catalog.suffixes.contains(service)
    }

    /// The store's part of the census. The counts of subscriptions and pushes are left at 0.
    pub(crate) fn census(&self) -> Census {
        Census {
            services: self.services.catalog.len(),
            instances: self.listed,
            of_sessions: self.held_by_sessions,
            of_beats: self.held_by_beats,
            ..Census::default()
        }
    }
}
