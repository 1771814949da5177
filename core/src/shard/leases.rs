//! Claims that last as long as beats arrive.
//!
//! A beat only notes its time. Each lease has one timer, which looks at that time when it fires
//! and is set again if the lease turns out to be alive.

use std::time::Duration;

use super::store::{ClaimId, Holder, ServiceId, Store};
use crate::model::{Address, Instance, ServiceKey};
use crate::time::{Moment, Now, Timers};

#[derive(Debug, Default)]
pub(super) struct Leases {
    checks: Timers<ClaimId>,
    /// Silence before this moment does not count against a lease.
    listening_since: Moment,
}

impl Leases {
    pub(super) fn register(
        &mut self,
        store: &mut Store,
        service: &ServiceKey,
        instance: Instance,
        now: Now,
    ) {
        let service = store.find_or_create(service);
        let stamp = store.next_stamp(service, instance.address(), now);
        self.grant(store, service, instance, stamp, now.moment, now);
    }

    pub(super) fn deregister(
        &mut self,
        store: &mut Store,
        service: &ServiceKey,
        address: &Address,
        now: Now,
    ) {
        if let Some(id) = store.find(service).and_then(|service| find(store, service, address)) {
            self.end(store, id, now);
        }
    }

    /// Returns the interval at which to beat, or `None` if there is no such lease.
    pub(super) fn beat(
        &mut self,
        store: &mut Store,
        service: &ServiceKey,
        address: &Address,
        fallback: Option<Instance>,
        now: Now,
    ) -> Option<Duration> {
        let Some(id) = store.find(service).and_then(|service| find(store, service, address)) else {
            let instance = fallback?;
            let interval = instance.metadata().beat_timing().interval;
            self.register(store, service, instance, now);
            return Some(interval);
        };
        let claim = store.claim(id);
        let interval = claim.instance.metadata().beat_timing().interval;
        if !claim.instance.is_healthy() {
            let (service, stamp) = (claim.service, claim.stamp);
            self.grant(store, service, claim.instance.with_health(true), stamp, now.moment, now);
        } else if let Holder::Lease { heard_at, .. } = store.holder_mut(id) {
            *heard_at = now.moment;
        }
        Some(interval)
    }

    /// Gives every lease a full timeout from `moment` in which to be heard.
    pub(super) fn distrust_silence_before(&mut self, moment: Moment) {
        self.listening_since = moment;
    }

    /// Looks at one lease whose timer is due. Returns whether there was one.
    pub(super) fn check_next(&mut self, store: &mut Store, now: Now) -> bool {
        let Some(id) = self.checks.pop_due(now.moment) else { return false };
        let claim = store.claim(id);
        let Holder::Lease { heard_at, .. } = claim.holder else { return true };
        let heard_at = heard_at.max(self.listening_since);
        let silence = now.moment.since(heard_at);
        if silence >= claim.instance.metadata().beat_timing().expires_after {
            self.end(store, id, now);
        } else if silence >= silence_allowed(&claim.instance) {
            let (service, stamp) = (claim.service, claim.stamp);
            self.grant(store, service, claim.instance.with_health(false), stamp, heard_at, now);
        } else {
            let check_at = heard_at + silence_allowed(&claim.instance);
            *store.holder_mut(id) = Holder::Lease { heard_at, check_at };
            self.checks.set(check_at, id);
        }
        true
    }

    /// Makes `instance` the one lease on its address.
    fn grant(
        &mut self,
        store: &mut Store,
        service: ServiceId,
        instance: Instance,
        stamp: u64,
        heard_at: Moment,
        now: Now,
    ) {
        let replaced = find(store, service, instance.address());
        let check_at = heard_at + silence_allowed(&instance);
        let id = store.insert(service, instance, stamp, Holder::Lease { heard_at, check_at });
        self.checks.set(check_at, id);
        if let Some(replaced) = replaced {
            self.end(store, replaced, now);
        }
    }

    fn end(&mut self, store: &mut Store, id: ClaimId, now: Now) {
        if let Holder::Lease { check_at, .. } = store.claim(id).holder {
            self.checks.cancel(check_at, id);
        }
        store.remove(id, now.moment);
    }
}

fn find(store: &Store, service: ServiceId, address: &Address) -> Option<ClaimId> {
    let mut claims = store.claims_at(service, address);
    claims.find(|(_, claim)| matches!(claim.holder, Holder::Lease { .. })).map(|(id, _)| id)
}

/// How long `instance` may be silent before its state changes.
fn silence_allowed(instance: &Instance) -> Duration {
    let timing = instance.metadata().beat_timing();
    if instance.is_healthy() {
        timing.unhealthy_after.min(timing.expires_after)
    } else {
        timing.expires_after
    }
}
