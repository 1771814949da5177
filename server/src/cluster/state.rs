//! What a node's threads know about the node and its cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rollcall_core::durable::WRITE_FORMAT;
use rollcall_core::runtime::Lag;
use rollcall_model::Origin;
use rollcall_transport::listener::{Phase, ServingState};
use rollcall_transport::peer::PeerRpc;
use rollcall_wire::Endpoint;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// A node of the cluster as this one sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) address: Endpoint,
    /// Whether the member is in this node's `cluster.conf`. A node that is not listed is still
    /// known while it is connected.
    pub(crate) is_listed: bool,
    /// The id of the node that last answered at the address.
    pub(crate) node: Option<u32>,
    /// The Raft group that the member was last known to be in.
    pub(crate) group: Option<u64>,
    /// The member's latest report, or `None` while it is out of reach.
    pub(crate) report: Option<Report>,
}

impl Member {
    /// A listed node that is in reach.
    pub(crate) fn new(address: Endpoint, report: Report) -> Self {
        Self {
            address,
            is_listed: true,
            node: Some(report.origin.node),
            group: report.raft.group,
            report: Some(report),
        }
    }
}

/// What a node says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) origin: Origin,
    pub(crate) phase: Phase,
    /// Why the node is behind its cluster, if it knows that it is.
    #[serde(default)]
    pub(crate) lag: Option<Lag>,
    /// The latest [`WRITE_FORMAT`] that the node can apply.
    #[serde(default)]
    pub(crate) write_format: u32,
    /// How many gRPC clients the node has.
    pub(crate) connections: usize,
    /// Whether the node has just refused clients because of overload.
    pub(crate) is_shedding: bool,
    /// The name on the wire is the one that nodes of earlier releases read.
    #[serde(rename = "standing")]
    pub(crate) raft: RaftStatus,
}

/// A node's place in the Raft group that holds durable data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RaftStatus {
    /// The group's id, which is chosen at random when the group is founded. It is `None` until the
    /// node is in a group.
    pub(crate) group: Option<u64>,
    pub(crate) role: Role,
    /// Whether the node has a leader, and room on its disk.
    pub(crate) can_write: bool,
    /// How many nodes this node's list of members has, or 0 if the node is no longer in that list.
    pub(crate) members: usize,
    /// A hash of the ids of the listed nodes, once this node has met them all. Nodes compare it
    /// before they found a group, to be sure that they have the same list.
    pub(crate) roster: Option<u64>,
    /// The index of the last entry with writes that the node has applied. A node of the same group
    /// that has not got so far is behind.
    #[serde(default)]
    pub(crate) last_write: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// The node has no vote.
    #[default]
    Learner,
    Follower,
    Leader,
}

/// Returns the host and HTTP port of each ready peer that has fewer than `connections_max` clients.
/// The peer with the fewest comes first.
pub(crate) fn targets(peers: &[Member], connections_max: usize) -> Vec<(String, u16)> {
    let has_room =
        |report: &Report| report.phase == Phase::Ready && report.connections < connections_max;
    let roomy = peers.iter().filter_map(|peer| Some((peer, peer.report.filter(has_room)?)));
    let mut roomy = Vec::from_iter(roomy);
    roomy.sort_by_key(|(_, report)| report.connections);
    roomy.iter().map(|(peer, _)| (peer.address.host().into(), peer.address.http().1)).collect()
}

#[derive(Debug)]
pub(crate) struct NodeState {
    pub(crate) origin: Origin,
    /// Where clients and peers reach this node.
    pub(crate) address: Endpoint,
    /// The other nodes: those in the list of members, and any more that have connected.
    pub(crate) peers: watch::Sender<Vec<Member>>,
    pub(crate) raft: watch::Sender<RaftStatus>,
    pub(crate) rpc: Arc<PeerRpc>,
    pub(crate) serving: Arc<ServingState>,
    log_index: AtomicU64,
}

impl NodeState {
    pub(crate) fn new(origin: Origin, address: Endpoint) -> Self {
        Self {
            origin,
            address,
            peers: watch::Sender::default(),
            raft: watch::Sender::default(),
            rpc: Arc::default(),
            serving: Arc::default(),
            log_index: AtomicU64::default(),
        }
    }

    pub(crate) fn report(&self) -> Report {
        let (phase, lag) = self.serving.phase_and_lag();
        Report {
            origin: self.origin,
            phase,
            lag,
            write_format: WRITE_FORMAT,
            connections: self.serving.connections(),
            is_shedding: self.serving.is_shedding(),
            raft: *self.raft.borrow(),
        }
    }

    /// The last entry of the Raft log that this node has applied.
    pub(crate) fn log_index(&self) -> u64 {
        self.log_index.load(Ordering::Relaxed)
    }

    pub(crate) fn set_log_index(&self, index: u64) {
        self.log_index.store(index, Ordering::Relaxed);
    }

    pub(crate) fn as_member(&self) -> Member {
        Member::new(self.address.clone(), self.report())
    }

    /// Returns all nodes in order of address, this one included.
    pub(crate) fn members(&self) -> Vec<Member> {
        let mut members = self.peers.borrow().clone();
        members.push(self.as_member());
        members.sort_by(|a, b| a.address.cmp(&b.address));
        members
    }

    /// Returns the peers to which clients can be sent. See [`targets`].
    pub(crate) fn targets(&self, connections_max: usize) -> Vec<(String, u16)> {
        targets(&self.peers.borrow(), connections_max)
    }

    /// Replaces the list of peers, and wakes its watchers if it has changed.
    pub(crate) fn set_peers(&self, new: Vec<Member>) {
        let is_older = |peer: &Member| peer.report.is_some_and(|it| it.write_format < WRITE_FORMAT);
        self.serving.set_has_older_peer(new.iter().any(is_older));
        self.peers.send_if_modified(|peers| {
            let has_changed = *peers != new;
            *peers = new;
            has_changed
        });
    }
}

#[cfg(test)]
mod tests {
    use rollcall_model::{InstanceSpec, Invalid};

    use super::*;

    #[test]
    fn an_unusual_weight_waits_until_all_peers_are_upgraded() {
        let address = "127.0.0.1".parse().unwrap();
        let state = NodeState::new(Origin { node: 1, run: 0 }, address);
        let verdicts = |peer: Report| {
            state.set_peers(vec![Member::new("127.0.0.2".parse().unwrap(), peer)]);
            [1.0, 20_000.0].map(|weight| {
                let spec =
                    InstanceSpec { weight, ..InstanceSpec::at("127.0.0.2:80".parse().unwrap()) };
                state.serving.check_weight(&spec.validate().unwrap())
            })
        };
        let older = Report { write_format: 0, ..state.report() };
        assert_eq!(verdicts(older), [Ok(()), Err(Invalid::Weight)]);
        assert_eq!(verdicts(state.report()), [Ok(()), Ok(())]);
    }
}
