//! What a node's threads know about the node and its cluster.

use std::sync::atomic::{AtomicUsize, Ordering};

use rollcall_core::model::Origin;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Endpoint;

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
}

#[derive(Debug)]
pub struct NodeState {
    pub origin: Origin,
    /// Where clients and peers reach this node.
    pub address: Endpoint,
    pub phase: watch::Sender<Phase>,
    /// The other nodes: those in the list of members, and any more that have connected.
    pub peers: watch::Sender<Vec<Member>>,
    connections: AtomicUsize,
}

impl NodeState {
    pub fn new(origin: Origin, address: Endpoint) -> Self {
        let (phase, peers) = (watch::Sender::new(Phase::Starting), watch::Sender::default());
        Self { origin, address, phase, peers, connections: 0.into() }
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn report(&self) -> Report {
        Report {
            origin: self.origin,
            phase: self.phase(),
            connections: self.connections.load(Ordering::Relaxed),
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
