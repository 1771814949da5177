//! The Raft group that keeps durable data the same on every node. A lone node is a group of one.
//!
//! ```text
//!  front threads ─ writes ─▶ proposer ─▶ leader ─▶ LogStore ─▶ Disk
//!                                           └────▶ Machine ─▶ shards, health checks
//! ```
//!
//! The whole group runs on one thread, except for the calls that block on the disk.

mod backup;
mod disk;
mod freshness;
mod group;
mod log;
mod machine;
mod maintenance;
mod network;
mod plan;
mod proposer;
mod runtime;
#[cfg(test)]
mod simulation;
mod snapshot;
mod store;
mod volume;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

pub(crate) use freshness::Freshness;
use group::Group;
use maintenance::Compaction;
use openraft::type_config::alias;
use rollcall_core::Registry;
use rollcall_core::durable::{Changes, Verdict};
use rollcall_core::runtime::{Connector, DurableRequest};
use rollcall_transport::listener;
use rollcall_transport::worker::Worker;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub(crate) use store::{Store, StoreError};
use tokio::sync::watch;

use crate::cluster::NodeState;
use crate::health_check::Facts;

/// How long a stopping node waits for its disk.
const LAST_SYNC_TIMEOUT: Duration = Duration::from_secs(1);

openraft::declare_raft_types!(
    Types: D = Batch, R = Vec<Verdict>, NodeId = u64, Node = Address, AsyncRuntime = runtime::Runtime
);

/// A node's entry in the list of members. Calls are routed by node id, so the address serves only
/// to match a Raft member to its entry while the node is out of reach.
type Address = String;
type Raft = openraft::Raft<Types, machine::Machine>;
type Entry = alias::EntryOf<Types>;
type LogId = alias::LogIdOf<Types>;
type Vote = alias::VoteOf<Types>;
type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// The writes of one log entry, as a JSON list. The node that receives them from clients encodes
/// them once, and the disk and the peers get those same bytes.
#[derive(Clone, Serialize, Deserialize)]
struct Batch(Arc<RawValue>);

/// Writes may hold passwords, so only their size is shown.
impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.get().len())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What the group's thread is connected to.
pub(crate) struct Wiring {
    pub(crate) connector: Connector,
    pub(crate) requests: flume::Receiver<DurableRequest>,
    pub(crate) state: Arc<NodeState>,
    /// Whether this node is still in its own list of members.
    pub(crate) is_listed: watch::Receiver<bool>,
    pub(crate) health_checks: flume::Sender<Facts>,
    pub(crate) freshness: watch::Sender<Freshness>,
}

/// Runs this node's part of the group on a thread of its own.
pub(crate) fn start(
    store: Store,
    Wiring { connector, requests, state, is_listed, health_checks, freshness }: Wiring,
    on_death: impl FnOnce() + Send + 'static,
) -> io::Result<Worker> {
    Worker::spawn("raft", on_death, async move |mut stopped| {
        let (registry, driver) = connector.attach(listener::wake_after_io);
        tokio::task::spawn_local(driver);
        let sink = sink(registry.clone(), health_checks);
        let group = tokio::select! {
            group = Group::start(store, sink, state, is_listed) => Rc::new(group?),
            _ = &mut stopped => return Ok(()),
        };
        let (verdicts, fresh) = watch::channel(Freshness::Unknown);
        tokio::select! {
            _ = stopped => {}
            () = announce(fresh, &freshness, &registry) => {}
            () = maintenance::sweep_overlays(&group, &registry) => {}
            error = run(&group, requests, Compaction::DEFAULT, &verdicts) => return Err(error),
        }
        let _ = tokio::time::timeout(LAST_SYNC_TIMEOUT, group.log.save_hard_state()).await;
        Ok(())
    })
}

/// Does this node's work in the group. Completes only if Raft has to stop, as after a disk error.
async fn run(
    group: &Rc<Group>,
    requests: flume::Receiver<DurableRequest>,
    compaction: Compaction,
    freshness: &watch::Sender<Freshness>,
) -> io::Error {
    let work = async {
        tokio::join!(
            network::serve(group),
            proposer::serve(group, requests),
            maintenance::run(group, compaction),
            freshness::run(group, freshness),
        );
        std::future::pending().await
    };
    tokio::select! {
        biased;
        error = group.failure() => error,
        never = work => never,
    }
}

/// Passes each change of freshness on to the node, which sets its readiness by it.
async fn announce(
    mut verdicts: watch::Receiver<Freshness>,
    node: &watch::Sender<Freshness>,
    registry: &Registry,
) {
    while verdicts.changed().await.is_ok() {
        let freshness = *verdicts.borrow_and_update();
        if freshness == Freshness::Fresh {
            // Replaying the journal and the log has created services whose instances left long ago.
            // They are hidden before any client can see them.
            registry.unlist_empty_services().await;
        }
        node.send_replace(freshness);
    }
}

/// Makes the callback that passes applied changes to the shards and the health checks.
fn sink(registry: Registry, health_checks: flume::Sender<Facts>) -> machine::Sink {
    Box::new(move |changes: Changes| {
        // This fails only while the node is stopping.
        if !changes.facts.is_empty() {
            let _ = health_checks.send(changes.facts.clone());
        }
        let registry = registry.clone();
        Box::pin(async move { registry.apply(changes).await })
    })
}
