//! Beats on their way to the node that times their lease.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rollcall_model::{Address, Origin, ServiceKey};

use super::wire::Lease;
use crate::layout::Slot;
use crate::time::{Moment, Timers};

/// A beat that is not confirmed in this time is counted here instead.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Relayed {
    pub(crate) service: ServiceKey,
    pub(crate) address: Address,
    pub(crate) heard_at: Moment,
}

/// Holds at most one beat per lease.
#[derive(Debug, Default)]
pub(crate) struct Beats {
    unsent: BTreeMap<Origin, BTreeSet<(Slot, u64)>>,
    unconfirmed: BTreeMap<(Origin, Slot, u64), Relayed>,
    /// When each of those is overdue.
    timeouts: Timers<(Origin, Slot, u64)>,
}

impl Beats {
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

    pub(crate) fn take_overdue(&mut self, now: Moment) -> Vec<Relayed> {
        let overdue = std::iter::from_fn(|| self.timeouts.pop_due(now));
        overdue.filter_map(|lease| self.unconfirmed.remove(&lease)).collect()
    }

    /// Every beat that came before this moment has been counted, somewhere.
    pub(super) fn complete_at(&self, now: Moment) -> Moment {
        self.timeouts.next_due().map_or(now, |due| now.min(due - CONFIRM_TIMEOUT))
    }
}
