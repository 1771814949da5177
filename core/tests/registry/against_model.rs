//! Random operations on real shards and on a registry too simple to be wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rollcall_core::push::StampedList;
use rollcall_core::shard::{CloseReason, Command, Reply, TICK, request};
use rollcall_core::store::Lookup;
use rollcall_model::{Filter, Group, Instance, InstanceSpec, Metadata, ServiceKey, SessionId};

use crate::harness::{Node, address, ms, session};

const TICK_MS: u64 = TICK.as_millis() as u64;
/// Ticks between operations: enough for the push that follows a subscription.
const STEP_TICKS: u64 = 3;
const CLUSTERS: [&str; 4] = ["", "east", "west", "east,DEFAULT"];

#[derive(Clone, Debug)]
enum Operation {
    Publish(u64, ServiceKey, Vec<Instance>),
    Disconnect(u64),
    Register(ServiceKey, Instance),
    Deregister(ServiceKey, u16),
    Beat { service: ServiceKey, instance: Instance, full: bool },
    Subscribe(u64, ServiceKey, &'static str),
    Unsubscribe(u64, ServiceKey),
    Query(ServiceKey, &'static str, bool),
    Lookup(ServiceKey, u16),
    ListServices { group: &'static str, skip: usize, take: usize },
    Wait { ticks: u64 },
}

fn operation() -> impl Strategy<Value = Operation> {
    use Operation::*;
    let by = || 0..3u64;
    let port = || 0..3u16;
    let group = || prop::sample::select(&["a", "b"][..]);
    let clusters = || prop::sample::select(&CLUSTERS[..]);
    let service = || {
        (group(), 0..3).prop_map(|(group, n)| ServiceKey::new("", group, &format!("s{n}")).unwrap())
    };
    let instance = || {
        let mostly = || prop::bool::weighted(0.8);
        (port(), 0..3usize, 1..3, mostly(), mostly(), mostly()).prop_map(
            |(port, cluster, weight, healthy, enabled, usual_timing)| {
                let mut hasty = [
                    ("preserved.heart.beat.interval", "1000"),
                    ("preserved.heart.beat.timeout", "2000"),
                    ("preserved.ip.delete.timeout", "4000"),
                ];
                let metadata =
                    Metadata::new(if usual_timing { &mut [] } else { &mut hasty }).unwrap();
                let cluster = CLUSTERS[cluster];
                let weight = f64::from(weight);
                let address = address(port);
                let spec =
                    InstanceSpec { address, cluster, id: "", weight, healthy, enabled, metadata };
                spec.validate().unwrap()
            },
        )
    };
    prop_oneof![
        6 => (by(), service(), prop::collection::vec(instance(), 0..4))
            .prop_map(|(by, service, batch)| Publish(by, service, batch)),
        1 => by().prop_map(Disconnect),
        4 => (service(), instance()).prop_map(|(service, one)| Register(service, one)),
        2 => (service(), port()).prop_map(|(service, port)| Deregister(service, port)),
        4 => (service(), instance(), any::<bool>())
            .prop_map(|(service, instance, full)| Beat { service, instance, full }),
        4 => (by(), service(), clusters()).prop_map(|(by, s, clusters)| Subscribe(by, s, clusters)),
        1 => (by(), service()).prop_map(|(by, service)| Unsubscribe(by, service)),
        4 => (service(), clusters(), any::<bool>()).prop_map(|(s, c, healthy)| Query(s, c, healthy)),
        2 => (service(), port()).prop_map(|(service, port)| Lookup(service, port)),
        2 => (group(), 0..3usize, 0..4usize)
            .prop_map(|(group, skip, take)| ListServices { group, skip, take }),
        2 => (1..300u64).prop_map(|ticks| Wait { ticks }),
    ]
}

struct Claim {
    service: ServiceKey,
    instance: Instance,
    /// The number of the session that holds the claim, or `None` for a lease.
    by: Option<u64>,
    silent_ms: u64,
}

#[derive(Default)]
struct Model {
    /// The claims, oldest first.
    claims: Vec<Claim>,
    empty_ms: BTreeMap<ServiceKey, u64>,
    subscriptions: BTreeMap<(SessionId, ServiceKey), &'static str>,
}

impl Model {
    fn claim(&mut self, service: &ServiceKey, by: Option<u64>, instance: Instance) {
        self.release(service, by, Some(instance.address().port()));
        self.claims.push(Claim { service: service.clone(), instance, by, silent_ms: 0 });
        self.empty_ms.insert(service.clone(), 0);
    }

    fn release(&mut self, service: &ServiceKey, by: Option<u64>, port: Option<u16>) {
        self.claims.retain(|claim| {
            let here = port.is_none_or(|port| port == claim.instance.address().port());
            !(claim.service == *service && claim.by == by && here)
        });
    }

    fn tick(&mut self) {
        for (service, empty_ms) in &mut self.empty_ms {
            let used = self.claims.iter().any(|claim| claim.service == *service);
            *empty_ms = if used { 0 } else { *empty_ms + TICK_MS };
        }
        self.empty_ms.retain(|_, empty_ms| *empty_ms < 60_000);
        self.claims.retain_mut(|claim| {
            claim.silent_ms += if claim.by.is_none() { TICK_MS } else { 0 };
            let timing = claim.instance.metadata().beat_timing();
            if ms(claim.silent_ms) >= timing.unhealthy_after {
                claim.instance = claim.instance.with_health(false);
            }
            ms(claim.silent_ms) < timing.expires_after
        });
    }

    fn latest(&self, service: &ServiceKey) -> BTreeMap<u16, Instance> {
        let claims = self.claims.iter().filter(|claim| claim.service == *service);
        claims.map(|claim| (claim.instance.address().port(), claim.instance.clone())).collect()
    }

    fn list(&self, service: &ServiceKey, clusters: &str, healthy_only: bool) -> Vec<Instance> {
        let wanted = |one: &Instance| {
            one.is_enabled()
                && (one.is_healthy() || !healthy_only)
                && (clusters.is_empty() || clusters.split(',').any(|name| name == one.cluster()))
        };
        self.latest(service).into_values().filter(wanted).collect()
    }

    fn views(&self) -> BTreeMap<(SessionId, ServiceKey), Vec<Instance>> {
        let view = |(key, clusters): (&(SessionId, ServiceKey), &&str)| {
            (key.clone(), self.list(&key.1, clusters, false))
        };
        self.subscriptions.iter().map(view).collect()
    }
}

struct Run {
    node: Node,
    model: Model,
    /// The latest list that each subscriber has received.
    held: BTreeMap<(SessionId, ServiceKey), StampedList>,
}

impl Run {
    fn apply(&mut self, operation: Operation) {
        let Self { node, model, held } = self;
        match operation {
            Operation::Publish(by, service, batch) => {
                node.publish(by, &service, &batch);
                model.release(&service, Some(by), None);
                batch.into_iter().for_each(|one| model.claim(&service, Some(by), one));
            }
            Operation::Disconnect(by) => {
                node.call_all(&Command::Disconnect {
                    session: session(by),
                    close_reason: CloseReason::Closed,
                });
                model.claims.retain(|claim| claim.by != Some(by));
                model.subscriptions.retain(|(who, _), _| *who != session(by));
            }
            Operation::Register(service, instance) => {
                node.register(&service, instance.clone());
                model.claim(&service, None, instance);
            }
            Operation::Deregister(service, port) => {
                let address = address(port);
                node.call(&service, Command::Deregister { service: service.clone(), address });
                model.release(&service, None, Some(port));
            }
            Operation::Beat { service, instance, full } => {
                let answer =
                    node.beat(&service, instance.address().clone(), full.then(|| instance.clone()));
                let lease = model.claims.iter_mut().find(|claim| {
                    (&claim.service, claim.by, claim.instance.address())
                        == (&service, None, instance.address())
                });
                let renewed = lease.map(|lease| {
                    lease.silent_ms = 0;
                    lease.instance = lease.instance.with_health(true);
                    lease.instance.clone()
                });
                if renewed.is_none() && full {
                    model.claim(&service, None, instance.clone());
                }
                let beating = renewed.or(full.then_some(instance));
                assert_eq!(answer, beating.map(|one| one.metadata().beat_timing().interval));
            }
            Operation::Subscribe(by, service, clusters) => {
                let list = node.subscribe(by, &service, Filter::new(clusters, false).unwrap());
                held.insert((session(by), service.clone()), list);
                model.subscriptions.insert((session(by), service), clusters);
            }
            Operation::Unsubscribe(by, service) => {
                let session = session(by);
                node.call(&service, Command::Unsubscribe { session, service: service.clone() });
                model.subscriptions.remove(&(session, service));
            }
            Operation::Query(service, clusters, healthy_only) => {
                let list = node.query(&service, Filter::new(clusters, healthy_only).unwrap());
                assert_eq!(list.content.instances(), model.list(&service, clusters, healthy_only));
            }
            Operation::Lookup(service, port) => {
                let mut latest = model.latest(&service);
                let expected = match latest.remove(&port) {
                    Some(instance) => Lookup::Found(instance),
                    None if latest.is_empty() => Lookup::NoInstances,
                    None => Lookup::NoSuchAddress,
                };
                let command = request::Lookup { service: service.clone(), address: address(port) };
                assert!(
                    matches!(node.call(&service, command), Reply::Lookup(got) if got == expected)
                );
            }
            Operation::ListServices { group, skip, take } => {
                let page = node.services(Group::new("", group).unwrap(), skip, take);
                let all = || model.empty_ms.keys().filter(|service| service.group() == group);
                assert_eq!(page.total, all().count());
                assert_eq!(page.services, all().skip(skip).take(take).cloned().collect::<Vec<_>>());
            }
            Operation::Wait { ticks } => self.wait(ticks),
        }
    }

    fn wait(&mut self, ticks: u64) {
        self.node.wait(ms(ticks * TICK_MS));
        (0..ticks).for_each(|_| self.model.tick());
        self.receive_pushes();
    }

    /// Hands pushes to their subscribers, who must then be up to date. Returns who got one.
    fn receive_pushes(&mut self) -> BTreeSet<(SessionId, ServiceKey)> {
        let mut reached = BTreeSet::new();
        for (now, push) in self.node.pushes.drain(..) {
            assert!(push.list.stamp_ms.abs_diff(now.epoch_ms()) <= 1);
            for session in push.sessions {
                let key = (session, push.list.content.service().clone());
                assert_eq!(push.list.content.filter().clusters(), self.model.subscriptions[&key]);
                let earlier = self.held.insert(key.clone(), push.list.clone()).unwrap();
                // The very same push may come twice. A client's window sends it once.
                let repeat = Arc::ptr_eq(&earlier.content, &push.list.content);
                assert!(earlier.stamp_ms + u64::from(!repeat) <= push.list.stamp_ms);
                reached.insert(key);
            }
        }
        for (key, expected) in self.model.views() {
            assert_eq!(self.held[&key].content.instances(), expected);
        }
        reached
    }
}

fn check(shards: u16, operations: Vec<Operation>) {
    let mut run = Run { node: Node::new(shards), model: Model::default(), held: BTreeMap::new() };
    for operation in operations {
        let is_write = !matches!(operation, Operation::Subscribe(..) | Operation::Wait { .. });
        let before = run.model.views();
        run.apply(operation);

        // With no time passed, a write has reached exactly those whose list it changed.
        let changed =
            run.model.views().into_iter().filter(|(key, now)| is_write && before[key] != *now);
        assert_eq!(run.receive_pushes(), changed.map(|(key, _)| key).collect());
        run.wait(STEP_TICKS);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(8848),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn one_shard(operations in prop::collection::vec(operation(), 1..120)) {
        check(1, operations);
    }

    #[test]
    fn four_shards(operations in prop::collection::vec(operation(), 1..120)) {
        check(4, operations);
    }
}
