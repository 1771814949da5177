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

    /// The instances are in no order yet. `None` also if there are more than `instances_max`.
    pub(crate) fn describe(
        &self,
        service: &ServiceKey,
        instances_max: usize,
    ) -> Option<Description> {
        let outline = self.outline(service).filter(|it| it.instances <= instances_max)?;
        let instances = self.listed(self.find(service)?, |_| true);
        Some(Description { service: service.clone(), outline, instances })
    }

    /// Looks at `step` services, and keeps `keep` of those found. Also returns where to go on.
    pub(crate) fn search(
        &self,
        search: &Search,
        after: Option<&ServiceKey>,
        step: usize,
        keep: usize,
    ) -> (ServicePage, Option<ServiceKey>) {
        let (prefix, mut page) = (search.prefix(), ServicePage::default());
        for (count, (key, &id)) in (1..).zip(self.services.catalog.starting_with(&prefix, after)) {
            if search.matches_name(key)
                && (!search.is_populated || self.services.get(id).listed > 0)
                && search
                    .address
                    .as_ref()
                    .is_none_or(|address| self.listed_at(id, address).is_some())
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

    /// Without what the feeds know.
    pub(crate) fn census(&self) -> Census {
        let [of_sessions, of_beats] = self.held;
        let (services, instances) = (self.services.catalog.len(), self.listed);
        Census { services, instances, of_sessions, of_beats, ..Census::default() }
    }
}
