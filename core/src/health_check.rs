//! Schedules this node's health checks of persistent instances, and turns their results into
//! writes.
//!
//! Each address is checked by the running node that ranks highest for it in a rendezvous hash, so
//! the loss of a node moves only that node's share.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use rollcall_model::{
    Address, Checker, ClusterSettings, Instance, Pace, ServiceKey, ServiceRecord, Switches,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::durable::{Fact, Write};
use crate::time::{Moment, Timers};

/// An instance's first check comes at some time in this range, as in Nacos. The delay spreads the
/// load, and spares a process that registers just before it listens.
const FIRST_AFTER_MS: std::ops::Range<u64> = 2000..7000;

/// One health check to make.
#[derive(Debug)]
pub struct HealthCheck {
    pub service: ServiceKey,
    pub address: Address,
    pub settings: ClusterSettings,
    /// Tells this check from others of the same instance, so that an outdated result is ignored.
    number: u64,
}

/// What a [`HealthCheck`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The instance answered, and took this long.
    Up(Duration),
    /// The instance is certainly down, as when it refuses the connection.
    Down,
    /// The check timed out, or the instance answered with HTTP status 302 or 503.
    Slow,
    /// The check failed in any other way.
    Faulty,
    /// This node could not make the check, which says nothing about the instance.
    Unknown,
}

/// The health checks of one node. Like a shard, the schedule reads no clock and owns no socket.
#[derive(Debug)]
pub struct CheckSchedule {
    services: HashMap<ServiceKey, Service>,
    planner: Planner,
}

#[derive(Debug, Default)]
struct Service {
    record: Option<Arc<ServiceRecord>>,
    targets: HashMap<Address, Target>,
}

/// A persistent instance, and the progress of its checks.
#[derive(Debug)]
struct Target {
    instance: Instance,
    state: State,
    interval_ms: f32,
    /// How many findings in a row have contradicted the instance's recorded health.
    streak: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Another node checks the instance, or its cluster has no checker.
    Idle,
    Due(Moment),
    /// The check with this number is under way.
    Running(u64),
}

/// Decides which instances this node checks, and keeps their deadlines.
#[derive(Debug)]
struct Planner {
    node: u32,
    /// The other running nodes.
    peers: Vec<u32>,
    due: Timers<(ServiceKey, Address)>,
    checks_made: u64,
}

impl CheckSchedule {
    pub fn new(node: u32) -> Self {
        let planner = Planner { node, peers: Vec::new(), due: Timers::default(), checks_made: 0 };
        Self { services: HashMap::new(), planner }
    }

    /// Sets which other nodes are running, and shares the instances out anew.
    pub fn set_peers(&mut self, peers: Vec<u32>, now: Moment) {
        if self.planner.peers != peers {
            self.planner.peers = peers;
            self.services.iter_mut().for_each(|(key, one)| self.planner.review_all(key, one, now));
        }
    }

    /// Follows a change in durable data, which may start or stop checks.
    pub fn handle_fact(&mut self, key: &ServiceKey, fact: Fact, now: Moment) {
        let service = self.services.entry_ref(key).or_default();
        match fact {
            Fact::Overlay(..) => {}
            Fact::Record(record) => {
                service.record = record;
                self.planner.review_all(key, service, now);
            }
            Fact::Instance(address, None) => {
                if let Some(mut target) = service.targets.remove(&address) {
                    self.planner.set(key, &mut target, State::Idle);
                }
            }
            Fact::Instance(address, Some(instance)) => {
                let target = service.targets.entry(address).or_insert_with(|| Target {
                    instance: instance.clone(),
                    state: State::Idle,
                    interval_ms: 0.0,
                    streak: 0,
                });
                if target.instance.is_healthy() != instance.is_healthy() {
                    target.streak = 0;
                }
                target.instance = instance;
                self.planner.review(key, service.record.as_deref(), target, now);
            }
        }
        if service.record.is_none() && service.targets.is_empty() {
            self.services.remove(key);
        }
    }

    /// When [`poll_check`](Self::poll_check) next has something to give.
    pub fn next_check_at(&self) -> Option<Moment> {
        self.planner.due.next_due()
    }

    /// Takes the check that has been due for longest. The instance's next check is scheduled by
    /// [`handle_finding`](Self::handle_finding).
    pub fn poll_check(&mut self, now: Moment) -> Option<HealthCheck> {
        let (key, address) = self.planner.due.pop_due(now)?;
        let service = self.services.get_mut(&key)?;
        let target = service.targets.get_mut(&address)?;
        self.planner.checks_made += 1;
        let number = self.planner.checks_made;
        target.state = State::Running(number);
        let settings = ServiceRecord::cluster(service.record.as_deref(), target.instance.cluster());
        Some(HealthCheck { service: key, address, settings: settings.clone(), number })
    }

    /// Schedules the instance's next check. Returns the write that changes its health, if enough
    /// findings in a row call for that. If the write fails, the next finding returns it again.
    pub fn handle_finding(
        &mut self,
        HealthCheck { service, address, settings, number }: HealthCheck,
        finding: Finding,
        switches: &Switches,
        now: Moment,
    ) -> Option<Write> {
        let Service { record, targets } = self.services.get_mut(&service)?;
        let target = targets.get_mut(&address).filter(|one| one.state == State::Running(number))?;
        let is_current =
            *ServiceRecord::cluster(record.as_deref(), target.instance.cluster()) == settings;
        let finding = if is_current { finding } else { Finding::Unknown };
        let pace = match settings.checker {
            Checker::Http { .. } => switches.http_pace,
            Checker::Mysql { .. } => switches.mysql_pace,
            Checker::Tcp | Checker::None => switches.tcp_pace,
        };
        let interval = target.next_interval(finding, pace);
        self.planner.set(&service, target, State::Due(now + interval));

        let healthy = matches!(finding, Finding::Up(_));
        target.streak = match finding {
            Finding::Unknown => return None,
            _ if healthy == target.instance.is_healthy() => 0,
            Finding::Down => switches.check_times,
            _ => target.streak.saturating_add(1),
        };
        let write = Write::SetHealth { service, address, healthy, by_checker: true };
        (target.streak >= switches.check_times).then_some(write)
    }
}

impl Target {
    /// The time until the next check, by Nacos's rule: a moving average of response times, which
    /// falls while the instance answers quickly.
    fn next_interval(&mut self, finding: Finding, Pace { min, max, factor }: Pace) -> Duration {
        let sample_ms = match finding {
            Finding::Up(took) => took.as_secs_f32() * 1000.0,
            Finding::Slow => 2.0 * self.interval_ms,
            Finding::Down | Finding::Faulty | Finding::Unknown => max as f32,
        };
        let average = factor * self.interval_ms + (1.0 - factor) * sample_ms;
        self.interval_ms = average.min(max as f32).max(min as f32);
        Duration::from_millis(self.interval_ms as u64)
    }
}

impl Planner {
    fn review_all(&mut self, key: &ServiceKey, service: &mut Service, now: Moment) {
        for target in service.targets.values_mut() {
            self.review(key, service.record.as_deref(), target, now);
        }
    }

    /// Starts or stops checking `target`, according to its cluster's checker and the running nodes.
    fn review(
        &mut self,
        key: &ServiceKey,
        record: Option<&ServiceRecord>,
        target: &mut Target,
        now: Moment,
    ) {
        let address = target.instance.address();
        let rank = |node: u32| {
            let seed = u64::from(node) << 16 | u64::from(address.port());
            xxh3_64_with_seed(address.ip().as_bytes(), seed)
        };
        let own_rank = rank(self.node);
        let is_ours = self.peers.iter().all(|&peer| rank(peer) < own_rank)
            && ServiceRecord::cluster(record, target.instance.cluster()).checker != Checker::None;
        if !is_ours {
            self.set(key, target, State::Idle);
        } else if target.state == State::Idle {
            let spread = FIRST_AFTER_MS.end - FIRST_AFTER_MS.start;
            let after_ms = FIRST_AFTER_MS.start + (own_rank ^ key.stable_hash()) % spread;
            target.interval_ms = after_ms as f32;
            target.streak = 0;
            self.set(key, target, State::Due(now + Duration::from_millis(after_ms)));
        }
    }

    fn set(&mut self, key: &ServiceKey, target: &mut Target, state: State) {
        let timer = || (key.clone(), target.instance.address().clone());
        if let State::Due(due) = target.state {
            self.due.cancel(due, timer());
        }
        if let State::Due(due) = state {
            self.due.set(due, timer());
        }
        target.state = state;
    }
}
