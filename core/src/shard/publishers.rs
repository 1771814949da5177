//! Claims that last as long as a session.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::Instances;
use super::store::{ClaimId, Holder, ServiceId, Store};
use crate::model::{ServiceKey, SessionId};
use crate::time::Now;

type Held = (SessionId, ServiceId, ClaimId);

/// What each session publishes in each service.
#[derive(Debug, Default)]
pub(super) struct Publishers {
    held: BTreeSet<Held>,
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
        let before: SmallVec<[Held; 1]> =
            self.held.extract_if(span(session, service..=service), |_| true).collect();

        // Of instances with one address, the last in the batch counts.
        instances.reverse();
        instances.sort_by(|a, b| a.address().cmp(b.address()));
        instances.dedup_by(|a, b| a.address() == b.address());
        for instance in instances {
            let unchanged = store.claims_at(service, instance.address()).find(|(id, claim)| {
                claim.listed
                    && claim.instance == instance
                    && before.binary_search(&(session, service, *id)).is_ok()
            });
            let id = unchanged.map(|(id, _)| id).unwrap_or_else(|| {
                let stamp = store.next_stamp(service, instance.address(), now);
                store.insert(service, instance, stamp, Holder::Session)
            });
            self.held.insert((session, service, id));
        }
        for held @ (_, _, id) in before {
            if !self.held.contains(&held) {
                store.remove(id, now.moment);
            }
        }
    }

    pub(super) fn disconnect(&mut self, store: &mut Store, session: SessionId, now: Now) {
        let everywhere = span(session, ServiceId::MIN..=ServiceId::MAX);
        for (_, _, id) in self.held.extract_if(everywhere, |_| true) {
            store.remove(id, now.moment);
        }
    }
}

fn span(session: SessionId, services: RangeInclusive<ServiceId>) -> RangeInclusive<Held> {
    (session, *services.start(), ClaimId::MIN)..=(session, *services.end(), ClaimId::MAX)
}
