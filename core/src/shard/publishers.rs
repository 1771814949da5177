//! Claims that last as long as a session.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Instances;
use super::store::{ClaimId, Holder, ServiceId, Store};
use crate::model::{ServiceKey, SessionId};
use crate::time::Now;

/// In ascending order.
type Claims = SmallVec<[ClaimId; 2]>;

/// What each session publishes in each service.
#[derive(Debug, Default)]
pub(super) struct Publishers {
    sessions: HashMap<SessionId, HashMap<ServiceId, Claims>>,
}

impl Publishers {
    /// Replaces what `session` publishes in `service`.
    pub(super) fn publish(
        &mut self,
        store: &mut Store,
        session: SessionId,
        service: &ServiceKey,
        mut instances: Instances,
        now: Now,
    ) {
        let service = match store.find(service) {
            Some(service) => service,
            None if instances.is_empty() => return,
            None => store.find_or_create(service),
        };
        let services = self.sessions.entry(session).or_default();
        let before = services.remove(&service).unwrap_or_default();

        // Of instances with one address, the last in the batch counts.
        instances.reverse();
        instances.sort_by(|a, b| a.address().cmp(b.address()));
        instances.dedup_by(|a, b| a.address() == b.address());
        let mut after = Claims::with_capacity(instances.len());
        for instance in instances {
            let unchanged = store.claims_at(service, instance.address()).find(|(id, claim)| {
                claim.listed && claim.instance == instance && before.binary_search(id).is_ok()
            });
            after.push(unchanged.map(|(id, _)| id).unwrap_or_else(|| {
                let stamp = store.next_stamp(service, instance.address(), now);
                store.insert(service, instance, stamp, Holder::Session)
            }));
        }
        after.sort_unstable();
        for id in before.into_iter().filter(|id| after.binary_search(id).is_err()) {
            store.remove(id, now.moment);
        }
        if !after.is_empty() {
            services.insert(service, after);
        }
    }

    pub(super) fn disconnect(&mut self, store: &mut Store, session: SessionId, now: Now) {
        for id in
            self.sessions.remove(&session).into_iter().flat_map(HashMap::into_values).flatten()
        {
            store.remove(id, now.moment);
        }
    }
}
