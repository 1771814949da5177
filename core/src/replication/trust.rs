//! Decides how far a shard trusts its own data and timers after a pause, or without a majority.
//!
//! A pause is a time in which the process did not run, as when its VM is suspended. To the shard,
//! all clients and peers then seem to have fallen silent. Meanwhile its peers may have purged it,
//! and its clients may have registered and deregistered elsewhere.

use std::time::Duration;

use super::readiness::PEER_WAIT;
use super::{GRACE, HOLD};
use crate::time::Moment;

/// Added to [`GRACE`] and [`HOLD`], so that neither is cut short by late news. It allows for one
/// digest interval on each of two nodes, and for a peer to reconnect.
pub(super) const MARGIN: Duration = Duration::from_secs(4);
/// A node that hears a majority gives up an origin that has been silent for this long.
pub(super) const SILENCE_MAX: Duration = GRACE.saturating_add(MARGIN);
/// A node that hears no majority gives up an origin that has been silent for this long.
pub(super) const MINORITY_SILENCE_MAX: Duration = HOLD.saturating_add(MARGIN);
/// How long a shard distrusts its data after a pause. By then, each claim that it held before the
/// pause has either been renewed or run out.
const CATCH_UP: Duration = SILENCE_MAX.saturating_add(MARGIN);
/// SDKs give up on a node that does not answer for this long.
const CLIENT_PATIENCE: Duration = Duration::from_secs(3);

/// When this shard was last paused or cut off, and what follows from that.
#[derive(Debug)]
pub(crate) struct Trust {
    /// When the last pause ended.
    pub(super) resumed_at: Moment,
    /// When the last pause ended that was long enough for clients to leave.
    clients_left_at: Moment,
    /// When this shard was last paused or without a majority. A peer's silence before this moment
    /// may be this node's own fault.
    out_of_touch_at: Moment,
    /// When this shard last heard a majority.
    in_touch_at: Moment,
    /// Until this moment, the shard holds claims from before a pause that its peers have dropped.
    stale_until: Moment,
    /// Until this moment, the shard waits for a digest to say whether its peers purged it during a
    /// pause.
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

    /// Notes a pause from `since` until `now`. A shard that has been out of touch for [`HOLD`]
    /// assumes that its peers have purged it. After a pause of [`GRACE`] they may have, so it waits
    /// to be told.
    pub(super) fn handle_pause(&mut self, since: Moment, now: Moment) {
        if now.since(since) >= CLIENT_PATIENCE || self.was_just_paused(since) {
            self.clients_left_at = now;
        }
        if now.since(self.in_touch_at) >= HOLD || self.has_stale_claims(since) {
            self.stale_until = now + CATCH_UP;
        } else if now.since(since) >= GRACE || since < self.unsure_until {
            self.unsure_until = now + PEER_WAIT;
        }
        self.resumed_at = now;
        self.out_of_touch_at = now;
    }

    /// Notes that a peer has purged this origin. If a pause was the cause, the node's clients have
    /// had their grace period, and the claims that they left here must not reach the peers again.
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

    /// The moment from which missing beats count against a lease that expires after `timeout`.
    ///
    /// That is normally the end of the last pause. If the pause left stale claims, a lease gets at
    /// most [`GRACE`] from then, so that it expires while the shard is still muted and no peer sees
    /// it. For example, a lease of 90 s is treated as silent for 60 s already.
    pub(crate) fn listening_since(&self, timeout: Duration) -> Moment {
        let was_muted = self.stale_until > self.resumed_at;
        self.resumed_at - if was_muted { timeout.saturating_sub(GRACE) } else { Duration::ZERO }
    }

    /// Whether a connection that closes now may have been abandoned by a live client during a
    /// pause.
    pub(crate) fn was_just_paused(&self, now: Moment) -> bool {
        now.since(self.clients_left_at) < CLIENT_PATIENCE
    }

    /// Whether the shard only listens, and sends its peers nothing but asks for repair.
    ///
    /// A shard is muted after a long pause, until the claims that it held before have run out.
    /// Peers would list them again, because the retractions that covered them may have ended.
    pub(super) fn is_muted(&self, now: Moment) -> bool {
        now < self.unsure_until || self.has_stale_claims(now)
    }

    /// Whether the shard holds claims from before a pause that its peers have dropped.
    pub(super) fn has_stale_claims(&self, now: Moment) -> bool {
        now < self.stale_until
    }

    /// Whether a pause has ended so recently that it may still be delaying a purge.
    pub(crate) fn is_catching_up(&self, now: Moment) -> bool {
        now.since(self.resumed_at) < CATCH_UP
    }

    /// When to give up an origin that was last heard at `heard_at`.
    ///
    /// That takes [`SILENCE_MAX`] of silence during which this shard heard a majority, or else
    /// [`MINORITY_SILENCE_MAX`] in all. Either way, the origin gets [`SILENCE_MAX`] after a pause.
    pub(super) fn give_up_at(&self, heard_at: Moment) -> Moment {
        let at_the_latest = (heard_at + MINORITY_SILENCE_MAX).max(self.resumed_at + SILENCE_MAX);
        let with_majority = heard_at.max(self.out_of_touch_at) + SILENCE_MAX;
        at_the_latest.min(with_majority)
    }
}
