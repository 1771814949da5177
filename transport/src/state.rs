//! What a node's threads know about the node and its cluster.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rollcall_core::Unavailable;
use rollcall_core::durable::WRITE_FORMAT;
use rollcall_core::runtime::Lag;
use rollcall_model::Origin;
use rollcall_wire::Endpoint;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::peers::PeerRpc;

/// Long enough for every peer to have seen a report of it, and acted on that.
const SHEDDING_SHOWS_FOR: Duration = Duration::from_secs(3);

/// Where a node is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It lacks some of the cluster's data, and serves no client. A node that has fallen behind
    /// comes back to this phase.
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
    /// The Raft group that this node was last known to be in.
    pub group: Option<u64>,
    /// `None` while it is out of reach.
    pub report: Option<Report>,
}

impl Member {
    /// A listed node that is in reach.
    pub fn new(address: Endpoint, report: Report) -> Self {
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
pub struct Report {
    pub origin: Origin,
    pub phase: Phase,
    /// Why it is behind its cluster, if it knows that it is.
    #[serde(default)]
    pub lag: Option<Lag>,
    /// The latest [`WRITE_FORMAT`] that it can apply.
    #[serde(default)]
    pub write_format: u32,
    /// Its gRPC clients.
    pub connections: usize,
    /// Whether it has just turned clients away.
    pub is_shedding: bool,
    #[serde(rename = "standing")]
    pub raft: RaftStatus,
}

/// A node's place in the Raft group that holds durable data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RaftStatus {
    /// Chosen at random when a group is founded. `None` until the node is in one.
    pub group: Option<u64>,
    pub role: Role,
    /// Whether it has a leader, and room on its disk.
    pub can_write: bool,
    /// How many nodes its list of members has, or 0 if it is no longer one of them.
    pub members: usize,
    /// A hash of which nodes those are, once it has met them all.
    pub roster: Option<u64>,
    /// The index of the last entry with writes that it has applied. A node of the same group that
    /// has not got so far is behind.
    #[serde(default)]
    pub last_write: u64,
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
    /// The other nodes: those in the list of members, and any more that have connected.
    pub peers: watch::Sender<Vec<Member>>,
    pub raft: watch::Sender<RaftStatus>,
    pub rpc: PeerRpc,
    phase: watch::Sender<(Phase, Option<Lag>)>,
    /// Whether the phase is `Starting`. Every request asks, so it is kept where that takes no lock.
    is_starting: AtomicBool,
    created_at: Instant,
    /// When the node stops serving unless its lease is renewed, in milliseconds after `created_at`.
    lease_end_ms: AtomicU64,
    connections: AtomicUsize,
    log_index: AtomicU64,
    shed_at: Mutex<Option<Instant>>,
}

impl NodeState {
    pub fn new(origin: Origin, address: Endpoint) -> Self {
        Self {
            origin,
            address,
            peers: watch::Sender::default(),
            raft: watch::Sender::default(),
            rpc: PeerRpc::default(),
            phase: watch::Sender::new((Phase::Starting, None)),
            is_starting: AtomicBool::new(true),
            created_at: Instant::now(),
            lease_end_ms: AtomicU64::new(u64::MAX),
            connections: AtomicUsize::default(),
            log_index: AtomicU64::default(),
            shed_at: Mutex::default(),
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase_and_lag().0
    }

    /// Follows the phase, and the reason why the node is behind.
    pub fn phases(&self) -> watch::Receiver<(Phase, Option<Lag>)> {
        self.phase.subscribe()
    }

    /// Returns whether this is a change.
    pub fn set_phase(&self, phase: Phase, lag: Option<Lag>) -> bool {
        self.is_starting.store(phase == Phase::Starting, Ordering::Relaxed);
        self.phase.send_if_modified(|now| std::mem::replace(now, (phase, lag)) != (phase, lag))
    }

    /// Lets the node serve until `end`, or with `None` for good.
    ///
    /// When a process resumes from a pause, requests are already waiting in its sockets. The lease
    /// has then run out, so they are refused even before any thread has noticed the pause.
    pub fn renew_lease(&self, end: Option<Instant>) {
        let end_ms = end.map_or(u64::MAX, |end| (end - self.created_at).as_millis() as u64);
        self.lease_end_ms.store(end_ms, Ordering::Relaxed);
    }

    /// Refuses while the node's data may be incomplete.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        if !self.is_starting.load(Ordering::Relaxed) && self.has_lease() {
            return Ok(());
        }
        Err(self.phase_and_lag().1.map_or(Unavailable::Starting, Unavailable::Behind))
    }

    fn has_lease(&self) -> bool {
        let end_ms = self.lease_end_ms.load(Ordering::Relaxed);
        end_ms == u64::MAX || self.created_at.elapsed() < Duration::from_millis(end_ms)
    }

    fn phase_and_lag(&self) -> (Phase, Option<Lag>) {
        match *self.phase.borrow() {
            (Phase::Ready, _) if !self.has_lease() => (Phase::Starting, Some(Lag::Paused)),
            set => set,
        }
    }

    pub fn report(&self) -> Report {
        let (phase, lag) = self.phase_and_lag();
        Report {
            origin: self.origin,
            phase,
            lag,
            write_format: WRITE_FORMAT,
            connections: self.connections.load(Ordering::Relaxed),
            is_shedding: self.shed_at.lock().is_some_and(|at| at.elapsed() < SHEDDING_SHOWS_FOR),
            raft: *self.raft.borrow(),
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
        Member::new(self.address.clone(), self.report())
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

    /// Whether a peer in reach runs a release that would stop at some of this one's writes.
    pub(crate) fn has_older_peer(&self) -> bool {
        let is_older = |peer: &Member| peer.report.is_some_and(|it| it.write_format < WRITE_FORMAT);
        self.peers.borrow().iter().any(is_older)
    }

    /// Notes that a request was turned away, which may have been a beat.
    pub(crate) fn note_shedding(&self) {
        let before = self.shed_at.lock().replace(Instant::now());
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
