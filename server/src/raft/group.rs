//! This node's part in the group: who leads, and how a batch gets committed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{Config, Instant as _, RaftMetrics, SnapshotPolicy};
use rollcall_core::Unavailable;
use rollcall_core::durable::{Tables, Verdict};
use rollcall_core::runtime::Lag;
use rollcall_transport::peer::CallError;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::log::LogStore;
use super::machine::Sink;
use super::network::{Network, Request};
use super::snapshot::SnapshotFile;
use super::{Address, Batch, Raft, Store, Types, plan};
use crate::cluster::{Member, NodeState};

const HEARTBEAT_MS: u64 = 100;
/// The range of election timeouts. A follower that hears no leader waits for the longer time, and
/// then for a random time in the range, before it starts an election.
const ELECTION_MS: [u64; 2] = [300, 600];
/// How long a leader is assumed to be working after this node last heard from it. On the leader
/// itself, the time runs from when a quorum last answered.
const LEADER_LIFE: Duration = Duration::from_secs(1);
/// How long a write may take. That is long enough for an election, and within the 3 s after which
/// SDKs give up. A node that has had no leader for this long refuses writes at once.
const COMMIT_TIMEOUT: Duration = Duration::from_millis(2500);
/// How long a write still waits for the old leader's answer once there is a new leader. After an
/// orderly handover, the old leader answers within this time.
const HANDOVER_WAIT: Duration = Duration::from_millis(100);
const RETRY_WAIT: Duration = Duration::from_millis(10);

/// An entry's index, and what became of each of its writes.
type Receipt = (u64, Vec<Verdict>);

pub(super) struct Group {
    pub(super) raft: Raft,
    pub(super) log: LogStore,
    pub(super) tables: Rc<RefCell<Tables>>,
    pub(super) snapshot: Rc<SnapshotFile>,
    /// The index of the last applied entry that had writes.
    pub(super) last_write: Rc<Cell<u64>>,
    pub(super) state: Arc<NodeState>,
    pub(super) is_listed: watch::Receiver<bool>,
    network: Network,
    /// When this node last had a leader, or else when it started.
    led_at: Cell<Instant>,
}

impl Group {
    /// Starts Raft. Returns when the shards have every write that the store knows to be committed.
    pub(super) async fn start(
        store: Store,
        sink: Sink,
        state: Arc<NodeState>,
        is_listed: watch::Receiver<bool>,
    ) -> io::Result<Self> {
        let config = Config {
            heartbeat_interval: HEARTBEAT_MS,
            election_timeout_min: ELECTION_MS[0],
            election_timeout_max: ELECTION_MS[1],
            enable_pre_vote: Some(true),
            // `maintenance` compacts the log by its size in bytes, since one entry may hold one
            // write or thousands.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            // Without this, a follower that restarts from an old copy of its disk would make the
            // leader stop.
            allow_log_reversion: Some(true),
            backoff: Some("50ms 100ms ...200ms".into()),
            ..Config::default()
        };
        let id = state.origin.node.into();
        let (log, machine) = store.start(id, sink).await;
        let tables = machine.tables.clone();
        let snapshot = machine.file.clone();
        let last_write = machine.last_write.clone();
        let network = Network { state: state.clone(), log: log.clone() };
        let raft = Raft::new(id, config.into(), network.clone(), log.clone(), machine).await;
        let raft = raft.map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            raft,
            log,
            tables,
            snapshot,
            last_write,
            state,
            is_listed,
            network,
            led_at: Instant::now().into(),
        })
    }

    pub(super) fn id(&self) -> u64 {
        self.state.origin.node.into()
    }

    pub(super) fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// Returns the leader's id, if the leader has recently been seen to work.
    pub(super) fn leader(&self) -> Option<u64> {
        let leader = self.metrics(|metrics| {
            let heard_at = metrics.last_quorum_acked.or(metrics.last_leader_contact);
            let is_alone = metrics.membership_config.voter_ids().eq([self.id()]);
            let is_heard = heard_at.is_some_and(|at| at.elapsed() < LEADER_LIFE);
            metrics.current_leader.filter(|_| is_alone || is_heard)
        });
        leader.inspect(|_| self.led_at.set(Instant::now()))
    }

    pub(super) fn is_voter(&self) -> bool {
        self.raft.voter_ids().any(|voter| voter == self.id())
    }

    /// The index of the last entry that this node has applied.
    pub(super) fn applied_index(&self) -> u64 {
        self.metrics(|metrics| metrics.last_applied.map_or(0, |last| last.index))
    }

    /// The nodes of the cluster, this one first.
    pub(super) fn everyone(&self) -> Vec<Member> {
        let own = Member { is_listed: *self.is_listed.borrow(), ..self.state.as_member() };
        [own].into_iter().chain(self.state.peers.borrow().iter().cloned()).collect()
    }

    /// Whether the group's voters are a majority of the nodes in this node's list.
    pub(super) fn has_most_listed_nodes(&self) -> bool {
        let all = self.everyone();
        self.metrics(|metrics| {
            plan::has_most_listed_nodes(&all, metrics.membership_config.membership())
        })
    }

    /// Returns a reason if this node's data directory seems to come from another cluster, because
    /// listed peers are in a different group.
    pub(super) fn conflict(&self) -> Option<Lag> {
        let group = self.log.group()?;
        let mut peers = self.state.peers.borrow().clone();
        if plan::compare_with_rivals(group, &peers).is_lt() {
            return Some(Lag::Foreign);
        }
        // Only an operator can settle a tie between groups, for example by stopping the other
        // group's node. So peers that are out of reach do not count towards a tie.
        peers.retain(|peer| peer.report.is_some());
        let is_tied = plan::compare_with_rivals(group, &peers).is_le();
        (is_tied && !self.has_most_listed_nodes()).then_some(Lag::Rivalry)
    }

    /// Returns why a write would certainly fail now, or `None` if it is worth trying.
    pub(super) fn obstacle(&self) -> Option<Unavailable> {
        match self.log.group() {
            _ if self.log.is_disk_full() => Some(Unavailable::DiskFull),
            None if self.stands_alone() => None,
            _ if self.conflict().is_some() => Some(Unavailable::Foreign),
            _ if self.leader().is_some() || self.led_at.get().elapsed() < COMMIT_TIMEOUT => None,
            None => Some(Unavailable::NotFormed),
            Some(_) => Some(Unavailable::NoQuorum),
        }
    }

    /// Completes when a quorum has synced `batch`, and this node has applied it.
    pub(super) async fn commit(&self, batch: Batch) -> Result<Vec<Verdict>, Unavailable> {
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        // A lone node founds its group only at its first write. A node that was only tried out
        // alone can therefore still join a cluster.
        if self.log.group().is_none() && self.stands_alone() {
            self.found([(self.id(), self.state.address.to_string())].into()).await;
        }
        while Instant::now() + RETRY_WAIT < deadline {
            if let Some(obstacle) = self.obstacle() {
                return Err(obstacle);
            }
            match timeout_at(deadline, self.try_commit(&batch)).await {
                Ok(Err(Unavailable::NoQuorum)) => sleep(RETRY_WAIT).await,
                Ok(outcome) => return outcome,
                Err(_) => return Err(Unavailable::Unconfirmed),
            }
        }
        Err(if self.log.group().is_some() { Unavailable::NoQuorum } else { Unavailable::NotFormed })
    }

    /// Commits `batch` if this node is the leader. After [`Unavailable::NoQuorum`], the batch is in
    /// no log, so it is safe to send again.
    pub(super) async fn commit_as_leader(&self, batch: Batch) -> Result<Receipt, Unavailable> {
        if let Some(obstacle) = self.obstacle() {
            return Err(obstacle);
        }
        if self.leader() != Some(self.id()) {
            return Err(Unavailable::NoQuorum);
        }
        match self.raft.client_write(batch).await {
            Ok(written) => Ok((written.log_id.index, written.data)),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => {
                Err(Unavailable::NoQuorum)
            }
            Err(_) => Err(Unavailable::Unconfirmed),
        }
    }

    /// Starts a new group.
    pub(super) async fn found(&self, members: BTreeMap<u64, Address>) {
        self.log.adopt(fastrand::u64(..));
        self.led_at.set(Instant::now());
        if let Err(error) = self.raft.initialize(members).await {
            tracing::error!(%error, "cannot start the group for durable data");
        }
    }

    /// Completes if Raft has to stop, as after an error of the disk.
    pub(super) async fn failure(&self) -> io::Error {
        let mut changes = self.raft.server_metrics();
        while changes.changed().await.is_ok() {}
        io::Error::other(self.metrics(|metrics| match &metrics.running_state {
            Err(fatal) => fatal.to_string(),
            Ok(()) => "Raft has stopped".into(),
        }))
    }

    /// Whether this node's list of members has no other node, and no other node has connected.
    pub(super) fn stands_alone(&self) -> bool {
        self.state.raft.borrow().members == 1 && self.state.peers.borrow().is_empty()
    }

    async fn try_commit(&self, batch: &Batch) -> Result<Vec<Verdict>, Unavailable> {
        let leader = self.leader().ok_or(Unavailable::NoQuorum)?;
        if leader == self.id() {
            return Ok(self.commit_as_leader(batch.clone()).await?.1);
        }
        let request = Request::Commit(batch.clone());
        let call =
            self.network.call::<Result<Receipt, Unavailable>>(leader, &request, Bytes::new());
        // A leader that is cut off never answers. The wait ends when a new leader is known, so that
        // the client can try again sooner.
        let replaced = async {
            let is_replaced = |metrics: &RaftMetrics<Types>| {
                metrics.current_leader.is_some_and(|now| now != leader)
            };
            drop(self.raft.wait(None).metrics(is_replaced, "a new leader").await);
            sleep(HANDOVER_WAIT).await;
        };
        let answer = tokio::select! {
            biased;
            answer = call => answer,
            () = replaced => Err(CallError::Unanswered),
        };
        let (index, verdicts) = match answer {
            Ok(answer) => answer?,
            Err(CallError::Unreachable) => return Err(Unavailable::NoQuorum),
            Err(CallError::Unanswered) => return Err(Unavailable::Unconfirmed),
        };
        let mut progress = self.raft.watch_apply_progress();
        let applied =
            progress.wait_until(|last| last.is_some_and(|last| last.index >= index)).await;
        applied.map(|_| verdicts).map_err(|_| Unavailable::Unconfirmed)
    }
}
