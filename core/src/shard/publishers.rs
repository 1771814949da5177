//! Claims that last as long as a session.

mod leavers;

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::retractions::retract;
use super::{Parting, Scene};
use crate::history::{Author, Reason};
use crate::model::{Address, Instance, ServiceKey, SessionId};
use crate::replication::PRESENT_FOR;
use crate::store::{Claim, ClaimId, Hold, Kind, Record, ServiceId, Store};
use crate::time::{Moment, Now};
use leavers::Leavers;

/// Only the latest claim can be listed, and the next ones if it ends. So when hundreds of clients
/// share an address, a new one does not have them all probed.
const DOUBTED_PER_ADDRESS_MAX: usize = 3;

/// In ascending order.
type Claims = SmallVec<[ClaimId; 2]>;
/// One session's claims.
type Held = BTreeSet<(ServiceId, ClaimId)>;

/// What each session publishes in each service.
#[derive(Debug, Default)]
pub(super) struct Publishers {
    sessions: HashMap<SessionId, Held>,
    /// Sessions to ask whether their client is still there.
    pub(super) doubted: BTreeSet<SessionId>,
    /// When to look again at each, and the stamp of the request.
    disowned: VecDeque<(Moment, ServiceKey, Address, u64)>,
    pub(super) leavers: Leavers,
}

impl Publishers {
    /// Replaces what `session` publishes in `service` by `instances`, which are in order of
    /// address. Returns how many instances that was.
    pub(super) fn publish(
        &mut self,
        scene: &mut Scene,
        session: SessionId,
        service: &ServiceKey,
        instances: &[Instance],
    ) -> usize {
        let now = scene.now;
        let service = match scene.store.find(service) {
            Some(service) => service,
            None if instances.is_empty() => return 0,
            None => scene.store.find_or_create(service),
        };
        let held = self.sessions.entry(session).or_default();
        let before = take_claims(held, service);

        let mut after = Claims::with_capacity(instances.len());
        for instance in instances {
            self.leavers.park_at(scene, service, instance.address());
            let store = &mut *scene.store;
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
                self.leavers.release(scene, id);
            }
        }
        held.extend(after.into_iter().map(|id| (service, id)));
        before.len()
    }

    pub(super) fn published_by(
        &self,
        store: &Store,
        session: SessionId,
    ) -> Vec<(ServiceKey, Instance)> {
        let claims =
            self.sessions.get(&session).into_iter().flatten().map(|&(_, id)| store.claim(id));
        claims
            .map(|claim| (store.key(claim.service).clone(), claim.record.instance.clone()))
            .collect()
    }

    /// Makes the session a leaver. Its claims end, or are parked if its client may be on its way to
    /// another node.
    pub(super) fn disconnect(
        &mut self,
        scene: &Scene,
        session: SessionId,
        parting: Parting,
        author: Option<&Author>,
    ) {
        if let Some(ended) = self.sessions.remove_entry(&session) {
            self.leavers.add(scene, ended, parting, author);
        }
    }

    /// Notes that the session's client has answered, and so did not make the later claims.
    pub(super) fn vouch(&mut self, store: &mut Store, session: SessionId, now: Now) {
        let Some(held) = self.sessions.get_mut(&session) else { return };
        let vouch = |(service, id)| {
            let record = &store.claim(id).record;
            if record.as_of >= latest_session(store, service, record.instance.address(), false) {
                return (service, id);
            }
            let as_of = store.next_stamp(service, record.instance.address(), now);
            let record = Record { as_of, ..record.clone() };
            let vouched = store.write(service, record, Hold::Session(session), now.moment);
            store.erase(id, now.moment);
            (service, vouched)
        };
        *held = std::mem::take(held).into_iter().map(vouch).collect();
    }

    /// Reacts to later claims on `address`, which this origin's clients may have made after moving.
    pub(super) fn review(
        &mut self,
        store: &mut Store,
        service: ServiceId,
        address: &Address,
        now: Now,
    ) {
        let [elsewhere, anywhere] =
            [false, true].map(|own_too| latest_session(store, service, address, own_too));
        let own =
            store.claims_at(service, address).filter(|(_, claim)| claim.origin == store.origin);
        let (mut sessions, mut taken_over) = (SmallVec::<[_; 2]>::new(), Claims::new());
        for (id, Claim { record, hold, .. }) in own {
            match (record.kind, hold) {
                (Kind::Parked, _) if record.as_of < anywhere => taken_over.push(id),
                (_, Hold::Session(session)) => {
                    sessions.push((record.stamp, record.as_of, *session))
                }
                _ => {}
            }
        }
        sessions.sort_unstable();
        let latest = sessions.iter().rev().take(DOUBTED_PER_ADDRESS_MAX);
        self.doubted
            .extend(latest.filter(|(_, as_of, _)| *as_of < elsewhere).map(|(.., session)| session));
        taken_over.sort_unstable();
        taken_over.into_iter().for_each(|id| store.erase(id, now.moment));
    }

    /// Ends what a client left at `address` on a node that it is no longer connected to.
    pub(super) fn disown(&mut self, scene: &mut Scene, service: ServiceKey, address: Address) {
        let Some(id) = scene.store.find(&service) else { return };
        self.leavers.park_at(scene, id, &address);
        let before = scene.store.next_stamp(id, &address, scene.now);
        if retract_orphans(scene, id, &address, before) {
            self.disowned.push_back((scene.now.moment + PRESENT_FOR, service, address, before));
        }
    }

    /// Looks again at one disowned address. Returns whether one was due.
    pub(super) fn disown_next(&mut self, scene: &mut Scene) -> bool {
        let due = self.disowned.pop_front_if(|(due, ..)| *due <= scene.now.moment);
        let Some((_, service, address, before)) = due else { return false };
        if let Some(id) = scene.store.find(&service) {
            scene.store.reason = Some(Reason::Request);
            retract_orphans(scene, id, &address, before);
        }
        true
    }
}

fn take_claims(held: &mut Held, service: ServiceId) -> Claims {
    let all = (service, ClaimId::MIN)..=(service, ClaimId::MAX);
    held.extract_if(all, |_| true).map(|(_, id)| id).collect()
}

/// Covers the claims from `before` that no connection holds any more. Returns whether there are
/// others, whose node seems to be running but may have just died.
fn retract_orphans(scene: &mut Scene, service: ServiceId, address: &Address, before: u64) -> bool {
    let (mut latest, mut are_others) = (None, false);
    for (_, claim) in
        scene.store.claims_at(service, address).filter(|(_, claim)| claim.record.as_of < before)
    {
        match claim.record.kind {
            Kind::Session if scene.origins.is_present(claim.origin, scene.now.moment) => {
                are_others |= claim.origin != scene.store.origin;
            }
            Kind::Session | Kind::Parked => latest = latest.max(Some(claim.record.as_of)),
            _ => {}
        }
    }
    if let Some(latest) = latest {
        retract(scene.store, service, address, (Kind::SessionEnded, latest + 1), true, scene.now);
    }
    are_others
}

/// The stamp of the last connection to have claimed `address`, on other nodes or on any.
fn latest_session(store: &Store, service: ServiceId, address: &Address, own_too: bool) -> u64 {
    let claims = store.claims_at(service, address).map(|(_, claim)| claim);
    let sessions =
        claims.filter(|claim| !matches!(claim.record.kind, Kind::Lease | Kind::LeaseEnded));
    sessions
        .filter(|claim| own_too || claim.origin != store.origin)
        .map(|claim| claim.record.stamp)
        .max()
        .unwrap_or(0)
}
