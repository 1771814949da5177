//! Keeps what was deregistered from coming back.
//!
//! An older claim on the address may belong to a node that is dead, paused or cut off, or still
//! be on its way here. A retraction covers such claims for longer than any of them can last.

use std::time::Duration;

use super::Scene;
use crate::model::{Address, Instance};
use crate::replication::HOLD;
use crate::store::{Claim, Hold, Kind, Record, ServiceId, Store};
use crate::time::Now;

const RETRACTION_LIFE: Duration = Duration::from_secs(300);

const _: () = assert!(
    RETRACTION_LIFE.as_secs() > HOLD.as_secs() + 90,
    "a node that is cut off keeps a lease for the hold, and then for the lease's own timeout"
);

/// The most that a shard keeps of its own, at about 300 bytes each. Past it, the oldest go early.
const RETRACTIONS_MAX: usize = 250_000;

/// Covers the claims on `address` that are older than `stamp`, if there can be any elsewhere.
pub(super) fn retract(
    store: &mut Store,
    service: ServiceId,
    address: &Address,
    (kind, stamp): (Kind, u64),
    has_peers: bool,
    now: Now,
) {
    let could_linger =
        |claim: &Claim| claim.origin != store.origin || claim.record.kind == Kind::Parked;
    if has_peers || store.claims_at(service, address).any(|(_, claim)| could_linger(claim)) {
        let instance = Instance::bare(address.clone());
        keep(store, service, Record { kind, stamp, as_of: now.epoch_us, instance }, now);
    }
}

/// Holds `retraction` as this origin's own for the rest of its life.
pub(super) fn keep(store: &mut Store, service: ServiceId, mut retraction: Record, now: Now) {
    let age = |record: &Record| Duration::from_micros(now.epoch_us.saturating_sub(record.as_of));
    if age(&retraction) >= RETRACTION_LIFE {
        return;
    }
    let earlier = store
        .claims_at(service, retraction.instance.address())
        .find(|(_, claim)| claim.origin == store.origin && claim.record.kind == retraction.kind)
        .map(|(id, claim)| (id, claim.record.stamp, claim.record.as_of));
    if let Some((_, stamp, as_of)) = earlier {
        (retraction.stamp, retraction.as_of) =
            (retraction.stamp.max(stamp), retraction.as_of.max(as_of));
    }
    let due = now.moment + (RETRACTION_LIFE - age(&retraction));
    store.write(service, retraction, Hold::Timer { heard_at: now.moment, due }, now.moment);
    if let Some((id, ..)) = earlier {
        store.erase(id, now.moment);
    }
}

/// Ends one retraction whose time is up. Returns whether there was one.
pub(super) fn expire_next(Scene { store, origins, now }: &mut Scene) -> bool {
    let due_by = match now.moment {
        now if store.retractions.len() > RETRACTIONS_MAX => now + RETRACTION_LIFE,
        // It may cover a claim of an origin that has yet to be buried.
        now if origins.trust.is_catching_up(now) => return false,
        now => now,
    };
    store.reason = None;
    store.retractions.pop_due(due_by).inspect(|&id| store.erase(id, now.moment)).is_some()
}
