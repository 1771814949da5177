//! Tells a quiet client from a dead one.

use std::time::Duration;

use crate::time::{Moment, PAUSE};

/// SDKs send a health check after 5 s of quiet, so this is four missed in a row.
const PROBE_AFTER: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// What to do about a client's silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    /// Ask the client to answer.
    Probe,
    /// Close the connection.
    Dead,
}

/// One connection's silence.
#[derive(Debug)]
pub struct Liveness {
    timeout_at: Moment,
    probed: bool,
    doubted_at: Option<Moment>,
}

impl Liveness {
    pub fn new(now: Moment) -> Self {
        Self { timeout_at: now + PROBE_AFTER, probed: false, doubted_at: None }
    }

    /// Notes that the client may have moved to another node. Returns whether to probe it.
    pub fn handle_doubt(&mut self, now: Moment) -> bool {
        self.doubted_at.is_none().then(|| self.doubted_at = Some(now)).is_some()
    }

    /// Notes any request or acknowledgement. Returns whether it settles a doubt. Only the answer
    /// to a probe does so at once: anything else may have been sent before the client moved.
    pub fn handle_activity(&mut self, answers_probe: bool, now: Moment) -> bool {
        (self.timeout_at, self.probed) = (now + PROBE_AFTER, false);
        self.doubted_at.take_if(|at| answers_probe || now.since(*at) > PROBE_TIMEOUT).is_some()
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
        if self.probed && now.since(self.timeout_at) < PAUSE {
            return Verdict::Dead;
        }
        (self.timeout_at, self.probed) = (now + PROBE_TIMEOUT, true);
        Verdict::Probe
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::START + Duration::from_secs(seconds)
    }

    #[test]
    fn a_silent_client_is_probed_and_then_dropped() {
        let mut liveness = Liveness::new(at(0));
        let verdicts = [19, 20, 24, 25].map(|second| liveness.handle_timeout(at(second)));
        assert_eq!(verdicts, [Verdict::Wait, Verdict::Probe, Verdict::Wait, Verdict::Dead]);
    }

    #[test]
    fn an_answer_starts_the_wait_again() {
        let mut liveness = Liveness::new(at(0));
        assert_eq!(liveness.handle_timeout(at(20)), Verdict::Probe);
        liveness.handle_activity(true, at(21));
        assert_eq!(liveness.handle_timeout(at(40)), Verdict::Wait);
        assert_eq!(liveness.handle_timeout(at(41)), Verdict::Probe);
    }

    #[test]
    fn a_doubt_is_settled_by_an_answer_or_by_much_later_activity() {
        let mut liveness = Liveness::new(at(0));
        assert!(liveness.handle_doubt(at(1)) && !liveness.handle_doubt(at(2)));
        assert!(!liveness.handle_activity(false, at(3)) && liveness.handle_activity(true, at(3)));
        assert!(liveness.handle_doubt(at(4)) && liveness.handle_activity(false, at(10)));
        assert!(!liveness.handle_activity(true, at(11)));
    }

    #[test]
    fn a_paused_server_asks_again() {
        let mut liveness = Liveness::new(at(0));
        let verdicts = [20, 90, 95].map(|second| liveness.handle_timeout(at(second)));
        assert_eq!(verdicts, [Verdict::Probe, Verdict::Probe, Verdict::Dead]);
    }
}
