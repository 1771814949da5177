//! The group's periodic work: reporting its status, changing its members, compacting its log, and
//! removing expired overlays.

use std::time::Duration;

use rollcall_core::store::OVERLAY_LIFE;
use rollcall_core::{Registry, Unavailable};
use rollcall_transport::listener::Phase;
use tokio::time::{Instant, sleep, timeout};

use super::group::Group;
use super::plan;
use crate::cluster::{Member, RaftStatus, Role};

const STEP: Duration = Duration::from_millis(200);
/// A change of members that takes longer than this is assumed to have lost its quorum, and is
/// planned again.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// A node that lacks at most this many entries counts as caught up, and may become a voter.
const CAUGHT_UP_WITHIN: u64 = 256;

const OVERLAY_SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// When the log is shortened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Compaction {
    /// A snapshot is made when the log has grown by the last one's size, and by at least this much.
    pub(super) growth_bytes_min: u64,
    /// The log keeps this many bytes of its latest entries, so that a node which was away briefly
    /// needs no snapshot.
    pub(super) tail_bytes: u64,
}

impl Compaction {
    pub(super) const DEFAULT: Self =
        Self { growth_bytes_min: 8 * 1024 * 1024, tail_bytes: 4 * 1024 * 1024 };
}

pub(super) async fn run(group: &Group, compaction: Compaction) {
    tokio::join!(report(group), manage_members(group), compact(group, compaction));
}

/// Publishes this node's [`RaftStatus`] for its peers, and logs when durable writes stop or start
/// working.
async fn report(group: &Group) {
    let mut last_obstacle = None;
    loop {
        sleep(STEP).await;
        let all = group.everyone();
        let obstacle = group.obstacle();
        let role = match group.leader() {
            Some(leader) if leader == group.id() => Role::Leader,
            // A lone node counts as the leader already, since it founds its group at its first
            // write.
            None if group.log.group().is_none() && group.stands_alone() => Role::Leader,
            _ if group.is_voter() => Role::Follower,
            _ => Role::Learner,
        };
        let listed = all.iter().filter(|member| member.is_listed).count();
        let raft = RaftStatus {
            group: group.log.group(),
            role,
            members: if *group.is_listed.borrow() { listed } else { 0 },
            roster: plan::roster(&all),
            can_write: obstacle.is_none(),
            last_write: group.last_write.get(),
        };
        group.state.set_log_index(group.applied_index());
        group.state.raft.send_if_modified(|last| std::mem::replace(last, raft) != raft);
        match (std::mem::replace(&mut last_obstacle, obstacle), obstacle) {
            (before, now) if before == now => {}
            (_, None) => tracing::info!("durable writes work again"),
            (_, Some(why @ Unavailable::Foreign)) => {
                tracing::error!(%why, "start all but one cluster's nodes on empty data directories");
            }
            (_, Some(why)) => tracing::warn!(%why, "durable writes fail"),
        }
    }
}

/// Founds the group when all listed nodes are new. On the leader, it then keeps the group's members
/// in line with the list.
async fn manage_members(group: &Group) {
    loop {
        sleep(STEP).await;
        let all = group.everyone();
        if group.log.group().is_none() {
            if let Some(founders) = plan::founders(group.id(), &all) {
                group.found(founders).await;
            }
        } else if group.leader() == Some(group.id()) {
            let _ = timeout(CHANGE_TIMEOUT, lead(group, &all)).await;
        }
    }
}

/// Takes the leader's next step. A leader that is unlisted, draining or unable to write hands over
/// to another voter if it can. Otherwise it makes the next change of members.
async fn lead(group: &Group, all: &[Member]) {
    let (current, matched, last) = group.metrics(|metrics| {
        (metrics.membership_config.clone(), metrics.replication.clone(), metrics.last_log_index)
    });
    let is_caught_up = |node: u64| {
        let matched = matched.as_ref().and_then(|all| *all.get(&node)?);
        matched.is_some_and(|matched| Some(matched.index + CAUGHT_UP_WITHIN) >= last)
    };
    let is_eligible = |member: &&Member| {
        member.is_listed
            && member.report.is_some_and(|it| it.phase != Phase::Draining && it.raft.can_write)
    };
    let mut eligible =
        all.iter().filter(is_eligible).filter_map(|member| member.node.map(u64::from));
    match eligible
        .find(|&node| current.voter_ids().any(|voter| voter == node) && is_caught_up(node))
    {
        Some(successor) if successor != group.id() => {
            drop(group.raft.trigger().transfer_leader(successor).await)
        }
        _ if group.obstacle().is_some() => {}
        _ => {
            let Some(change) = plan::next_change(all, current.membership(), is_caught_up) else {
                return;
            };
            if group.raft.change_membership(change, true).await.is_ok() {
                let voters = group.raft.voter_ids().count();
                tracing::info!(voters, "the group for durable data has changed");
            }
        }
    }
}

async fn compact(group: &Group, Compaction { growth_bytes_min, tail_bytes }: Compaction) {
    loop {
        sleep(STEP).await;
        let covered = group.metrics(|metrics| metrics.snapshot.map(|last| last.index));
        // The triggers below fail only if Raft has stopped, which ends the thread anyway.
        if group.log.bytes_after(covered) > group.snapshot.bytes().max(growth_bytes_min) {
            let _ = group.raft.trigger().snapshot().await;
        }
        if let Some(last) =
            covered.and_then(|covered| group.log.last_before_tail(tail_bytes, covered))
        {
            let _ = group.raft.trigger().purge_log(last).await;
        }
        let _ = group.log.save_hard_state().await;
    }
}

/// On the leader, removes the overlays whose instances have been gone for [`OVERLAY_LIFE`].
pub(super) async fn sweep_overlays(group: &Group, registry: &Registry) {
    let mut all_in_reach_since = Instant::now();
    loop {
        sleep(OVERLAY_SWEEP_INTERVAL).await;
        // An instance that seems gone may be on a node that is out of reach.
        if group.state.peers.borrow().iter().any(|peer| peer.report.is_none()) {
            all_in_reach_since = Instant::now();
        }
        if all_in_reach_since.elapsed() < OVERLAY_LIFE || group.leader() != Some(group.id()) {
            continue;
        }
        let expired = registry.expired_overlays().await.unwrap_or_default();
        // An overlay whose removal fails is found again at the next sweep.
        let removals = expired.into_iter().map(|write| registry.durable().commit(write));
        futures_util::future::join_all(removals).await;
    }
}
