//! Tells a quiet client from a dead one.

use std::time::Duration;

use crate::time::{Moment, PAUSE};

/// SDKs send a health check after 5 s of quiet, so this is four missed in a row.
const PING_AFTER: Duration = Duration::from_secs(20);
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

/// One connection's silence.
#[derive(Debug)]
pub struct Liveness {
    timeout_at: Moment,
    pinged: bool,
    checked_at: Option<Moment>,
}

impl Liveness {
    pub fn new(now: Moment) -> Self {
        Self { timeout_at: now + PING_AFTER, pinged: false, checked_at: None }
    }

    /// Notes that the client may have moved to another node. Returns whether to probe it.
    pub fn handle_check_request(&mut self, now: Moment) -> bool {
        self.checked_at.is_none().then(|| self.checked_at = Some(now)).is_some()
    }

    /// Notes any request or acknowledgement. Returns whether it settles a doubt. Only the answer
    /// to a probe does so at once: anything else may have been sent before the client moved.
    pub fn handle_activity(&mut self, answers_ping: bool, now: Moment) -> bool {
        (self.timeout_at, self.pinged) = (now + PING_AFTER, false);
        self.checked_at.take_if(|at| answers_ping || now.since(*at) > PING_TIMEOUT).is_some()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). It never moves to an earlier time.
    pub fn timeout_at(&self) -> Moment {
        self.timeout_at
    }

    pub fn handle_timeout(&mut self, now: Moment) -> Verdict {
        if now < self.timeout_at {
            return Verdict::Wait;
        }
        // After a pause, the answer to the last probe may be waiting unread.
        if self.pinged && now.since(self.timeout_at) < PAUSE {
            return Verdict::Dead;
        }
        (self.timeout_at, self.pinged) = (now + PING_TIMEOUT, true);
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
