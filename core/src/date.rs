//! The cluster's date, which orders writes, stamps lists and expires tokens.
//!
//! A node reads the system's date only when it starts. From then on its date advances with the
//! monotonic clock, so a step of the system's clock changes nothing. What matters is that the date
//! never falls and that all nodes agree on it, so each node follows the peer that is furthest
//! ahead.

use std::time::Duration;

use crate::time::{Moment, Now, micros};

/// A starting node that is further ahead of a running cluster than this sets its date back. A
/// smaller lead may only be the time that the cluster's date took to arrive.
const LEAD_MAX: Duration = Duration::from_secs(1);
/// A peer's date that is further ahead than this is ignored as corrupt. Following it could leave no
/// room for higher stamps.
const SKEW_MAX: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// One node's copy of the date.
#[derive(Clone, Copy, Debug)]
pub struct Date {
    /// Microseconds since 1970 at [`Moment::START`].
    start_us: u64,
    /// Whether the node has served, or has taken its date from a node that serves. If so, the date
    /// may no longer fall, because SDKs ignore a list that is stamped earlier than one they have
    /// seen.
    is_settled: bool,
}

/// The highest dates that ready peers and starting peers have reported. Each is converted to the
/// date at this node's [`Moment::START`], so that reports can be compared. 0 means no report.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeerDates {
    of_ready_us: u64,
    of_starting_us: u64,
}

impl PeerDates {
    /// Notes the date in a digest that has arrived at `now`.
    pub(crate) fn note(&mut self, epoch_us: u64, is_ready: bool, now: Moment) {
        let latest = if is_ready { &mut self.of_ready_us } else { &mut self.of_starting_us };
        *latest = (*latest).max(epoch_us.saturating_sub(micros(now.since(Moment::START))));
    }
}

impl Date {
    /// The date of a node whose system clock showed `epoch_us` at [`Moment::START`].
    pub fn starting_at(epoch_us: u64) -> Self {
        Self { start_us: epoch_us, is_settled: false }
    }

    /// Returns `moment` together with its date.
    pub fn at(self, moment: Moment) -> Now {
        Now { moment: Moment::START, epoch_us: self.start_us } + moment.since(Moment::START)
    }

    /// Adjusts the date to the peers' dates. `is_ready` says whether this node is about to serve,
    /// or serves already.
    ///
    /// A starting peer may have read a wrong system clock, so only other starting nodes follow it.
    pub fn follow(&mut self, peers: PeerDates, is_ready: bool) {
        let is_plausible =
            |&us: &u64| us > 0 && us < self.start_us.saturating_add(micros(SKEW_MAX));
        let of_ready = Some(peers.of_ready_us).filter(is_plausible);
        let of_starting = Some(peers.of_starting_us).filter(is_plausible);
        self.start_us = match (of_ready, of_starting) {
            (Some(peer), _) if !self.is_settled && self.start_us > peer + micros(LEAD_MAX) => peer,
            (Some(peer), _) => self.start_us.max(peer),
            (None, Some(peer)) if !self.is_settled => self.start_us.max(peer),
            (None, _) => self.start_us,
        };
        self.is_settled |= is_ready || of_ready.is_some();
    }
}
