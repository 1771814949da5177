//! Hands each claim that needs attention to the rules for its kind.

use super::publishers::Publishers;
use super::{Scene, leases, retractions};
use crate::history::Reason;
use crate::layout::Slot;
use crate::store::{Delta, Kind};
use crate::time::Moment;

/// Looks at one lease or parked claim that is due by `horizon`. Returns whether there was one.
/// Silence before `checking_since` does not count.
pub(super) fn check_next(scene: &mut Scene, horizon: Moment, checking_since: Moment) -> bool {
    let Some(id) = scene.store.checks.pop_due(horizon) else { return false };
    match scene.store.claim(id).record.kind {
        Kind::Lease => {
            scene.store.reason = Some(Reason::MissedBeats);
            leases::check(scene, id, horizon, checking_since);
        }
        _ => {
            scene.store.reason = Some(Reason::Disconnect);
            scene.store.erase(id, scene.now.moment);
        }
    }
    true
}

/// Looks at this origin's claims wherever a rival has appeared.
pub(super) fn review_contests(scene: &mut Scene, publishers: &mut Publishers) {
    while let Some((service, address)) = scene.store.contested.pop() {
        publishers.review(scene.store, service, &address, scene.now);
        leases::review(scene, service, &address);
    }
}

/// Discards the slot's ledgers of buried origins, and inherits what has to outlive them.
pub(super) fn clear_grave(scene: &mut Scene, slot: Slot) {
    scene.store.reason = Some(Reason::NodeLost);
    let buried: Vec<_> = (scene.store.ledgers.of_slot(slot).iter())
        .filter_map(|ledger| {
            let heard_at = scene.origins.buried_heard_at(ledger.origin)?;
            Some((ledger.origin, heard_at, Vec::from_iter(ledger.claims.values().copied())))
        })
        .collect();
    for (origin, heard_at, claims) in buried {
        for id in claims {
            match scene.store.claim(id).record.kind {
                Kind::SessionEnded | Kind::LeaseEnded => {
                    retractions::inherit(scene.store, id, scene.now)
                }
                Kind::Lease => leases::inherit(scene, id, heard_at),
                Kind::Session | Kind::Parked => {}
            }
        }
        scene.store.apply(Delta::new(slot, origin, 0, 0), scene.now.moment);
    }
}
