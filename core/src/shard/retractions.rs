//! Keeps what was deregistered from coming back.
//!
//! An older claim on the address may belong to a node that is dead, paused or cut off, or still
//! be on its way here. A retraction covers such claims for longer than any of them can last.

use std::time::Duration;

use rollcall_model::{Address, Instance};

use super::ClaimContext;
use crate::replication::HOLD;
use crate::store::{Claim, ClaimId, ClaimKind, Hold, Record, ServiceId};
use crate::time::Now;

/// How long a retraction lasts from the date on which it was made.
const RETRACTION_LIFE: Duration = Duration::from_secs(300);

const _: () = assert!(
    RETRACTION_LIFE.as_secs() > HOLD.as_secs() + 90,
    "a node that is cut off keeps a lease for the hold, and then for the lease's own timeout"
);

/// The most retractions of its own that a shard keeps, at about 300 bytes each. Beyond that, the
/// oldest end early.
const RETRACTIONS_MAX: usize = 250_000;

/// Covers the claims on `address` that are older than `stamp`. A node that stands alone needs no
/// retraction, unless the address has a parked claim or one from an earlier run.
pub(super) fn retract(
    context: &mut ClaimContext,
    service: ServiceId,
    address: &Address,
    kind: ClaimKind,
    stamp: u64,
) {
    let store = &*context.store;
    let could_linger =
        |claim: &Claim| claim.origin != store.origin || claim.record.kind == ClaimKind::Parked;
    if context.origins.has_peers()
        || store.claims_at(service, address).any(|(_, claim)| could_linger(claim))
    {
        retract_always(context, service, address, kind, stamp);
    }
}

/// Covers the claims on `address` that are older than `stamp`, even on a node that stands alone.
pub(super) fn retract_always(
    context: &mut ClaimContext,
    service: ServiceId,
    address: &Address,
    kind: ClaimKind,
    stamp: u64,
) {
    let instance = Instance::bare(address.clone());
    keep(context, service, Record { kind, stamp, as_of: context.now.epoch_us, instance });
}

/// Takes over a retraction of an origin that is being purged, if it still has time to run.
pub(super) fn inherit(context: &mut ClaimContext, id: ClaimId) {
    let Claim { service, ref record, .. } = *context.store.claim(id);
    if !time_left(record, context.now).is_zero() {
        keep(context, service, record.clone());
    }
}

/// After a pause, makes own copies of the other origins' retractions that cover a claim here. Those
/// origins may have ended them meanwhile. This shard would hear of that before it has purged the
/// claims that they cover, and would list those claims again.
pub(super) fn handle_pause(context: &mut ClaimContext) {
    for id in context.store.covers_from_others() {
        let Claim { service, ref record, .. } = *context.store.claim(id);
        keep(context, service, record.clone());
    }
}

/// Holds `retraction` as this origin's own for the rest of its life. It is merged with any earlier
/// one of the same kind on the address.
fn keep(context: &mut ClaimContext, service: ServiceId, mut retraction: Record) {
    let store = &*context.store;
    let earlier = store
        .claims_at(service, retraction.instance.address())
        .find(|(_, claim)| claim.origin == store.origin && claim.record.kind == retraction.kind)
        .map(|(id, claim)| (id, claim.record.stamp, claim.record.as_of));
    if let Some((_, stamp, as_of)) = earlier {
        retraction.stamp = retraction.stamp.max(stamp);
        retraction.as_of = retraction.as_of.max(as_of);
    }
    let now = context.now;
    let due = now.moment + time_left(&retraction, now);
    context.write(service, retraction, Hold::Timer { heard_at: now.moment, due });
    if let Some((id, ..)) = earlier {
        context.erase(id);
    }
}

fn time_left(retraction: &Record, now: Now) -> Duration {
    let age = Duration::from_micros(now.epoch_us.saturating_sub(retraction.as_of));
    RETRACTION_LIFE.saturating_sub(age)
}

/// Ends one retraction whose time is up. Returns whether there was one.
pub(super) fn expire_next(context: &mut ClaimContext) -> bool {
    let now = context.now.moment;
    let due_by = if context.store.retractions.len() > RETRACTIONS_MAX {
        now + RETRACTION_LIFE
    } else if context.origins.trust.is_catching_up(now) {
        // A pause delays the purge of silent origins. Until that has happened, a retraction may be
        // all that keeps a claim of such an origin off the list.
        return false;
    } else {
        now
    };
    let Some(id) = context.store.retractions.pop_due(due_by) else { return false };
    context.erase(id);
    true
}
