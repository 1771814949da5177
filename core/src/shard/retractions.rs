//! Keeps what was deregistered from coming back.
//!
//! An older claim on the address may belong to a node that is dead, paused or cut off, or still
//! be on its way here. A retraction covers such claims for longer than any of them can last.

use std::time::Duration;

use rollcall_model::{Address, Instance};

use super::ClaimContext;
use crate::replication::HOLD;
use crate::store::{Claim, ClaimId, ClaimKind, Hold, Record, ServiceId, Store};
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
    (kind, stamp): (ClaimKind, u64),
    has_peers: bool,
    now: Now,
) {
    let could_linger =
        |claim: &Claim| claim.origin != store.origin || claim.record.kind == ClaimKind::Parked;
    if has_peers || store.claims_at(service, address).any(|(_, claim)| could_linger(claim)) {
        let instance = Instance::bare(address.clone());
        keep(store, service, Record { kind, stamp, as_of: now.epoch_us, instance }, now);
    }
}

/// Takes over a retraction of an origin that is being buried, if it still has time to run.
pub(super) fn inherit(store: &mut Store, id: ClaimId, now: Now) {
    let Claim { service, ref record, .. } = *store.claim(id);
    if !time_left(record, now).is_zero() {
        keep(store, service, record.clone(), now);
    }
}

/// After a pause, copies the retractions that are at work here. Their origins may have ended them
/// meanwhile, and this shard would hear of that before it has buried what they cover.
pub(super) fn handle_pause(store: &mut Store, now: Now) {
    store.reason = None;
    for id in store.covers_from_others() {
        let Claim { service, ref record, .. } = *store.claim(id);
        keep(store, service, record.clone(), now);
    }
}

/// Holds `retraction` as this origin's own for the rest of its life.
fn keep(store: &mut Store, service: ServiceId, mut retraction: Record, now: Now) {
    let earlier = store
        .claims_at(service, retraction.instance.address())
        .find(|(_, claim)| claim.origin == store.origin && claim.record.kind == retraction.kind)
        .map(|(id, claim)| (id, claim.record.stamp, claim.record.as_of));
    if let Some((_, stamp, as_of)) = earlier {
        (retraction.stamp, retraction.as_of) =
            (retraction.stamp.max(stamp), retraction.as_of.max(as_of));
    }
    let due = now.moment + time_left(&retraction, now);
    store.write(service, retraction, Hold::Timer { heard_at: now.moment, due }, now.moment);
    if let Some((id, ..)) = earlier {
        store.erase(id, now.moment);
    }
}

fn time_left(retraction: &Record, now: Now) -> Duration {
    let age = Duration::from_micros(now.epoch_us.saturating_sub(retraction.as_of));
    RETRACTION_LIFE.saturating_sub(age)
}

/// Ends one retraction whose time is up. Returns whether there was one.
pub(super) fn expire_next(ClaimContext { store, origins, now }: &mut ClaimContext) -> bool {
    let due_by = match now.moment {
        now if store.retractions.len() > RETRACTIONS_MAX => now + RETRACTION_LIFE,
        // It may cover a claim of an origin that has yet to be buried.
        now if origins.trust.is_catching_up(now) => return false,
        now => now,
    };
    store.reason = None;
    store.retractions.pop_due(due_by).inspect(|&id| store.erase(id, now.moment)).is_some()
}
