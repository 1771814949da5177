//! When a shard has enough of the cluster's data to serve: after it starts, and after a pause.

use std::time::Duration;

use crate::layout::SlotSet;
use crate::time::Moment;

/// A node that hears of no ready peer for this long stops waiting, and serves the data it has.
pub(super) const PEER_WAIT: Duration = Duration::from_secs(3);
/// How far off a shard's estimate may be of when a peer sent a frame.
const SENT_AT_ERROR: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Readiness {
    pub(super) is_ready: bool,
    /// Whether the shard has ever been ready, and so may have subscribers.
    pub(super) has_served: bool,
    /// Whether the shard has caught up with its peers since `behind_since`, or has found none.
    has_caught_up: bool,
    /// Whether a peer's digest has come. Until then the node may have a wrong date.
    pub(super) has_peer_date: bool,
    /// When the shard started, or last resumed from a pause.
    behind_since: Moment,
    /// The slots in which the shard has not caught up with a ready peer since `behind_since`.
    unfilled: SlotSet,
    /// When the current [`PEER_WAIT`] began.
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

    /// Makes the shard unready until it has caught up in `slots` again.
    pub(super) fn fall_behind(&mut self, slots: SlotSet, now: Moment) {
        self.is_ready = false;
        self.has_caught_up = false;
        self.behind_since = now;
        self.unfilled = slots;
    }

    /// Restarts the wait for peers. Call it on news of a ready peer, and after a pause, during
    /// which none could be heard.
    pub(super) fn keep_waiting(&mut self, now: Moment) {
        self.waiting_since = now;
    }

    /// Notes that in `slots`, the shard has all that a ready peer had at `sent_at`.
    pub(super) fn note_filled(&mut self, slots: SlotSet, sent_at: Moment) {
        // A frame from before `behind_since` has waited in the socket while this node was paused,
        // and says nothing of what the peer has now.
        if sent_at + SENT_AT_ERROR >= self.behind_since {
            self.unfilled = self.unfilled.without(slots);
        }
    }

    /// Decides whether the shard is ready.
    ///
    /// A muted shard may list claims that its peers have dropped. So it stays unready, which leaves
    /// the clients to those peers, unless no peer is ready.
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
