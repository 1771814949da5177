//! Hands each claim that needs attention to the rules for its kind.

use super::publishers::Publishers;
use super::{ClaimContext, leases, retractions};
use crate::history::Reason;
use crate::layout::Slot;
use crate::store::ClaimKind;
use crate::time::Moment;

/// Looks at one lease or parked claim that is due by `horizon`. Returns whether there was one. A
/// lease's silence before `checking_since` does not count against it.
pub(super) fn check_next(
    context: &mut ClaimContext,
    horizon: Moment,
    checking_since: Moment,
) -> bool {
    let Some(id) = context.store.checks.pop_due(horizon) else { return false };
    match context.store.claim(id).record.kind {
        ClaimKind::Lease => {
            leases::check(&mut context.because(Reason::MissedBeats), id, horizon, checking_since);
        }
        _ => context.because(Reason::Disconnect).erase(id),
    }
    true
}

/// Reviews this origin's claims on each address where a competing claim has appeared.
pub(super) fn review_contests(context: &mut ClaimContext, publishers: &mut Publishers) {
    while let Some((service, address)) = context.store.contested.pop() {
        publishers.review(context, service, &address);
        leases::review(context, service, &address);
    }
}

/// Discards the slot's ledgers of purged origins. This origin first takes over their leases and
/// retractions that still have time to run.
pub(super) fn purge_slot(context: &mut ClaimContext, slot: Slot) {
    let context = &mut context.because(Reason::NodeLost);
    let purged: Vec<_> = (context.store.ledgers.of_slot(slot).iter())
        .filter_map(|ledger| {
            let heard_at = context.origins.purged_heard_at(ledger.origin)?;
            Some((ledger.origin, heard_at, Vec::from_iter(ledger.claims.values().copied())))
        })
        .collect();
    for (origin, heard_at, claims) in purged {
        for id in claims {
            match context.store.claim(id).record.kind {
                ClaimKind::SessionEnded | ClaimKind::LeaseEnded => {
                    retractions::inherit(context, id)
                }
                ClaimKind::Lease => leases::inherit(context, id, heard_at),
                ClaimKind::Session | ClaimKind::Parked => {}
            }
        }
        context.store.discard_ledger(slot, origin, context.cause());
    }
}
