//! Sets the node's phase from what the shards and the Raft group report about their data.

use std::time::{Duration, Instant};

use rollcall_core::runtime::{Lag, Signal};
use rollcall_transport::listener::Phase;

use super::NodeError;
use crate::cluster::NodeState;
use crate::raft::Freshness;

/// How long a node that is behind after a pause keeps its clients. Most nodes have caught up by
/// then, so their clients need not move.
const PAUSE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Readiness {
    /// How many shards lack data. The making of the administrator's account counts as one more.
    pub(crate) parts_waiting: usize,
    pub(crate) durable: Freshness,
    has_served: bool,
    /// Why the node is behind, and since when.
    behind: Option<(Lag, Instant)>,
}

impl Readiness {
    pub(crate) fn new(parts_waiting: usize) -> Self {
        Self { parts_waiting, durable: Freshness::Unknown, has_served: false, behind: None }
    }

    pub(crate) fn handle_signal(&mut self, signal: Signal) -> Result<(), NodeError> {
        match signal {
            Signal::Ready => self.parts_waiting -= 1,
            Signal::Stale => self.parts_waiting += 1,
            Signal::Died => return Err(NodeError::ThreadDied),
        }
        Ok(())
    }

    /// Sets the node's phase, and logs it if it has changed. Call this after each change to the
    /// fields.
    pub(crate) fn publish(&mut self, state: &NodeState) {
        let is_ready = self.parts_waiting == 0 && self.durable == Freshness::Fresh;
        let lag = match self.durable {
            Freshness::Behind(lag) => Some(lag),
            // A shard that has served loses its readiness only through a pause.
            _ => (self.has_served && !is_ready).then_some(Lag::Paused),
        };
        self.has_served |= is_ready;
        let since = self.behind.map_or_else(Instant::now, |(_, since)| since);
        self.behind = lag.map(|lag| (lag, since));

        if state.serving.set_phase(if is_ready { Phase::Ready } else { Phase::Starting }, lag) {
            match lag {
                Some(why) => tracing::warn!(%why, "this node is behind, and serves no client"),
                None if is_ready => tracing::info!("ready"),
                None => {}
            }
        }
    }

    /// Whether the node's clients should be sent to its peers.
    pub(crate) fn must_evict(&self) -> bool {
        self.behind
            .is_some_and(|(lag, since)| lag != Lag::Paused || since.elapsed() >= PAUSE_PATIENCE)
    }
}
