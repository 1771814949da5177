//! When a shard has enough of the cluster's data to serve: after it starts, and after a pause.

use std::time::Duration;

use crate::layout::SlotSet;
use crate::time::Moment;

/// A node that hears of no ready peer for this long serves what it has.
pub(super) const PEER_WAIT: Duration = Duration::from_secs(3);
/// The error in a shard's estimate of when a peer has sent a frame.
const SENT_AT_ERROR: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Readiness {
    pub(super) is_ready: bool,
    /// Whether it has ever been ready, and so may have subscribers.
    pub(super) has_served: bool,
    /// Whether it has caught up since `behind_since`.
    has_caught_up: bool,
    /// Whether a peer's digest has come. Until then the node may have a wrong date.
    pub(super) has_peer_date: bool,
    /// When the shard started, or last resumed.
    behind_since: Moment,
    /// Slots that have not been level with a ready peer since then.
    unfilled: SlotSet,
    waiting_since: Moment,
}

impl Readiness {
    pub(super) fn new(slots: SlotSet, members: usize, now: Moment) -> Self {
        let is_lone = members <= 1;
        Self {
            is_ready: is_lone,
            has_served: is_lone,
            has_caught_up: is_lone,
            has_peer_date: false,
            behind_since: now,
            unfilled: slots,
            waiting_since: now,
        }
    }

    /// Has the shard catch up in `slots` again.
    pub(super) fn fall_behind(&mut self, slots: SlotSet, now: Moment) {
        self.is_ready = false;
        self.has_caught_up = false;
        self.behind_since = now;
        self.unfilled = slots;
    }

    /// For news of a ready peer, or time in which none could have been heard.
    pub(super) fn keep_waiting(&mut self, now: Moment) {
        self.waiting_since = now;
    }

    /// Notes that in `slots`, the shard has all that a ready peer had at `sent_at`.
    pub(super) fn note_filled(&mut self, slots: SlotSet, sent_at: Moment) {
        // An earlier frame has waited in the socket while this node was paused.
        if sent_at + SENT_AT_ERROR >= self.behind_since {
            self.unfilled = self.unfilled.without(slots);
        }
    }

    /// A shard that `is_muted` lists claims that its peers have dropped, so it leaves the clients to
    /// those peers if it can.
    pub(super) fn review(
        &mut self,
        horizon: Moment,
        is_repairing: bool,
        is_muted: bool,
        now: Moment,
    ) {
        let is_up_to_date = self.unfilled.is_empty() || horizon >= self.behind_since;
        let is_alone = now.since(self.waiting_since) >= PEER_WAIT && !is_repairing;
        self.has_caught_up |= is_up_to_date && self.has_peer_date || is_alone;
        self.is_ready = self.has_caught_up && (!is_muted || is_alone);
        self.has_served |= self.is_ready;
    }
}
