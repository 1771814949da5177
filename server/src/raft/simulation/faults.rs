//! The scenario of one run: episodes of faults, after each of which the cluster must recover fully.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::oracle::{Oracle, Outcome};
use super::process::Process;
use super::world::World;
use super::{Host, ms};

/// A node that still has a path to a majority must take writes this soon after links were cut.
/// That covers finding new routes, and electing a new leader if the old one has been cut off.
const FAILOVER_MAX: Duration = Duration::from_secs(2);
/// How long a cluster may take to recover once its faults have ended.
const RECOVERY_MAX: Duration = Duration::from_secs(15);

struct Scenario {
    world: Rc<World>,
    oracle: Rc<Oracle>,
}

/// Runs one scenario, and returns the outcome of every write.
pub(super) async fn run() -> Vec<Outcome> {
    let world = Rc::new(World::new(fastrand::choice([3, 3, 5]).unwrap()));
    let oracle = Rc::new(Oracle::new(world.clone()));
    let scenario = Scenario { world, oracle: oracle.clone() };
    tokio::select! {
        biased;
        () = oracle.keep_checking() => {}
        () = oracle.keep_writing() => {}
        () = scenario.run_episodes() => {}
    }
    // The writes that are still under way end within the commit timeout.
    sleep(ms(3000)).await;
    oracle.check_settled()
}

impl Scenario {
    async fn run_episodes(&self) {
        self.wait_for_recovery().await;
        for _ in 0..2 {
            match fastrand::u8(..8) {
                0 | 1 => self.cut_links().await,
                2 => self.lose_all_power().await,
                3 => self.change_members().await,
                4 => self.replace_disk().await,
                _ => self.random_faults().await,
            }
            self.heal();
            self.wait_for_recovery().await;
        }
    }

    /// Cuts links, some of them one way. Each node that keeps a path to a majority must go on writing.
    async fn cut_links(&self) {
        let leader = self.world.processes().into_iter().find(|one| is_leader(one));
        let share = fastrand::choice([0.0, 0.15, 0.3]).unwrap();
        let muted = leader.as_ref().map(|leader| leader.host).filter(|_| share == 0.0);
        self.world.cut(|from, _| Some(from) == muted || fastrand::f64() < share);
        let majority = self.world.hosts().len() / 2 + 1;
        let has_majority =
            |process: &Rc<Process>| self.world.reached_from(process).len() >= majority;

        sleep(FAILOVER_MAX).await;
        let writers = Vec::from_iter(self.world.processes().into_iter().filter(has_majority));
        // The second round comes after the cut connections have timed out.
        for wait in [ms(0), ms(4000)] {
            sleep(wait).await;
            let writes = writers.iter().map(async |process| {
                assert!(self.oracle.write(process).await, "host {} takes no write", process.host);
            });
            join_all(writes).await;
        }
    }

    /// Stops all nodes at the moment when one has acknowledged a write.
    async fn lose_all_power(&self) {
        let writer = fastrand::choice(self.world.processes()).unwrap();
        self.oracle.write(&writer).await;
        self.world.hosts().into_iter().for_each(|host| self.world.cut_power(host));
        // Any majority must have every acknowledged write.
        let hosts = self.world.hosts();
        for host in fastrand::choose_multiple(hosts.iter(), hosts.len() / 2 + 1) {
            self.world.start(*host);
        }
        sleep(ms(3000)).await;
    }

    /// Adds or removes a node. Each node reads the new list in its own time.
    async fn change_members(&self) {
        let hosts = self.world.hosts();
        let leaving =
            fastrand::choice(hosts.clone()).filter(|_| hosts.len() > 3 || fastrand::bool());
        if let Some(host) = leaving {
            trace!(self.world, "host {host} is taken off the list");
            self.world.members.borrow_mut().remove(&host);
        } else {
            let host = hosts.iter().max().unwrap() + 1;
            self.world.members.borrow_mut().insert(host);
            self.world.install_disk(host);
            self.world.start(host);
        }
        for process in self.world.processes() {
            sleep(ms(fastrand::u64(..700))).await;
            process.set_members(&self.world.members.borrow());
        }
        self.faults_during(ms(fastrand::u64(..3000)), leaving).await;
        self.heal();
        if let Some(host) = leaving {
            self.wait_until("the node has lost its vote", || self.do_listed_nodes_vote()).await;
            self.world.remove(host);
        }
    }

    async fn replace_disk(&self) {
        // In a cluster of two, the other disk is no majority.
        let hosts = self.world.hosts();
        let Some(host) = fastrand::choice(hosts.clone()).filter(|_| hosts.len() > 2) else {
            return;
        };
        self.world.kill(host);
        sleep(ms(fastrand::u64(..2000))).await;
        self.world.install_disk(host);
        self.world.start(host);
        self.faults_during(ms(fastrand::u64(..4000)), None).await;
    }

    async fn random_faults(&self) {
        self.faults_during(ms(fastrand::u64(2000..12_000)), None).await;
    }

    /// Injects random faults that overlap during `span`. The process on `spared` is never stopped
    /// or paused.
    async fn faults_during(&self, span: Duration, spared: Option<Host>) {
        let end = self.world.elapsed() + span;
        for _ in 0..fastrand::u8(1..=4) {
            self.one_fault(spared);
            sleep(end.saturating_sub(self.world.elapsed()).mul_f64(fastrand::f64().powi(2))).await;
        }
        sleep(end.saturating_sub(self.world.elapsed())).await;
    }

    fn one_fault(&self, spared: Option<Host>) {
        let world = &self.world;
        let host = fastrand::choice(world.hosts()).unwrap();
        let other = fastrand::choice(world.hosts()).unwrap();
        let mut side = BTreeSet::from([host]);
        side.extend(world.hosts().into_iter().filter(|_| fastrand::u8(..3) == 0));
        match (fastrand::u8(..9), world.process(host)) {
            (0, _) => world.cut(|from, to| side.contains(&from) != side.contains(&to)),
            (1, _) => world.cut(|from, to| side.contains(&from) && !side.contains(&to)),
            (2, _) => world.cut(|from, to| (from, to) == (host, other)),
            (3 | 4, _) => {
                trace!(world, "the disk of host {host} is full");
                world.drive(host).set_full(true);
            }
            (_, None) => world.start(host),
            _ if spared == Some(host) => {}
            (5, Some(process)) => {
                trace!(world, "host {host} pauses");
                process.pause();
            }
            (6, Some(_)) => world.kill(host),
            (7, Some(_)) => world.cut_power(host),
            (_, Some(_)) => {
                world.cut_power(host);
                world.start(host);
            }
        }
    }

    fn heal(&self) {
        trace!(self.world, "heal");
        self.world.network.cuts.take();
        self.world.processes().iter().for_each(|process| process.resume());
        for host in self.world.hosts() {
            self.world.drive(host).set_full(false);
            self.world.start(host);
        }
    }

    /// Waits until every node is ready, has a vote and takes a write.
    async fn wait_for_recovery(&self) {
        let has_recovered = || {
            self.world.processes().iter().all(|one| one.is_ready()) && self.do_listed_nodes_vote()
        };
        self.wait_until("all nodes are ready and vote", has_recovered).await;
        let writing = async {
            for process in self.world.processes() {
                while !self.oracle.write(&process).await {
                    sleep(ms(200)).await;
                }
            }
        };
        timeout(RECOVERY_MAX, writing).await.expect("a whole cluster takes no writes");
        trace!(self.world, "whole");
    }

    /// Whether every listed node knows the committed voters to be just the listed nodes.
    fn do_listed_nodes_vote(&self) -> bool {
        let mut listed = self.world.processes();
        listed.retain(|process| self.world.members.borrow().contains(&process.host));
        let wanted = BTreeSet::from_iter(listed.iter().map(|one| u64::from(one.state.origin.node)));
        listed.iter().all(|process| {
            process.group.borrow().as_ref().is_some_and(|group| {
                group.metrics(|metrics| {
                    metrics.membership_config == metrics.committed_membership_config
                        && metrics.membership_config.get_joint_config()
                            == std::slice::from_ref(&wanted)
                })
            })
        })
    }

    async fn wait_until(&self, what: &str, holds: impl Fn() -> bool) {
        let deadline = self.world.elapsed() + RECOVERY_MAX;
        while !holds() {
            if self.world.elapsed() > deadline {
                self.world.processes().iter().for_each(|process| println!("{process}"));
                panic!("at {deadline:?}, it is still not so that {what}");
            }
            sleep(ms(100)).await;
        }
    }
}

fn is_leader(process: &Process) -> bool {
    process.group.borrow().as_ref().is_some_and(|group| group.leader() == Some(group.id()))
}
