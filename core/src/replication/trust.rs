//! How far a shard trusts its own timers, after a pause or without a majority.

use std::time::Duration;

use super::readiness::PEER_WAIT;
use super::{GRACE, HOLD};
use crate::time::Moment;

/// Added to the promised times: a digest's interval at each end, and a peer's reconnecting.
pub(super) const MARGIN: Duration = Duration::from_secs(4);
/// An origin that is silent for this long is given up, by a node that hears a majority.
pub(super) const SILENCE_MAX: Duration = GRACE.saturating_add(MARGIN);
/// The same, for a node that hears none.
pub(super) const MINORITY_SILENCE_MAX: Duration = HOLD.saturating_add(MARGIN);
/// What a node held before a pause has been renewed or has run out this long after it.
const CATCH_UP: Duration = SILENCE_MAX.saturating_add(MARGIN);
/// SDKs give up on a node that does not answer for this long.
const CLIENT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Trust {
    /// When the last pause ended.
    pub(super) resumed_at: Moment,
    /// When the last pause ended that was long enough for clients to leave.
    clients_left_at: Moment,
    /// When this shard was last paused or without a majority.
    out_of_touch_at: Moment,
    /// When it last heard a majority.
    in_touch_at: Moment,
    /// Until then, the shard holds claims from before a pause that its peers have dropped.
    stale_until: Moment,
    /// Until then, it listens for a peer to say whether that is so.
    unsure_until: Moment,
}

impl Trust {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            resumed_at: now,
            clients_left_at: Moment::default(),
            out_of_touch_at: now,
            in_touch_at: now,
            stale_until: now,
            unsure_until: now,
        }
    }

    pub(super) fn handle_pause(&mut self, since: Moment, now: Moment) {
        if now.since(since) >= CLIENT_PATIENCE || self.was_just_paused(since) {
            self.clients_left_at = now;
        }
        if now.since(self.in_touch_at) >= HOLD || self.has_stale_claims(since) {
            self.stale_until = now + CATCH_UP;
        } else if now.since(since) >= GRACE || since < self.unsure_until {
            self.unsure_until = now + PEER_WAIT;
        }
        (self.resumed_at, self.out_of_touch_at) = (now, now);
    }

    /// Notes that a peer has given this node up. If a pause was the cause, the node's clients have had
    /// their grace period, and what they left here must not reach the peers again.
    pub(super) fn handle_own_purge(&mut self, now: Moment) {
        if now < self.unsure_until {
            self.stale_until = self.resumed_at + CATCH_UP;
        }
    }

    pub(super) fn handle_tick(&mut self, hears_majority: bool, now: Moment) {
        if hears_majority {
            self.in_touch_at = now;
        } else {
            self.out_of_touch_at = now;
        }
    }

    /// Silence before this moment does not count against a lease with this timeout. After a pause
    /// that mutes, the lease has only the grace period, so that it runs out while unseen.
    pub(crate) fn listening_since(&self, timeout: Duration) -> Moment {
        let was_muted = self.stale_until > self.resumed_at;
        self.resumed_at - if was_muted { timeout.saturating_sub(GRACE) } else { Duration::ZERO }
    }

    /// Whether connections that close now may have been given up during a pause.
    pub(crate) fn was_just_paused(&self, now: Moment) -> bool {
        now.since(self.clients_left_at) < CLIENT_PATIENCE
    }

    /// After a long pause a shard only listens, until what it held from before has run out. The
    /// retractions that would cover it on other nodes may be gone by now.
    pub(super) fn is_muted(&self, now: Moment) -> bool {
        now < self.unsure_until || self.has_stale_claims(now)
    }

    pub(super) fn has_stale_claims(&self, now: Moment) -> bool {
        now < self.stale_until
    }

    /// Whether a pause may have put off a burial that was due.
    pub(crate) fn is_catching_up(&self, now: Moment) -> bool {
        now.since(self.resumed_at) < CATCH_UP
    }

    /// When to give up an origin that was last heard at `heard_at`.
    pub(super) fn give_up_at(&self, heard_at: Moment) -> Moment {
        let at_the_latest = (heard_at + MINORITY_SILENCE_MAX).max(self.resumed_at + SILENCE_MAX);
        at_the_latest.min(heard_at.max(self.out_of_touch_at) + SILENCE_MAX)
    }
}
