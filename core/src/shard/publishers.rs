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

/// The most sessions that are pinged when a new claim appears on their address. Only the latest
/// claim is listed, and the next ones only if it ends, so there is no need to ping hundreds of
/// clients that share an address.
const SUSPECTS_PER_ADDRESS_MAX: usize = 3;

/// Ids of claims, in ascending order.
type Claims = SmallVec<[ClaimId; 2]>;
/// One session's claims, sorted so that those in one service are adjacent.
type Held = BTreeSet<(ServiceId, ClaimId)>;

/// What each session publishes in each service.
#[derive(Debug, Default)]
pub(super) struct Publishers {
    sessions: HashMap<SessionId, Held>,
    /// The sessions that a claim on another node has overtaken, and that are yet to be pinged.
    overtaken: BTreeSet<SessionId>,
    /// The withdrawals to repeat, oldest first. See [`Self::withdraw_orphans`].
    withdrawals: VecDeque<Withdrawal>,
    pub(super) closed_sessions: ClosedSessions,
    suspects: Suspects,
}

/// A client's request to end what it left at an address on an earlier connection.
#[derive(Debug)]
struct Withdrawal {
    repeat_at: Moment,
    service: ServiceKey,
    address: Address,
    /// The stamp of the request. Claims from then on are not affected.
    before: u64,
}

impl Publishers {
    /// Replaces what `session` publishes in `service` by `instances`, which are in order of
    /// address. Returns how many instances the session had there before.
    pub(super) fn publish(
        &mut self,
        context: &mut ClaimContext,
        session: SessionId,
        service: &ServiceKey,
        instances: &[Instance],
    ) -> usize {
        let now = context.now;
        // A request shows that the client is alive, so any claims that were set aside come back
        // first.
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
            // An instance that was only replaced needs no retraction.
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

    /// Queues the session's claims to be ended, or to be parked if its client may be on its way to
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

    /// Notes that the session's client has answered a ping, so the later claims on its addresses
    /// are some other client's. Each overtaken claim is written again with a later `as_of`, so that
    /// the other client's retraction does not cover it.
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

    /// Handles one ping whose time is up. If its session has not answered, the session's claim on
    /// the contested address is set aside. Returns whether a ping was due.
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

    /// Brings back the claims that were set aside while `session` did not answer.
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
    /// A parked claim ends, because its client has arrived. A session that another node's claim has
    /// overtaken is pinged.
    pub(super) fn review(
        &mut self,
        context: &mut ClaimContext,
        service: ServiceId,
        address: &Address,
    ) {
        let store = &*context.store;
        let elsewhere = latest_session(store, service, address, false);
        let anywhere = latest_session(store, service, address, true);
        let own =
            store.claims_at(service, address).filter(|(_, claim)| claim.origin == store.origin);
        let mut sessions = SmallVec::<[_; 2]>::new();
        let mut taken_over = Claims::new();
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
    ///
    /// A claim on a node that seems to be running is spared, because it may be another client's.
    /// That node may have just died, though, so the withdrawal is repeated once that would show.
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
            let repeat_at = context.now.moment + PRESENT_FOR;
            self.withdrawals.push_back(Withdrawal { repeat_at, service, address, before });
        }
    }

    /// Repeats one withdrawal. Returns whether one was due.
    pub(super) fn recheck_next_withdrawal(&mut self, context: &mut ClaimContext) -> bool {
        let due = self.withdrawals.pop_front_if(|next| next.repeat_at <= context.now.moment);
        let Some(Withdrawal { service, address, before, .. }) = due else { return false };
        if let Some(id) = context.store.find(&service) {
            retract_orphans(&mut context.because(Reason::Request), id, &address, before);
        }
        true
    }
}

/// Removes from `held` all claims in `service`, and returns them.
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

/// Covers the claims from before the stamp `before` that no connection holds any more. Returns
/// whether other nodes have such older claims too, and seem to be running but may have just died.
fn retract_orphans(
    context: &mut ClaimContext,
    service: ServiceId,
    address: &Address,
    before: u64,
) -> bool {
    let mut latest = None;
    let mut are_others = false;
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

/// The highest stamp that a session has left on `address`, in a claim or a retraction. This
/// origin's sessions count only with `own_too`. Returns 0 if there is none.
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
