//! Claims that last as long as beats arrive.
//!
//! The node that took a registration times it. Another node that gets a beat passes it on, or
//! makes a copy of the lease and times that, if the first node is out of reach.
//!
//! A beat only notes its time. Each lease has one timer, which looks at that time when it fires
//! and is set again if the lease turns out to be alive.

use std::time::Duration;

use rollcall_model::{Address, BeatTiming, Instance, ServiceKey};

use super::ClaimContext;
use super::retractions::retract;
use crate::replication::{Beats, Relayed};
use crate::store::{Claim, ClaimId, ClaimKind, Hold, Record, ServiceId, Store};
use crate::time::{Moment, micros};

/// How soon a lease is looked at again while another node may yet report a beat for it.
const RECHECK_AFTER: Duration = Duration::from_secs(1);

pub(super) fn register(context: &mut ClaimContext, service: &ServiceKey, instance: Instance) {
    let service = context.store.find_or_create(service);
    let stamp = context.store.next_stamp(service, instance.address(), context.now);
    grant(context, service, Record::new(ClaimKind::Lease, stamp, instance), context.now.moment);
}

pub(super) fn deregister(context: &mut ClaimContext, service: &ServiceKey, address: &Address) {
    let service = match context.store.find(service) {
        Some(service) => service,
        // The registration may have gone to a peer, and not have arrived here yet.
        None if context.origins.has_peers() => context.store.find_or_create(service),
        None => return,
    };
    let stamp = context.store.next_stamp(service, address, context.now);
    retract(context, service, address, ClaimKind::LeaseEnded, stamp);
    if let Some(id) = own_lease(context.store, service, address) {
        context.erase(id);
    }
}

/// Returns the lease's timing, or `None` if there is no such lease. Without `relay`,
/// the beat is not passed on.
pub(super) fn beat(
    context: &mut ClaimContext,
    service: &ServiceKey,
    address: &Address,
    relay: Option<&mut Beats>,
) -> Option<BeatTiming> {
    let (store, now) = (&*context.store, context.now.moment);
    let id = store.find(service)?;
    let (_, lease) = store.best_at(id, address, is_lease)?;
    let timing = store.beat_timing(id, &lease.record.instance);
    let own = own_lease(store, id, address)
        .filter(|&own| store.claim(own).record.stamp == lease.record.stamp);
    let can_relay =
        lease.record.instance.is_healthy() && context.origins.is_linked(lease.origin, now);
    match (own, relay) {
        (Some(own), _) => renew(context, own),
        (None, Some(relay)) if can_relay => {
            let beat =
                Relayed { service: service.clone(), address: address.clone(), heard_at: now };
            relay.relay(lease.origin, store.slot(id), lease.seq, beat);
        }
        (None, _) => grant(context, id, with_health(lease, true), now),
    }
    Some(timing)
}

/// Counts a beat for one of this origin's leases.
pub(super) fn renew(context: &mut ClaimContext, id: ClaimId) {
    let (lease, now) = (context.store.claim(id), context.now.moment);
    match lease.hold {
        Hold::Timer { due, .. } if lease.record.instance.is_healthy() => {
            context.store.set_hold(id, Hold::Timer { heard_at: now, due });
        }
        _ => grant(context, lease.service, with_health(lease, true), now),
    }
}

/// Looks at a lease whose timer is due. Every beat up to `horizon` is known, on whichever node.
pub(super) fn check(
    context: &mut ClaimContext,
    id: ClaimId,
    horizon: Moment,
    checking_since: Moment,
) {
    let lease = context.store.claim(id);
    let Hold::Timer { heard_at, .. } = lease.hold else { return };
    let expires_after =
        context.store.beat_timing(lease.service, &lease.record.instance).expires_after;
    let allowed = silence_allowed(context.store, lease.service, &lease.record.instance);
    let heard_at =
        heard_at.max(context.origins.trust.listening_since(expires_after)).max(checking_since);
    let (instance, silence) = (&lease.record.instance, horizon.since(heard_at));
    // A peer that still times an earlier registration has counted beats towards that one.
    let is_beaten_elsewhere =
        context.store.claims_at(lease.service, instance.address()).any(|(_, other)| {
            is_lease(other)
                && other.record.stamp < lease.record.stamp
                && context.origins.is_present(other.origin, context.now.moment)
        });
    if silence < allowed || is_beaten_elsewhere {
        let due = (heard_at + allowed).max(if is_beaten_elsewhere {
            horizon + RECHECK_AFTER
        } else {
            horizon
        });
        context.store.set_hold(id, Hold::Timer { heard_at, due });
    } else if silence < expires_after {
        grant(context, lease.service, with_health(lease, false), heard_at);
    } else {
        // This spares copies of the lease, and covers earlier registrations that it had replaced.
        let address = instance.address().clone();
        retract(context, lease.service, &address, ClaimKind::LeaseEnded, lease.record.stamp);
        context.erase(id);
    }
}

/// Has the lease on `address` looked at soon, because its timeouts may change.
pub(super) fn retime(context: &mut ClaimContext, service: &ServiceKey, address: &Address) {
    let store = &mut *context.store;
    if let Some(id) = store.find(service).and_then(|service| own_lease(store, service, address))
        && let Hold::Timer { heard_at, .. } = store.claim(id).hold
    {
        store.set_hold(id, Hold::Timer { heard_at, due: context.now.moment });
    }
}

/// Reacts to a later write than this origin's lease on `address`.
pub(super) fn review(context: &mut ClaimContext, service: ServiceId, address: &Address) {
    let Some(id) = own_lease(context.store, service, address) else { return };
    let own = context.store.claim(id);
    let Hold::Timer { heard_at, .. } = own.hold else { return };
    let heard_us = context.now.epoch_us.saturating_sub(micros(context.now.moment.since(heard_at)));
    match context.store.best_at(service, address, is_lease) {
        Some((_, best)) if best.record.stamp == own.record.stamp => {}
        // A beat that came here after the later registration counts for that one.
        Some((_, best)) if heard_us > best.record.stamp => {
            grant(context, service, with_health(best, true), heard_at);
        }
        _ => context.erase(id),
    }
}

/// Takes over a lease whose origin was last heard at `heard_at`, if it still has time to run.
pub(super) fn inherit(context: &mut ClaimContext, id: ClaimId, heard_at: Moment) {
    let store = &*context.store;
    let Claim { service, ref record, .. } = *store.claim(id);
    let address = record.instance.address();
    if context.now.moment.since(heard_at)
        < store.beat_timing(service, &record.instance).expires_after
        && store.best_at(service, address, is_lease).is_some_and(|(best, _)| best == id)
        && own_lease(store, service, address).is_none()
    {
        grant(context, service, record.clone(), heard_at);
    }
}

/// Makes `record` this origin's one lease on its address.
fn grant(context: &mut ClaimContext, service: ServiceId, record: Record, heard_at: Moment) {
    let replaced = own_lease(context.store, service, record.instance.address());
    let instance = record.instance.clone();
    // The times are those of what is listed once it has been written.
    let id = context.write(service, record, Hold::Peer);
    let due = heard_at + silence_allowed(context.store, service, &instance);
    context.store.set_hold(id, Hold::Timer { heard_at, due });
    if let Some(replaced) = replaced {
        context.erase(replaced);
    }
}

fn is_lease(claim: &Claim) -> bool {
    claim.record.kind == ClaimKind::Lease
}

fn own_lease(store: &Store, service: ServiceId, address: &Address) -> Option<ClaimId> {
    let mut claims = store.claims_at(service, address);
    claims.find(|(_, claim)| is_lease(claim) && claim.origin == store.origin).map(|(id, _)| id)
}

/// The same registration, so with the same stamp.
fn with_health(lease: &Claim, healthy: bool) -> Record {
    Record::new(ClaimKind::Lease, lease.record.stamp, lease.record.instance.with_health(healthy))
}

/// How long `instance` may be silent before its state changes.
fn silence_allowed(store: &Store, service: ServiceId, instance: &Instance) -> Duration {
    let timing = store.beat_timing(service, instance);
    if instance.is_healthy() { timing.silence_max() } else { timing.expires_after }
}
