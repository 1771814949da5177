//! The thread that runs health checks on this node's share of the persistent instances.

mod checkers;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use checkers::check;
use rollcall_core::durable::Fact;
use rollcall_core::health_check::{CheckSchedule, Finding};
use rollcall_core::runtime::Connector;
use rollcall_model::{Checker, ServiceKey};
use rollcall_transport::listener;
use rollcall_transport::listener::Phase;
use rollcall_transport::worker::Worker;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

use crate::cluster::{Member, NodeState};

/// While health checks are off, or the node is not ready, this is how often the thread looks
/// whether they may resume.
const IDLE_POLL: Duration = Duration::from_millis(500);

pub(crate) type Facts = Vec<(ServiceKey, Fact)>;

/// Starts the thread. `facts` tells it which instances exist and how to check them. `at_once_max`
/// bounds the checks under way, together with the writes that follow from them. When more checks
/// are due than that, all are delayed.
pub(crate) fn start(
    facts: flume::Receiver<Facts>,
    at_once_max: usize,
    connector: Connector,
    state: Arc<NodeState>,
    on_death: impl FnOnce() + Send + 'static,
) -> io::Result<Worker> {
    Worker::spawn("health-check", on_death, async move |mut stopped| {
        let (registry, driver) = connector.attach(listener::wake_after_io);
        tokio::task::spawn_local(driver);
        let durable = registry.durable();
        let clock = registry.clock();
        let meter = registry.meter();
        let mut schedule = CheckSchedule::new(state.origin.node);
        let mut peers = state.peers.subscribe();
        let mut findings = JoinSet::new();
        let mut writes = JoinSet::new();
        peers.mark_changed();
        loop {
            let may_check =
                state.serving.phase() == Phase::Ready && durable.switches().health_checks;
            let mut room = at_once_max.saturating_sub(findings.len() + writes.len());
            while may_check
                && room > 0
                && let Some(next) = schedule.poll_check(clock.now().moment)
            {
                match next.settings.checker {
                    Checker::Http { .. } => meter.http_checks.add(1),
                    Checker::Mysql { .. } => meter.mysql_checks.add(1),
                    Checker::Tcp | Checker::None => meter.tcp_checks.add(1),
                }
                findings.spawn_local(async { (check(&next).await, next) });
                room -= 1;
            }
            let due = schedule.next_check_at().filter(|_| room > 0).map(|at| clock.instant(at));
            let next_due = async {
                match due {
                    Some(due) if may_check => sleep_until(due.into()).await,
                    Some(_) => sleep(IDLE_POLL).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = &mut stopped => return Ok(()),
                () = next_due => {}
                Ok(facts) = facts.recv_async() => {
                    let now = clock.now().moment;
                    for (service, fact) in facts {
                        schedule.handle_fact(&service, fact, now);
                    }
                }
                Ok(()) = peers.changed() => {
                    let eligible = checking_peers(&peers.borrow());
                    schedule.set_peers(eligible, clock.now().moment);
                }
                Some(found) = findings.join_next() => {
                    let (finding, finished_check) = found?;
                    let registry = registry.clone();
                    // A node that is cut off from its peers may be cut off from the instance too,
                    // so its finding is not trusted.
                    let can_write = state.raft.borrow().can_write;
                    let finding = if can_write { finding } else { Finding::Unknown };
                    let switches = durable.switches();
                    let now = clock.now().moment;
                    let write = schedule.handle_finding(finished_check, finding, &switches, now);
                    if let Some(write) = write {
                        writes.spawn_local(async move { registry.commit(write, None).await });
                    }
                }
                // A write that has failed is made again after the instance's next check.
                Some(_) = writes.join_next() => {}
            }
        }
    })
}

/// Returns the peers that take a share of the checks: those that are ready and can write down what
/// they find.
fn checking_peers(peers: &[Member]) -> Vec<u32> {
    let reports = peers.iter().filter_map(|peer| peer.report);
    let eligible = reports.filter(|report| report.phase == Phase::Ready && report.raft.can_write);
    eligible.map(|report| report.origin.node).collect()
}
