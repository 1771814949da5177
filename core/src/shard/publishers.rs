//! Claims that last as long as a session.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::retractions::retract;
use super::{Instances, Parting, Scene};
use crate::model::{Address, ServiceKey, SessionId};
use crate::replication::GRACE;
use crate::store::{Claim, ClaimId, Hold, Kind, Record, ServiceId, Store};
use crate::time::Now;

/// In ascending order.
type Claims = SmallVec<[ClaimId; 2]>;

/// What each session publishes in each service.
#[derive(Debug, Default)]
pub(super) struct Publishers {
    sessions: HashMap<SessionId, HashMap<ServiceId, Claims>>,
    /// Sessions to ask whether their client is still there.
    pub(super) doubted: BTreeSet<SessionId>,
}

impl Publishers {
    /// Replaces what `session` publishes in `service`. Returns whether it had published anything.
    pub(super) fn publish(
        &mut self,
        scene: &mut Scene,
        session: SessionId,
        service: &ServiceKey,
        mut instances: Instances,
    ) -> bool {
        let (store, now) = (&mut *scene.store, scene.now);
        let service = match store.find(service) {
            Some(service) => service,
            None if instances.is_empty() => return false,
            None => store.find_or_create(service),
        };
        let services = self.sessions.entry(session).or_default();
        let before = services.remove(&service).unwrap_or_default();

        // Of instances with one address, the last in the batch counts.
        instances.reverse();
        instances.sort_by(|a, b| a.address().cmp(b.address()));
        instances.dedup_by(|a, b| a.address() == b.address());
        let mut after = Claims::with_capacity(instances.len());
        for instance in &instances {
            let unchanged = store.claims_at(service, instance.address()).find(|(id, claim)| {
                claim.listed
                    && claim.record.instance == *instance
                    && before.binary_search(id).is_ok()
            });
            after.push(unchanged.map(|(id, _)| id).unwrap_or_else(|| {
                let stamp = store.next_stamp(service, instance.address(), now);
                let record = Record::new(Kind::Session, stamp, instance.clone());
                store.write(service, record, Hold::Session(session), now.moment)
            }));
        }
        after.sort_unstable();
        for &id in before.iter().filter(|id| after.binary_search(id).is_err()) {
            let address = scene.store.claim(id).record.instance.address();
            if instances.binary_search_by(|kept| kept.address().cmp(address)).is_ok() {
                scene.store.erase(id, now.moment);
            } else {
                release(scene, id);
            }
        }
        if !after.is_empty() {
            services.insert(service, after);
        }
        !before.is_empty()
    }

    /// Ends the session's claims, or parks them if its client may be on its way to another node.
    pub(super) fn disconnect(&mut self, scene: &mut Scene, session: SessionId, parting: Parting) {
        let mut held: Vec<_> = self
            .sessions
            .remove(&session)
            .into_iter()
            .flat_map(HashMap::into_values)
            .flatten()
            .collect();
        held.sort_unstable();
        let now = scene.now.moment;
        let parked_until = match parting {
            // A client that gave up on a paused node has closed its connection too.
            _ if scene.origins.was_just_paused(now) => Some(now + GRACE),
            Parting::Moving => Some(now + GRACE),
            Parting::Silent => Some(now),
            Parting::Closed => None,
        };
        for id in held {
            if let Some(due) = parked_until {
                let Claim { service, ref record, .. } = *scene.store.claim(id);
                let parked = Record::new(Kind::Parked, record.stamp, record.instance.clone());
                scene.store.write(service, parked, Hold::Timer { heard_at: now, due }, now);
                scene.store.erase(id, now);
            } else {
                release(scene, id);
            }
        }
    }

    /// Notes that the session's client has answered, and so did not make the later claims.
    pub(super) fn vouch(&mut self, store: &mut Store, session: SessionId, now: Now) {
        let Some(services) = self.sessions.get_mut(&session) else { return };
        let mut held: Vec<_> = services.iter_mut().collect();
        held.sort_unstable();
        for (&service, claims) in held {
            for id in claims.iter_mut() {
                let claim = store.claim(*id);
                if is_overtaken(store, claim) {
                    let as_of = store.next_stamp(service, claim.record.instance.address(), now);
                    let record = Record { as_of, ..claim.record.clone() };
                    let vouched = store.write(service, record, Hold::Session(session), now.moment);
                    store.erase(std::mem::replace(id, vouched), now.moment);
                }
            }
            claims.sort_unstable();
        }
    }

    /// Reacts to a rival of one of this origin's session or parked claims.
    pub(super) fn review(&mut self, store: &mut Store, id: ClaimId, now: Now) {
        let claim = store.claim(id);
        match claim.hold {
            _ if !is_overtaken(store, claim) => {}
            Hold::Session(session) => drop(self.doubted.insert(session)),
            _ => store.erase(id, now.moment),
        }
    }
}

/// Ends what a client left at `address` on a node that it is no longer connected to.
pub(super) fn disown(scene: &mut Scene, service: &ServiceKey, address: &Address) {
    let Some(service) = scene.store.find(service) else { return };
    let is_orphan = |claim: &&Claim| match claim.record.kind {
        Kind::Parked => true,
        Kind::Session => !scene.origins.is_present(claim.origin, scene.now.moment),
        _ => false,
    };
    let orphans = scene.store.claims_at(service, address).map(|(_, claim)| claim).filter(is_orphan);
    if let Some(latest) = orphans.map(|claim| claim.record.as_of).max() {
        let ended = (Kind::SessionEnded, latest.saturating_add(1));
        retract(scene.store, service, address, ended, true, scene.now);
    }
}

/// Ends a claim. The retraction has the claim's own stamp, so a later registration stands.
fn release(scene: &mut Scene, id: ClaimId) {
    let Claim { service, ref record, .. } = *scene.store.claim(id);
    let (address, ended) = (record.instance.address().clone(), (Kind::SessionEnded, record.stamp));
    retract(scene.store, service, &address, ended, scene.origins.has_peers(), scene.now);
    scene.store.erase(id, scene.now.moment);
}

/// Whether the claim's client may have moved on, and made a later claim from somewhere else.
fn is_overtaken(store: &Store, claim: &Claim) -> bool {
    store.claims_at(claim.service, claim.record.instance.address()).any(|(_, other)| {
        matches!(other.record.kind, Kind::Session | Kind::Parked | Kind::SessionEnded)
            && other.record.stamp > claim.record.as_of
            && (other.origin != claim.origin || claim.record.kind == Kind::Parked)
    })
}
