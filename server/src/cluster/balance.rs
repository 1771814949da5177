//! Spreads gRPC clients out again after a node has joined or come back.
//!
//! A client gets no pushes for a few seconds while it moves. So clients are moved slowly, only
//! after a node has joined, and at most once each for every join.

use std::collections::BTreeSet;
use std::time::Duration;

use rollcall_core::runtime::{Leaving, Relocation};
use rollcall_core::time::Moment;
use rollcall_model::Origin;
use rollcall_transport::listener::Phase;

use crate::cluster::{Member, Report, targets};

/// How often [`Balancer::step`] is to be called.
pub(crate) const STEP_INTERVAL: Duration = Duration::from_secs(1);
/// The cluster must have been unchanged for this long, so that a rolling restart has finished.
const SETTLE_TIME: Duration = Duration::from_secs(10);
/// A node may keep this many percent more clients than the mean.
const TOLERANCE_PERCENT: usize = 5;
/// A node moves at most this percentage of its clients in a step, but at least one client.
const STEP_PERCENT: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Balancer {
    /// The peers that were ready at the last step.
    ready: BTreeSet<Origin>,
    /// When the set of ready peers last changed.
    changed_at: Moment,
    /// When a peer last became ready. Only connections that are older are moved.
    joined_at: Moment,
}

impl Balancer {
    /// Decides whether some of this node's `connections` should move now, and to which peers.
    pub(crate) fn step(
        &mut self,
        connections: usize,
        peers: &[Member],
        now: Moment,
    ) -> Option<Relocation> {
        let origins: BTreeSet<_> = ready(peers).map(|(_, report)| report.origin).collect();
        if origins != self.ready {
            self.changed_at = now;
            let has_new_node = !origins.is_subset(&self.ready);
            if has_new_node {
                self.joined_at = now;
            }
            self.ready = origins;
        }
        let total = connections + ready(peers).map(|(_, report)| report.connections).sum::<usize>();
        let mean = total.div_ceil(self.ready.len() + 1);
        let excess = connections.saturating_sub(mean + mean * TOLERANCE_PERCENT / 100);
        if excess == 0 || now.since(self.changed_at) < SETTLE_TIME {
            return None;
        }
        let count = excess.min((connections * STEP_PERCENT / 100).max(1));
        let who = Leaving::Some { count, opened_before: self.joined_at };
        Some(Relocation { who, targets: targets(peers, mean) })
    }
}

fn ready(peers: &[Member]) -> impl Iterator<Item = (&Member, Report)> {
    peers
        .iter()
        .filter_map(|peer| Some((peer, peer.report.filter(|report| report.phase == Phase::Ready)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peer(node: u32, connections: usize) -> Member {
        let report = Report {
            origin: Origin { node, run: 0 },
            phase: Phase::Ready,
            lag: None,
            write_format: 0,
            connections,
            is_shedding: false,
            raft: Default::default(),
        };
        Member::new(format!("127.0.0.{node}").parse().unwrap(), report)
    }

    #[test]
    fn clients_move_gradually_to_a_node_that_has_joined_until_all_are_level() {
        let mut balancer = Balancer::default();
        let mut own = 3000;
        let mut joined = 0;
        let at = |second| Moment::START + Duration::from_secs(second);
        let mut moves = Vec::new();
        for second in 0..120 {
            let order = balancer.step(own, &[peer(2, 1500), peer(3, joined)], at(second));
            let Some(Relocation { who: Leaving::Some { count, opened_before }, targets }) = order
            else {
                continue;
            };
            assert_eq!((opened_before, targets), (at(0), vec![("127.0.0.3".into(), 8848)]));
            own -= count;
            joined += count;
            moves.push((second, count));
        }
        assert_eq!((moves[0], moves.len(), own), ((10, 60), 33, 1575));
    }
}
