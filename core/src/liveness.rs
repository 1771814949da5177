//! Tells a quiet gRPC client from a dead one, by pinging it after a time of silence.

use std::time::Duration;

use crate::time::{Moment, PAUSE};

/// SDKs send a `HealthCheckRequest` after 5 s of quiet, so this is four missed in a row.
const PING_AFTER: Duration = Duration::from_secs(20);
/// How long a client has to answer a ping.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// What to do about a client's silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    /// Ask the client to answer.
    Ping,
    /// Close the connection.
    Dead,
}

/// Tracks how long one connection has been silent.
#[derive(Debug)]
pub struct Liveness {
    timeout_at: Moment,
    /// Whether the client has been pinged for its silence, and has sent nothing since.
    pinged: bool,
    /// When a shard asked whether the client is alive, if that question is still open.
    checked_at: Option<Moment>,
}

impl Liveness {
    pub fn new(now: Moment) -> Self {
        Self { timeout_at: now + PING_AFTER, pinged: false, checked_at: None }
    }

    /// Notes that a shard suspects the client of having reconnected, to this node or another.
    /// Returns whether to ping it, which is not needed while an earlier check is open.
    pub fn handle_check_request(&mut self, now: Moment) -> bool {
        let is_new = self.checked_at.is_none();
        self.checked_at.get_or_insert(now);
        is_new
    }

    /// Notes any request or acknowledgement from the client. Returns whether it confirms that a
    /// suspected client is alive.
    ///
    /// The answer to a ping confirms that at once. Any other message may have been sent before the
    /// client reconnected, so it counts only if it comes over 5 s after the suspicion.
    pub fn handle_activity(&mut self, answers_ping: bool, now: Moment) -> bool {
        self.timeout_at = now + PING_AFTER;
        self.pinged = false;
        self.checked_at.take_if(|at| answers_ping || now.since(*at) > PING_TIMEOUT).is_some()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). This deadline never moves earlier.
    pub fn timeout_at(&self) -> Moment {
        self.timeout_at
    }

    pub fn handle_timeout(&mut self, now: Moment) -> Verdict {
        if now < self.timeout_at {
            return Verdict::Wait;
        }
        // A late timer shows that this node was paused. The answer to the last ping may then be
        // waiting unread, so the client is pinged again.
        if self.pinged && now.since(self.timeout_at) < PAUSE {
            return Verdict::Dead;
        }
        self.timeout_at = now + PING_TIMEOUT;
        self.pinged = true;
        Verdict::Ping
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::START + Duration::from_secs(seconds)
    }

    #[test]
    fn a_silent_client_is_pinged_and_then_dropped() {
        let mut liveness = Liveness::new(at(0));
        let verdicts = [19, 20, 24, 25].map(|second| liveness.handle_timeout(at(second)));
        assert_eq!(verdicts, [Verdict::Wait, Verdict::Ping, Verdict::Wait, Verdict::Dead]);
    }

    #[test]
    fn an_answer_starts_the_wait_again() {
        let mut liveness = Liveness::new(at(0));
        assert_eq!(liveness.handle_timeout(at(20)), Verdict::Ping);
        liveness.handle_activity(true, at(21));
        assert_eq!(liveness.handle_timeout(at(40)), Verdict::Wait);
        assert_eq!(liveness.handle_timeout(at(41)), Verdict::Ping);
    }

    #[test]
    fn a_suspect_is_confirmed_alive_by_an_answer_or_by_much_later_activity() {
        let mut liveness = Liveness::new(at(0));
        assert!(liveness.handle_check_request(at(1)) && !liveness.handle_check_request(at(2)));
        assert!(!liveness.handle_activity(false, at(3)) && liveness.handle_activity(true, at(3)));
        assert!(liveness.handle_check_request(at(4)) && liveness.handle_activity(false, at(10)));
        assert!(!liveness.handle_activity(true, at(11)));
    }

    #[test]
    fn a_paused_server_asks_again() {
        let mut liveness = Liveness::new(at(0));
        let verdicts = [20, 90, 95].map(|second| liveness.handle_timeout(at(second)));
        assert_eq!(verdicts, [Verdict::Ping, Verdict::Ping, Verdict::Dead]);
    }
}
