//! A node from its start to its stop. `start` wires the threads together, and this file looks after
//! the running node.

mod administrator;
mod certificates;
mod clock_file;
mod data_dir;
mod error;
mod open_files;
mod readiness;
mod settings;
mod start;
mod transports;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clock_file::ClockFile;
use data_dir::DataDir;
pub use error::NodeError;
use readiness::Readiness;
use rollcall_core::runtime::{Clock, Lag, Leaving, Relocation, Shards, Signal};
use rollcall_transport::listener::{Fronts, Phase};
use rollcall_transport::worker::Worker;
pub use settings::Settings;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};
pub use transports::http_routes;

use crate::admin::Admin;
use crate::cluster::NodeState;
use crate::cluster::balance::{self, Balancer};
use crate::raft::Freshness;

/// A draining node fails its readiness probe for at least this long, so that load balancers notice.
const DRAIN_MIN: Duration = Duration::from_secs(1);
/// The longest that a draining node waits for its clients to leave. Some SDKs never do.
const DRAIN_MAX: Duration = Duration::from_secs(3);
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// Makes a stopped node's copy of the durable data the start of a new cluster.
pub(crate) fn recover(data_dir: &Path) -> Result<(), NodeError> {
    DataDir::recover(data_dir)
        .map_err(|source| NodeError::DataDir { path: data_dir.into(), source })
}

/// A running node. Dropping it closes its connections and waits for its threads.
#[derive(Debug)]
pub struct Node {
    // Fields are dropped in order, and the shards must stop first. If connections closed before
    // that, their instances would be deregistered, in the journal and on the peers too.
    _shards: Shards,
    fronts: Fronts,
    _workers: Vec<Worker>,
    /// Background tasks. A task that ends with an error stops the node.
    tasks: JoinSet<Result<(), NodeError>>,
    _data_dir: DataDir,
    state: Arc<NodeState>,
    admin: Arc<Admin>,
    clock: Arc<Clock>,
    signals: flume::Receiver<Signal>,
    clock_file: ClockFile,
    freshness: watch::Receiver<Freshness>,
    readiness: Readiness,
    balancer: Balancer,
}

impl Node {
    /// The levels of logging that operators ask for.
    pub fn log_levels(&self) -> watch::Receiver<Option<tracing::Level>> {
        self.admin.log_level.subscribe()
    }

    /// Watches the node's phase, and the reason if it is behind its cluster.
    pub fn phases(&self) -> watch::Receiver<(Phase, Option<Lag>)> {
        self.state.serving.phases()
    }

    /// Keeps the node's readiness up to date, balances its clients and saves its date. Completes
    /// only if the node can no longer serve.
    pub async fn run(&mut self) -> NodeError {
        let mut steps = interval(balance::STEP_INTERVAL);
        steps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let outcome = tokio::select! {
                signal = self.signals.recv_async() => {
                    self.readiness.handle_signal(signal.unwrap_or(Signal::Died))
                }
                Ok(()) = self.freshness.changed() => Ok(()),
                Some(ended) = self.tasks.join_next() => ended.unwrap_or(Err(NodeError::ThreadDied)),
                Ok(order) = self.admin.relocations.recv_async() => {
                    self.fronts.relocate(&order);
                    Ok(())
                }
                _ = steps.tick() => {
                    self.check_clock();
                    self.balance();
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                return error;
            }
            self.readiness.durable = *self.freshness.borrow();
            self.readiness.publish(&self.state);
            if self.readiness.must_evict() {
                self.send_clients_away(Leaving::All);
            }
        }
    }

    fn check_clock(&self) {
        if let Some(step_us) = self.clock.check_system() {
            let seconds = (step_us as f64 / 1e6).round();
            tracing::warn!(seconds, "the system's clock has stepped; lists and tokens ignore that");
        }
        self.clock_file.save(&self.clock);
    }

    fn balance(&mut self) {
        let state = &self.state;
        let now = self.clock.now().moment;
        if let Some(order) =
            self.balancer.step(state.serving.connections(), &state.peers.borrow(), now)
        {
            self.fronts.relocate(&order);
        }
    }

    /// Asks the clients that `who` selects to move to a peer. Returns whether any peer is ready to
    /// take them.
    fn send_clients_away(&self, who: Leaving) -> bool {
        let targets = self.state.targets(usize::MAX);
        let has_targets = !targets.is_empty();
        if has_targets {
            self.fronts.relocate(&Relocation { who, targets });
        }
        has_targets
    }

    /// Sends the node's clients to its peers, if it has any that are ready, and stops it.
    pub async fn drain(self) {
        // A starting node has no clients to move. It must not enter the draining phase, in which it
        // would answer queries from incomplete data.
        if self.state.serving.phase() == Phase::Starting {
            return;
        }
        self.state.serving.set_phase(Phase::Draining, None);
        let connections = self.state.serving.connections();
        let opened_before = self.clock.now().moment + DRAIN_MAX;
        if !self.send_clients_away(Leaving::Some { count: usize::MAX, opened_before }) {
            return;
        }
        tracing::info!(connections, "draining");
        let started = Instant::now();
        sleep(DRAIN_MIN).await;
        while self.state.serving.connections() > 0 && started.elapsed() < DRAIN_MAX {
            sleep(DRAIN_POLL).await;
        }
    }
}
