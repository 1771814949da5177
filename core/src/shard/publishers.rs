//! Claims that last as long as a session.

mod closed_sessions;
mod suspects;

use std::collections::{BTreeSet, VecDeque};

use closed_sessions::ClosedSessions;
use hashbrown::HashMap;
use rollcall_model::{Address, Instance, ServiceKey, SessionId};
use smallvec::SmallVec;
use suspects::{Suspect, Suspects};

use super::retractions::retract_always;
use super::{ClaimContext, CloseReason};
use crate::history::{Author, Reason};
use crate::replication::PRESENT_FOR;
use crate::shrink::Shrink;
use crate::store::{Claim, ClaimId, ClaimKind, Hold, Record, ServiceId, Store};
use crate::time::Moment;

/// Only the latest claim can be listed, and the next ones if it ends. So when hundreds of clients
/// share an address, a new one does not have them all probed.
const SUSPECTS_PER_ADDRESS_MAX: usize = 3;

/// In ascending order.
type Claims = SmallVec<[ClaimId; 2]>;
/// One session's claims.
type Held = BTreeSet<(ServiceId, ClaimId)>;

/// What each session publishes in each service.
#[derive(Debug, Default)]
pub(super) struct Publishers {
    sessions: HashMap<SessionId, Held>,
    /// Sessions that a claim on another node has overtaken, and that are yet to be probed.
    overtaken: BTreeSet<SessionId>,
    /// When to look again at each, and the stamp of the request.
    withdrawals: VecDeque<(Moment, ServiceKey, Address, u64)>,
    pub(super) closed_sessions: ClosedSessions,
    suspects: Suspects,
}

impl Publishers {
    /// Replaces what `session` publishes in `service` by `instances`, which are in order of
    /// address. Returns how many instances that was.
    pub(super) fn publish(
        &mut self,
        context: &mut ClaimContext,
        session: SessionId,
        service: &ServiceKey,
        instances: &[Instance],
    ) -> usize {
        let now = context.now;
        // A request shows that the client is there, and must find all that the session holds.
        self.restore_suspended(context, session);
        let service = match context.store.find(service) {
            Some(service) => service,
            None if instances.is_empty() => return 0,
            None => context.store.find_or_create(service),
        };
        let held = self.sessions.entry(session).or_default();
        let before = take_claims(held, service);

        let mut after = Claims::with_capacity(instances.len());
        for instance in instances {
            self.closed_sessions.park_at(context, service, instance.address());
            let store = &*context.store;
            for rival in rival_sessions(store, service, instance.address(), session) {
                let key = store.key(service).clone();
                self.suspects.add(rival, key, instance.address().clone(), now.moment);
            }
            let unchanged = store.claims_at(service, instance.address()).find(|(id, claim)| {
                claim.listed
                    && claim.record.instance == *instance
                    && before.binary_search(id).is_ok()
            });
            let id = unchanged.map(|(id, _)| id).unwrap_or_else(|| {
                let stamp = context.store.next_stamp(service, instance.address(), now);
                let record = Record::new(ClaimKind::Session, stamp, instance.clone());
                context.write(service, record, Hold::Session(session))
            });
            after.push(id);
        }
        after.sort_unstable();
        for &id in before.iter().filter(|id| after.binary_search(id).is_err()) {
            let address = context.store.claim(id).record.instance.address();
            if instances.binary_search_by(|kept| kept.address().cmp(address)).is_ok() {
                context.erase(id);
            } else {
                self.closed_sessions.release(context, id);
            }
        }
        held.extend(after.into_iter().map(|id| (service, id)));
        before.len()
    }

    /// The next session to ask whether its client is still there.
    pub(super) fn poll_suspect(&mut self) -> Option<SessionId> {
        self.overtaken.pop_first().or_else(|| self.suspects.unpinged.pop_first())
    }

    pub(super) fn shrink(&mut self) {
        self.sessions.shrink_if_sparse();
        self.withdrawals.shrink_if_sparse();
        self.closed_sessions.shrink();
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
        context: &ClaimContext,
        session: SessionId,
        close_reason: CloseReason,
        author: Option<&Author>,
    ) {
        self.suspects.clear(session);
        if let Some(ended) = self.sessions.remove_entry(&session) {
            self.closed_sessions.add(context, ended, close_reason, author);
        }
    }

    /// Notes that the session's client has answered, and so did not make the later claims.
    pub(super) fn confirm_alive(&mut self, context: &mut ClaimContext, session: SessionId) {
        self.restore_suspended(context, session);
        let Some(held) = self.sessions.get_mut(&session) else { return };
        let confirm_alive = |(service, id)| {
            let store = &*context.store;
            let record = &store.claim(id).record;
            if record.as_of >= latest_session(store, service, record.instance.address(), false) {
                return (service, id);
            }
            let as_of = store.next_stamp(service, record.instance.address(), context.now);
            let record = Record { as_of, ..record.clone() };
            let confirmed = context.write(service, record, Hold::Session(session));
            context.erase(id);
            (service, confirmed)
        };
        *held = std::mem::take(held).into_iter().map(confirm_alive).collect();
    }

    /// Sets aside one claim whose session has not answered its probe. Returns whether a probe was due.
    pub(super) fn suspend_next(&mut self, context: &mut ClaimContext) -> bool {
        let Some((suspect, is_silent)) = self.suspects.pop_due(context.now.moment) else {
            return false;
        };
        let Suspect { session, service: key, address, .. } = suspect;
        let is_suspect = |claim: &Claim| matches!(claim.hold, Hold::Session(one) if one == session);
        if is_silent
            && let Some(service) = context.store.find(&key)
            && let Some(held) = self.sessions.get_mut(&session)
        {
            let found = context.store.claims_at(service, &address).find(|(_, one)| is_suspect(one));
            if let Some((id, record)) = found.map(|(id, claim)| (id, claim.record.clone())) {
                held.remove(&(service, id));
                self.suspects.set_aside(session, key, record);
                context.because(Reason::Disconnect).erase(id);
            }
        }
        true
    }

    fn restore_suspended(&mut self, context: &mut ClaimContext, session: SessionId) {
        for (key, record) in self.suspects.clear(session) {
            let service = context.store.find_or_create(&key);
            let as_of = context.store.next_stamp(service, record.instance.address(), context.now);
            let record = Record { as_of, ..record };
            let id = context.write(service, record, Hold::Session(session));
            self.sessions.entry(session).or_default().insert((service, id));
        }
    }

    /// Reacts to later claims on `address`, which this origin's clients may have made after moving.
    pub(super) fn review(
        &mut self,
        context: &mut ClaimContext,
        service: ServiceId,
        address: &Address,
    ) {
        let store = &*context.store;
        let [elsewhere, anywhere] =
            [false, true].map(|own_too| latest_session(store, service, address, own_too));
        let own =
            store.claims_at(service, address).filter(|(_, claim)| claim.origin == store.origin);
        let (mut sessions, mut taken_over) = (SmallVec::<[_; 2]>::new(), Claims::new());
        for (id, Claim { record, hold, .. }) in own {
            match (record.kind, hold) {
                (ClaimKind::Parked, _) if record.as_of < anywhere => taken_over.push(id),
                (_, Hold::Session(session)) => {
                    sessions.push((record.stamp, record.as_of, *session))
                }
                _ => {}
            }
        }
        sessions.sort_unstable();
        let latest = sessions.iter().rev().take(SUSPECTS_PER_ADDRESS_MAX);
        self.overtaken
            .extend(latest.filter(|(_, as_of, _)| *as_of < elsewhere).map(|(.., session)| session));
        taken_over.sort_unstable();
        taken_over.into_iter().for_each(|id| context.erase(id));
    }

    /// Ends what the client of `session` left at `address` on an earlier connection.
    pub(super) fn withdraw_orphans(
        &mut self,
        context: &mut ClaimContext,
        session: SessionId,
        service: ServiceKey,
        address: Address,
    ) {
        let Some(id) = context.store.find(&service) else { return };
        self.closed_sessions.park_at(context, id, &address);
        for rival in rival_sessions(context.store, id, &address, session) {
            self.suspects.add(rival, service.clone(), address.clone(), context.now.moment);
        }
        let before = context.store.next_stamp(id, &address, context.now);
        if retract_orphans(context, id, &address, before) {
            self.withdrawals.push_back((
                context.now.moment + PRESENT_FOR,
                service,
                address,
                before,
            ));
        }
    }

    /// Looks again at one disowned address. Returns whether one was due.
    pub(super) fn recheck_next_withdrawal(&mut self, context: &mut ClaimContext) -> bool {
        let due = self.withdrawals.pop_front_if(|(due, ..)| *due <= context.now.moment);
        let Some((_, service, address, before)) = due else { return false };
        if let Some(id) = context.store.find(&service) {
            retract_orphans(&mut context.because(Reason::Request), id, &address, before);
        }
        true
    }
}

fn take_claims(held: &mut Held, service: ServiceId) -> Claims {
    let all = (service, ClaimId::MIN)..=(service, ClaimId::MAX);
    held.extract_if(all, |_| true).map(|(_, id)| id).collect()
}

/// The latest other sessions of this node that hold `address`, unless `session` holds it already.
fn rival_sessions(
    store: &Store,
    service: ServiceId,
    address: &Address,
    session: SessionId,
) -> impl Iterator<Item = SessionId> + use<> {
    let mut rivals = SmallVec::<[_; 2]>::new();
    for (_, claim) in store.claims_at(service, address) {
        match claim.hold {
            Hold::Session(holder) if holder == session => {
                rivals.clear();
                break;
            }
            Hold::Session(holder) => rivals.push((claim.record.stamp, holder)),
            Hold::Peer | Hold::Timer { .. } => {}
        }
    }
    rivals.sort_unstable();
    rivals.into_iter().rev().take(SUSPECTS_PER_ADDRESS_MAX).map(|(_, holder)| holder)
}

/// Covers the claims from `before` that no connection holds any more. Returns whether there are
/// others, whose node seems to be running but may have just died.
fn retract_orphans(
    context: &mut ClaimContext,
    service: ServiceId,
    address: &Address,
    before: u64,
) -> bool {
    let (mut latest, mut are_others) = (None, false);
    for (_, claim) in
        context.store.claims_at(service, address).filter(|(_, claim)| claim.record.as_of < before)
    {
        match claim.record.kind {
            ClaimKind::Session if context.origins.is_present(claim.origin, context.now.moment) => {
                are_others |= claim.origin != context.store.origin;
            }
            ClaimKind::Session | ClaimKind::Parked => latest = latest.max(Some(claim.record.as_of)),
            _ => {}
        }
    }
    if let Some(latest) = latest {
        retract_always(context, service, address, ClaimKind::SessionEnded, latest + 1);
    }
    are_others
}

/// The stamp of the last connection to have claimed `address`, on other nodes or on any.
fn latest_session(store: &Store, service: ServiceId, address: &Address, own_too: bool) -> u64 {
    let claims = store.claims_at(service, address).map(|(_, claim)| claim);
    let sessions = claims
        .filter(|claim| !matches!(claim.record.kind, ClaimKind::Lease | ClaimKind::LeaseEnded));
    sessions
        .filter(|claim| own_too || claim.origin != store.origin)
        .map(|claim| claim.record.stamp)
        .max()
        .unwrap_or(0)
}
