//! What a node's threads know about the node and its cluster.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rollcall_core::model::Origin;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::peers::Calls;
use crate::{Endpoint, lock};

/// Long enough for every peer to have seen a report of it, and acted on that.
const SHEDDING_SHOWS_FOR: Duration = Duration::from_secs(3);

/// Where a node is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It lacks the cluster's data, and serves no client.
    Starting,
    Ready,
    /// It is sending its clients elsewhere, and takes no new gRPC connection.
    Draining,
}

/// A node of the cluster as this one sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub address: Endpoint,
    /// Whether it is in this node's list of members, rather than only connected.
    pub is_listed: bool,
    /// The node that last answered at the address.
    pub node: Option<u32>,
    /// `None` while it is out of reach.
    pub report: Option<Report>,
}

/// What a node says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub origin: Origin,
    pub phase: Phase,
    /// Its gRPC clients.
    pub connections: usize,
    /// Whether it has just turned clients away.
    pub is_shedding: bool,
    pub standing: Standing,
}

/// A node's place in the Raft group that holds durable data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Chosen at random when a group is founded. `None` until the node is in one.
    pub group: Option<u64>,
    pub role: Role,
    /// Whether it has a leader, and room on its disk.
    pub can_write: bool,
    /// How many nodes its list of members has, or 0 if it is no longer one of them.
    pub members: usize,
    /// A hash of which nodes those are, once it has met them all.
    pub roster: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It has no vote.
    #[default]
    Learner,
    Follower,
    Leader,
}

/// The ready peers that have fewer than `connections_max` clients, the emptiest first.
pub fn targets(peers: &[Member], connections_max: usize) -> Vec<(String, u16)> {
    let has_room =
        |report: &Report| report.phase == Phase::Ready && report.connections < connections_max;
    let roomy = peers.iter().filter_map(|peer| Some((peer, peer.report.filter(has_room)?)));
    let mut roomy = Vec::from_iter(roomy);
    roomy.sort_by_key(|(_, report)| report.connections);
    roomy.iter().map(|(peer, _)| (peer.address.host().into(), peer.address.http().1)).collect()
}

#[derive(Debug)]
pub struct NodeState {
    pub origin: Origin,
    /// Where clients and peers reach this node.
    pub address: Endpoint,
    pub phase: watch::Sender<Phase>,
    /// The other nodes: those in the list of members, and any more that have connected.
    pub peers: watch::Sender<Vec<Member>>,
    pub standing: watch::Sender<Standing>,
    pub calls: Calls,
    connections: AtomicUsize,
    log_index: AtomicU64,
    shed_at: Mutex<Option<Instant>>,
}

impl NodeState {
    pub fn new(origin: Origin, address: Endpoint) -> Self {
        let (phase, peers) = (watch::Sender::new(Phase::Starting), watch::Sender::default());
        let (standing, calls, connections, log_index, shed_at) = Default::default();
        Self { origin, address, phase, peers, standing, calls, connections, log_index, shed_at }
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn report(&self) -> Report {
        Report {
            origin: self.origin,
            phase: self.phase(),
            connections: self.connections.load(Ordering::Relaxed),
            is_shedding: lock(&self.shed_at).is_some_and(|at| at.elapsed() < SHEDDING_SHOWS_FOR),
            standing: *self.standing.borrow(),
        }
    }

    /// The last entry of the Raft log that this node has applied.
    pub fn log_index(&self) -> u64 {
        self.log_index.load(Ordering::Relaxed)
    }

    pub fn set_log_index(&self, index: u64) {
        self.log_index.store(index, Ordering::Relaxed);
    }

    pub fn as_member(&self) -> Member {
        let (address, node) = (self.address.clone(), Some(self.origin.node));
        Member { address, is_listed: true, node, report: Some(self.report()) }
    }

    /// In order of address, this node included.
    pub fn members(&self) -> Vec<Member> {
        let mut members = self.peers.borrow().clone();
        members.push(self.as_member());
        members.sort_by(|a, b| a.address.cmp(&b.address));
        members
    }

    /// Where to send clients: see [`targets`].
    pub(crate) fn targets(&self, connections_max: usize) -> Vec<(String, u16)> {
        targets(&self.peers.borrow(), connections_max)
    }

    /// Notes that a request was turned away, which may have been a beat.
    pub(crate) fn note_shedding(&self) {
        let before = lock(&self.shed_at).replace(Instant::now());
        if before.is_none_or(|at| at.elapsed() >= SHEDDING_SHOWS_FOR) {
            tracing::warn!("turning clients away, for --max-connections, load or wrong passwords");
        }
    }

    /// Counts a gRPC connection for as long as the result is kept.
    pub(crate) fn count_connection(&self) -> impl Drop {
        struct Counted<'a>(&'a AtomicUsize);

        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        self.connections.fetch_add(1, Ordering::Relaxed);
        Counted(&self.connections)
    }
}
