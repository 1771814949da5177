//! Decides whether this node's durable data is fresh enough to serve.
//!
//! A node *catches up* when it starts: it commits an empty batch, and once that is applied, it has
//! every write that was acknowledged before. The node then serves until it knows that it is behind,
//! and catches up again. A node that merely cannot reach a majority does not know of any missed
//! write, so it goes on serving.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use openraft::RaftMetrics;
use rollcall_core::Unavailable;
use rollcall_core::runtime::Lag;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::group::Group;
use super::{Batch, Types};

const REVIEW_INTERVAL: Duration = Duration::from_millis(200);
/// How long a node may lack a write that it knows of. A ready node promises to be at most 5 s
/// behind, and the rest of that time is for news of the write to reach it.
const LAG_MAX: Duration = Duration::from_millis(3500);
/// A node that has not run for this long cannot tell what it has missed.
const PAUSE_MIN: Duration = Duration::from_secs(4);
/// A node that finds no leader in this time serves the data that it has, unless it knows of writes
/// that it lacks.
const LEADER_WAIT: Duration = Duration::from_secs(3);
/// The least time for which a node counts as behind. After a pause, this gives its shards time to
/// notice the pause too.
const BEHIND_MIN: Duration = Duration::from_secs(1);
const RETRY_WAIT: Duration = Duration::from_millis(50);

/// How a node's durable data compares with its cluster's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// The node has just started.
    #[default]
    Unknown,
    Fresh,
    Behind(Lag),
}

/// Keeps `freshness` up to date. While the data is fresh, it also extends the time until which the
/// node may serve, so that a node which wakes from a long pause refuses clients at once. Never
/// completes.
pub(super) async fn run(group: &Group, freshness: &watch::Sender<Freshness>) {
    let backlog = RefCell::new(Backlog::default());
    let mut catching_up = pin!(catch_up(group, &backlog, Freshness::Unknown).fuse());
    let mut reviewed_at = Instant::now();
    loop {
        let _ = timeout(REVIEW_INTERVAL, &mut catching_up).await;
        let was_paused = reviewed_at.elapsed() >= PAUSE_MIN && !group.stands_alone();
        reviewed_at = Instant::now();
        backlog.borrow_mut().update(group);

        let lag = if was_paused { Some(Lag::Paused) } else { diagnose(group, &backlog.borrow()) };
        let before = *freshness.borrow();
        let now = match lag {
            Some(lag) => Freshness::Behind(lag),
            None if catching_up.is_terminated() => Freshness::Fresh,
            None => before,
        };
        if was_paused || lag.is_some() && catching_up.is_terminated() {
            catching_up.set(catch_up(group, &backlog, now).fuse());
        }
        if now == Freshness::Fresh {
            let lease_end = (!group.stands_alone()).then_some(reviewed_at + PAUSE_MIN);
            group.state.serving.renew_lease(lease_end);
        }
        if now != before {
            freshness.send_replace(now);
        }
    }
}

/// Returns why this node is behind, or `None` if it does not know that it is.
fn diagnose(group: &Group, backlog: &Backlog) -> Option<Lag> {
    if let Some(conflict) = group.conflict() {
        Some(conflict)
    } else if !backlog.is_overdue() {
        None
    } else if group.log.is_disk_full() {
        Some(Lag::DiskFull)
    } else if group.leader().is_none() {
        Some(Lag::NoLeader)
    } else {
        Some(Lag::Slow)
    }
}

/// Completes when this node shows every write that was acknowledged before the call, or has all that
/// it knows of and cannot ask a leader for more.
async fn catch_up(group: &Group, backlog: &RefCell<Backlog>, from: Freshness) {
    let is_starting = from == Freshness::Unknown;
    if !is_starting {
        sleep(BEHIND_MIN).await;
    }
    // Wait until the peer link has published the listed peers. Before that, the list is empty, and
    // it would seem that all peers have been heard.
    let is_looking = |peers: &Vec<_>| !peers.is_empty() || group.state.raft.borrow().members <= 1;
    let _ = group.state.peers.subscribe().wait_for(is_looking).await;

    let deadline = Instant::now() + LEADER_WAIT;
    loop {
        let is_late = Instant::now() > deadline;
        let has_heard_all = group.state.peers.borrow().iter().all(|peer| peer.report.is_some());
        let lacks_nothing_known = || {
            backlog.borrow_mut().update(group);
            backlog.borrow().is_empty()
        };
        if group.log.group().is_none() {
            // A peer that is in a group will soon bring this node into it.
            let is_awaited = group.state.peers.borrow().iter().any(|peer| peer.group.is_some());
            if (is_late || has_heard_all && !is_awaited) && lacks_nothing_known() {
                return;
            }
        } else if is_late || has_heard_all || group.has_most_listed_nodes() {
            // Committing waits for one of these conditions. Before that, this node's group could be
            // from another cluster's data directory, which no peer has had the chance to dispute.
            match group.commit(Batch::empty()).await {
                Ok(_) if is_starting => return wait_for_vote(group).await,
                Ok(_) => return,
                Err(Unavailable::NoQuorum | Unavailable::DiskFull) if is_late => {
                    let has_joined = !is_starting || group.is_voter() || group.stands_alone();
                    if has_joined && lacks_nothing_known() {
                        return;
                    }
                }
                Err(_) => {}
            }
        }
        sleep(RETRY_WAIT).await;
    }
}

/// Waits a while for this node to become a voter. In a rolling restart, the next node is stopped
/// once this one is ready, and the quorum then needs this vote. A node that the leader does not
/// list gets no vote, and serves all the same.
async fn wait_for_vote(group: &Group) {
    let has_vote = |metrics: &RaftMetrics<Types>| {
        let configs = metrics.committed_membership_config.get_joint_config();
        matches!(&configs[..], [voters] if voters.contains(&group.id()))
    };
    let _ = group.raft.wait(Some(LEADER_WAIT)).metrics(has_vote, "a vote").await;
}

/// The writes that peers have applied and this node has not.
#[derive(Debug, Default)]
struct Backlog {
    /// The missing writes by the id of their group, oldest first. A node that is in no group yet
    /// lacks the writes of every group that it hears of.
    groups: BTreeMap<u64, VecDeque<Missing>>,
}

#[derive(Debug)]
struct Missing {
    index: u64,
    known_since: Instant,
}

impl Missing {
    fn is_overdue(&self) -> bool {
        self.known_since.elapsed() >= LAG_MAX
    }
}

impl Backlog {
    fn update(&mut self, group: &Group) {
        let own_group = group.log.group();
        for peer in group.state.peers.borrow().iter() {
            if let Some(raft) = peer.report.map(|report| report.raft)
                && let Some(peer_group) = raft.group
                && own_group.map_or(peer.is_listed, |own| own == peer_group)
            {
                let missing = self.groups.entry(peer_group).or_default();
                if missing.back().is_none_or(|last| last.index < raft.last_write) {
                    let known_since = Instant::now();
                    missing.push_back(Missing { index: raft.last_write, known_since });
                }
            }
        }

        let applied = group.applied_index();
        self.groups.retain(|id, missing| {
            missing.retain(|write| write.index > applied);
            // The latest overdue write stands for those before it, which bounds the list.
            while missing.get(1).is_some_and(Missing::is_overdue) {
                missing.pop_front();
            }
            !missing.is_empty() && own_group.is_none_or(|own| own == *id)
        });
    }

    fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    fn is_overdue(&self) -> bool {
        self.groups.values().filter_map(VecDeque::front).any(Missing::is_overdue)
    }
}
