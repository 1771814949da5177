//! When a starting shard has enough of the cluster's data to serve.

use std::time::Duration;

use crate::layout::SlotSet;
use crate::time::Moment;

/// A starting node that hears of no ready peer for this long serves what it has.
const PEER_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Readiness {
    /// It never goes back.
    pub(super) is_ready: bool,
    started_at: Moment,
    /// Slots that have not yet been level with a ready peer.
    unfilled: SlotSet,
    waiting_since: Moment,
}

impl Readiness {
    pub(super) fn new(slots: SlotSet, members: usize, now: Moment) -> Self {
        Self { is_ready: members <= 1, started_at: now, unfilled: slots, waiting_since: now }
    }

    /// For news of a ready peer, or time in which none could have been heard.
    pub(super) fn keep_waiting(&mut self, now: Moment) {
        self.waiting_since = now;
    }

    /// Notes that in `slots`, the shard has all that a ready peer had.
    pub(super) fn note_filled(&mut self, slots: SlotSet) {
        self.unfilled = self.unfilled.without(slots);
    }

    pub(super) fn review(&mut self, horizon: Moment, is_repairing: bool, now: Moment) {
        let is_level_with_all = horizon >= self.started_at;
        let is_alone = now.since(self.waiting_since) >= PEER_WAIT && !is_repairing;
        self.is_ready |= self.unfilled.is_empty() || is_level_with_all || is_alone;
    }
}
