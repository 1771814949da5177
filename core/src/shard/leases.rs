//! Claims that last as long as beats arrive.
//!
//! The node that took a registration times its lease. Another node that gets a beat relays it to
//! that node. If that node is out of reach, it makes a copy of the lease and times the copy itself.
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

/// Handles a client's beat. Returns the lease's timing, or `None` if there is no such lease.
/// Without `relay`, a beat for another origin's lease is not passed on, and this origin copies the
/// lease instead.
pub(super) fn beat(
    context: &mut ClaimContext,
    service: &ServiceKey,
    address: &Address,
    relay: Option<&mut Beats>,
) -> Option<BeatTiming> {
    let store = &*context.store;
    let now = context.now.moment;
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
    let lease = context.store.claim(id);
    let now = context.now.moment;
    match lease.hold {
        Hold::Timer { due, .. } if lease.record.instance.is_healthy() => {
            context.store.set_hold(id, Hold::Timer { heard_at: now, due });
        }
        _ => grant(context, lease.service, with_health(lease, true), now),
    }
}

/// Looks at a lease whose timer is due, and sets the timer again, marks the instance unhealthy or
/// ends the lease. Every beat up to `horizon` is known here, whichever node it went to.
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
    let instance = &lease.record.instance;
    let silence = horizon.since(heard_at);
    // A running peer that still holds an earlier registration of the address has been counting the
    // client's beats towards that one, so the silence here proves nothing.
    let is_beaten_elsewhere =
        context.store.claims_at(lease.service, instance.address()).any(|(_, other)| {
            is_lease(other)
                && other.record.stamp < lease.record.stamp
                && context.origins.is_present(other.origin, context.now.moment)
        });
    if silence < allowed || is_beaten_elsewhere {
        let earliest = if is_beaten_elsewhere { horizon + RECHECK_AFTER } else { horizon };
        let due = (heard_at + allowed).max(earliest);
        context.store.set_hold(id, Hold::Timer { heard_at, due });
    } else if silence < expires_after {
        grant(context, lease.service, with_health(lease, false), heard_at);
    } else {
        // The retraction has the lease's own stamp. So it spares other nodes' copies of this lease,
        // which may still get beats, and covers the earlier registrations that the lease had
        // replaced.
        let address = instance.address().clone();
        retract(context, lease.service, &address, ClaimKind::LeaseEnded, lease.record.stamp);
        context.erase(id);
    }
}

/// Makes the timer of this origin's lease on `address` due now, because an overlay may be about to
/// change the lease's timeouts.
pub(super) fn retime(context: &mut ClaimContext, service: &ServiceKey, address: &Address) {
    let store = &mut *context.store;
    if let Some(id) = store.find(service).and_then(|service| own_lease(store, service, address))
        && let Hold::Timer { heard_at, .. } = store.claim(id).hold
    {
        store.set_hold(id, Hold::Timer { heard_at, due: context.now.moment });
    }
}

/// Checks whether a later registration or a retraction has overtaken this origin's lease on
/// `address`. If so, the lease ends, or becomes a copy of the later one.
pub(super) fn review(context: &mut ClaimContext, service: ServiceId, address: &Address) {
    let Some(id) = own_lease(context.store, service, address) else { return };
    let own = context.store.claim(id);
    let Hold::Timer { heard_at, .. } = own.hold else { return };
    let heard_us = context.now.epoch_us.saturating_sub(micros(context.now.moment.since(heard_at)));
    match context.store.best_at(service, address, is_lease) {
        Some((_, best)) if best.record.stamp == own.record.stamp => {}
        // A beat arrived here after the later registration was made, so it counts for that one.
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
    let expires_after = store.beat_timing(service, &record.instance).expires_after;
    if context.now.moment.since(heard_at) < expires_after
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
    // An overlay may change the timeouts, and it applies only once the claim is written. So the
    // timer is set in a second step.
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

/// The record of `lease` with another health. It is the same registration, so it keeps its stamp.
fn with_health(lease: &Claim, healthy: bool) -> Record {
    Record::new(ClaimKind::Lease, lease.record.stamp, lease.record.instance.with_health(healthy))
}

/// How long `instance` may be silent before its state changes.
fn silence_allowed(store: &Store, service: ServiceId, instance: &Instance) -> Duration {
    let timing = store.beat_timing(service, instance);
    if instance.is_healthy() { timing.silence_max() } else { timing.expires_after }
}
