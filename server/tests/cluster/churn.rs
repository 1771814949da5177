//! Clients of every kind come, change and go on three nodes. After each round, every node and
//! every subscriber must have exactly what the clients were last acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use rollcall_client::{Client, HttpClient, Subscription};
use rollcall_model::{Address, Filter, Instance, InstanceSpec, Metadata, ServiceKey};
use tokio::time::{MissedTickBehavior, interval};

use crate::harness::Cluster;
use crate::support::{eventually, pushed, service};

const ACTORS: u32 = 100;
const STEP: Duration = Duration::from_millis(100);
/// How many instances of each kind an actor has at most.
const HELD_MAX: usize = 20;
const SUBSCRIPTIONS_MAX: usize = 4;
const STEADY_SERVICES: u32 = 200;
const PERSISTENT_SERVICES: u32 = 50;
/// An abandoned lease ends in seconds, so that a round's check does not wait long.
const BEATS: [(&str, &str); 3] = [
    ("preserved.heart.beat.interval", "2000"),
    ("preserved.heart.beat.timeout", "7000"),
    ("preserved.ip.delete.timeout", "8000"),
];

#[derive(Clone, Copy)]
enum Kind {
    Session,
    Lease,
    Persistent,
}

struct Actor<'a> {
    cluster: &'a Cluster,
    id: u32,
    random: fastrand::Rng,
    steps: u32,
    grpc: Client,
    http: HttpClient,
    /// By kind.
    held: [BTreeMap<ServiceKey, Instance>; 3],
    /// Each with the last list that has been read from it.
    subscriptions: BTreeMap<ServiceKey, (Subscription, Vec<Instance>)>,
    /// The services that it has registered in since the last check.
    touched: BTreeSet<ServiceKey>,
}

impl<'a> Actor<'a> {
    async fn new(cluster: &'a Cluster, id: u32) -> Self {
        let node = id as usize % 3;
        let random = fastrand::Rng::with_seed(id.into());
        let grpc = cluster.client(node).await;
        let http = HttpClient::new(vec![cluster.nodes[node].endpoint()]);
        Self {
            cluster,
            id,
            random,
            steps: 0,
            grpc,
            http,
            held: Default::default(),
            subscriptions: Default::default(),
            touched: Default::default(),
        }
    }

    async fn step(&mut self) {
        self.steps += 1;
        let node = self.random.usize(..3);
        match self.random.u32(..1000) {
            0..5 => {
                self.grpc = self.cluster.client(node).await;
                self.held[Kind::Session as usize].clear();
                self.subscriptions.clear();
            }
            5..7 => {
                self.http = HttpClient::new(vec![self.cluster.nodes[node].endpoint()]);
                self.held[Kind::Lease as usize].clear();
            }
            7..50 => self.change(Kind::Persistent).await,
            50..150 => self.change_subscription().await,
            150..400 => self.change(Kind::Lease).await,
            _ => self.change(Kind::Session).await,
        }
    }

    async fn change_subscription(&mut self) {
        let service = match self.random.choice(self.held[Kind::Persistent as usize].keys()) {
            Some(persistent) if self.random.u32(..10) == 0 => persistent.clone(),
            _ => self.some_service(Kind::Session),
        };
        let subscription = self.grpc.subscribe(&service, &Filter::default()).await.unwrap();
        self.subscriptions.insert(service, (subscription, Vec::new()));
        if self.subscriptions.len() > SUBSCRIPTIONS_MAX {
            let service = self.random.choice(self.subscriptions.keys()).unwrap().clone();
            self.grpc.unsubscribe(&service).await.unwrap();
            self.subscriptions.remove(&service);
        }
    }

    /// Registers an instance or gives one a new weight, and deregisters one if it has too many.
    async fn change(&mut self, kind: Kind) {
        let service = self.some_service(kind);
        let held = &mut self.held[kind as usize];
        let new_address = || {
            let ip = Ipv4Addr::from_bits(0x7f00_0000 + self.steps).to_string();
            Address::new(&ip, self.id.into()).unwrap()
        };
        let address = held.get(&service).map_or_else(new_address, |it| it.address().clone());
        let weight = self.random.u8(1..).into();
        let metadata = Metadata::new(&mut { BEATS }).unwrap();
        let instance = InstanceSpec { weight, metadata, ..InstanceSpec::at(address) }.validate();
        let instance = match kind {
            Kind::Persistent => instance.unwrap().into_persistent(),
            _ => instance.unwrap(),
        };
        match kind {
            Kind::Lease => self.http.register(&service, instance.clone()).await.unwrap(),
            _ => self.grpc.register(&service, instance.clone()).await.unwrap(),
        }
        held.insert(service.clone(), instance);
        self.touched.insert(service);
        if held.len() > HELD_MAX {
            let service = self.random.choice(held.keys()).unwrap().clone();
            let instance = held.remove(&service).unwrap();
            match kind {
                Kind::Session => self.grpc.deregister(&service).await,
                Kind::Lease => self.http.deregister(&service, instance.address()).await,
                Kind::Persistent => self.grpc.deregister_persistent(&service, &instance).await,
            }
            .unwrap();
        }
    }

    /// One ephemeral service in ten has a name that was never used before.
    fn some_service(&mut self, kind: Kind) -> ServiceKey {
        service(&match (kind, self.random.u32(..10)) {
            (Kind::Persistent, _) => format!("db{}", self.random.u32(..PERSISTENT_SERVICES)),
            (_, 0) => format!("job{}-{}", self.id, self.steps),
            _ => format!("app{}", self.random.u32(..STEADY_SERVICES)),
        })
    }
}

async fn check(cluster: &Cluster, actors: &mut [Actor<'_>]) {
    let mut expected = BTreeMap::<_, Vec<_>>::new();
    for actor in actors.iter_mut() {
        let held = actor.held.iter().flatten();
        held.clone()
            .for_each(|(key, one)| expected.entry(key.clone()).or_default().push(one.clone()));
        let touched =
            std::mem::replace(&mut actor.touched, held.map(|(key, _)| key.clone()).collect());
        touched.into_iter().for_each(|service| _ = expected.entry(service).or_default());
    }
    expected.values_mut().for_each(|all| all.sort_by(|a, b| a.address().cmp(b.address())));
    for node in &cluster.nodes {
        let client = node.client().await;
        for (service, expected) in &expected {
            let list = async || client.query(service, &Filter::default()).await.unwrap();
            eventually(async || list().await.instances().unwrap() == *expected).await;
        }
    }
    for (service, (subscription, last)) in actors.iter_mut().flat_map(|it| &mut it.subscriptions) {
        let expected = expected.get(service).map_or(&[][..], Vec::as_slice);
        if let Some(list) = subscription.next().now_or_never() {
            *last = list.unwrap().instances().unwrap();
        }
        if last != expected {
            *last = pushed(subscription, expected).await.instances().unwrap();
        }
    }
}

/// Returns each node's resident kilobytes after each round.
async fn churn(rounds: usize, each: Duration) -> Vec<Vec<u64>> {
    let cluster = Cluster::start().await;
    cluster.all_vote().await;
    for number in 0..PERSISTENT_SERVICES {
        cluster.nodes[0].unchecked(&format!("db{number}")).await;
    }
    let mut actors = join_all((0..ACTORS).map(|id| Actor::new(&cluster, id))).await;
    let mut resident_kb = vec![Vec::new(); cluster.nodes.len()];
    for round in 1..=rounds {
        let end = Instant::now() + each;
        let acting = actors.iter_mut().map(async |actor| {
            let mut ticks = interval(STEP);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while ticks.tick().await.into_std() < end {
                actor.step().await;
            }
        });
        join_all(acting).await;
        check(&cluster, &mut actors).await;
        for (node, all) in cluster.nodes.iter().zip(&mut resident_kb) {
            all.push(node.proc_figures("status", "VmRSS")[0]);
        }
        let steps: u32 = actors.iter().map(|actor| actor.steps).sum();
        let latest = Vec::from_iter(resident_kb.iter().map(|all| all[round - 1]));
        println!("round {round}: {steps} steps; resident kB {latest:?}");
    }
    resident_kb
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn mixed_churn_loses_no_final_state() {
    churn(2, Duration::from_secs(4)).await;
}

/// Memory rises for ten minutes, until retractions start to expire and the history is full.
#[tokio::test]
#[ignore = "a measurement: it takes over half an hour"]
async fn measure_half_an_hour_of_churn() {
    for resident_kb in churn(15, Duration::from_secs(120)).await {
        let [middle, last] = [5..10, 10..15].map(|third| *resident_kb[third].iter().max().unwrap());
        assert!(last < middle + middle / 20, "{resident_kb:?}");
    }
}
