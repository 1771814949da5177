//! Relays HTTP beats to the origin that times their lease.
//!
//! A client may register on one node and send its beats to another. That node passes each beat on,
//! and remembers it until the origin confirms it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rollcall_model::{Address, Origin, ServiceKey};

use super::wire::Lease;
use crate::layout::Slot;
use crate::time::{Moment, Timers};

/// If the origin does not confirm a beat in this time, this node copies the lease and counts the
/// beat itself.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);

/// A beat that this node received for another origin's lease.
#[derive(Debug)]
pub(crate) struct Relayed {
    pub(crate) service: ServiceKey,
    pub(crate) address: Address,
    pub(crate) heard_at: Moment,
}

/// The beats that are being relayed, at most one for each lease. A lease is named by its origin,
/// its slot, and its number in that origin's ledger.
#[derive(Debug, Default)]
pub(crate) struct Beats {
    /// The leases whose beats go out at the next tick, by origin.
    unsent: BTreeMap<Origin, BTreeSet<(Slot, u64)>>,
    /// The oldest beat of each lease that its origin has not confirmed.
    unconfirmed: BTreeMap<(Origin, Slot, u64), Relayed>,
    /// When each unconfirmed beat is overdue.
    timeouts: Timers<(Origin, Slot, u64)>,
}

impl Beats {
    /// Queues `beat` for the lease with number `seq` in the ledger that `origin` has in `slot`.
    pub(crate) fn relay(&mut self, origin: Origin, slot: Slot, seq: u64, beat: Relayed) {
        self.unsent.entry(origin).or_default().insert((slot, seq));
        self.unconfirmed.entry((origin, slot, seq)).or_insert_with_key(|&lease| {
            self.timeouts.set(beat.heard_at + CONFIRM_TIMEOUT, lease);
            beat
        });
    }

    pub(super) fn take_unsent(&mut self) -> impl Iterator<Item = (Origin, Vec<Lease>)> + use<> {
        std::mem::take(&mut self.unsent).into_iter().map(|(origin, leases)| {
            (origin, leases.into_iter().map(|(slot, seq)| Lease { slot, seq }).collect())
        })
    }

    pub(super) fn confirm(&mut self, origin: Origin, slot: Slot, seq: u64) {
        if let Some((lease, beat)) = self.unconfirmed.remove_entry(&(origin, slot, seq)) {
            self.timeouts.cancel(beat.heard_at + CONFIRM_TIMEOUT, lease);
        }
    }

    /// Takes the beats that their origins have failed to confirm. The caller must count them.
    pub(crate) fn take_overdue(&mut self, now: Moment) -> Vec<Relayed> {
        let overdue = std::iter::from_fn(|| self.timeouts.pop_due(now));
        overdue.filter_map(|lease| self.unconfirmed.remove(&lease)).collect()
    }

    /// Returns the moment before which every received beat has been counted by its lease's origin.
    /// Peers' horizons stop there, so no lease expires while a beat for it is under way.
    pub(super) fn complete_at(&self, now: Moment) -> Moment {
        self.timeouts.next_due().map_or(now, |due| now.min(due - CONFIRM_TIMEOUT))
    }
}
