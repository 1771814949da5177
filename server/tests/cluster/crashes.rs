//! Writes without pause while nodes are killed, and then looks for every acknowledged one.
//!
//! `ROLLCALL_ROUNDS` sets how many kills there are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rollcall_client::HttpClient;
use rollcall_model::{InstanceSpec, Metadata, ServiceKey};
use rollcall_wire::Endpoint;

use crate::harness::{Cluster, list};
use crate::support::{Server, eventually, service, spec};

const WRITERS: u64 = 8;

/// By port, what may be listed: a weight, or nothing. There are two if a write went unanswered.
type Expected = BTreeMap<u16, Vec<Option<f64>>>;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

/// Each write is to an address of its own, or follows an acknowledged one there. So a write that
/// is lost stays lost, and no later one hides it.
async fn write(
    seed: u64,
    nodes: Vec<Endpoint>,
    progress: Arc<Progress>,
) -> BTreeMap<ServiceKey, Expected> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut all = BTreeMap::<_, Expected>::new();
    let clients = Vec::from_iter(nodes.into_iter().map(|node| HttpClient::new(vec![node])));
    for count in (0u32..).take_while(|_| !progress.is_over.load(Ordering::Relaxed)) {
        let service = service(&format!("s{seed}-{}", count / 500));
        let port = (count % 500) as u16;
        // The padding makes for snapshots.
        let metadata =
            Metadata::new(&mut [("padding", &*"x".repeat(random.usize(..1000)))]).unwrap();
        let steps = [Some(1.0), Some(2.0), None];
        let possible = all.entry(service.clone()).or_default().entry(port).or_insert(vec![None]);
        for step in steps.into_iter().take(random.usize(1..=5)) {
            let spec = InstanceSpec {
                weight: step.unwrap_or(0.0),
                metadata: metadata.clone(),
                ..spec(port)
            };
            let client = &clients[random.usize(..3)];
            let instance = spec.validate().unwrap().into_persistent();
            let outcome = match step {
                Some(_) => client.register(&service, instance).await,
                None => client.deregister_persistent(&service, &instance).await,
            };
            if outcome.is_err() {
                possible.push(step);
                tokio::time::sleep(Duration::from_millis(10)).await;
                break;
            }
            *possible = vec![step];
            progress.acknowledged.fetch_add(1, Ordering::Relaxed);
        }
    }
    all
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_acknowledged_write_survives_kill_9() {
    let rounds = std::env::var("ROLLCALL_ROUNDS").map_or(6, |rounds| rounds.parse().unwrap());
    let mut cluster = Cluster::start().await;
    let progress = Arc::<Progress>::default();
    cluster.all_vote().await;
    cluster.nodes[0].ok("PUT /v1/ns/operator/switches", "entry=check&value=false").await;
    let nodes = Vec::from_iter(cluster.nodes.iter().map(Server::endpoint));
    let writers = Vec::from_iter(
        (0..WRITERS).map(|seed| tokio::spawn(write(seed, nodes.clone(), progress.clone()))),
    );
    let acknowledged = || progress.acknowledged.load(Ordering::Relaxed);
    let more_writes = async |count: usize| {
        let goal = acknowledged() + count;
        eventually(async || acknowledged() >= goal).await;
    };

    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..rounds {
        more_writes(random.usize(1..500)).await;
        let leader = cluster.leader().await;
        let victims = [vec![leader], vec![(leader + random.usize(1..3)) % 3], vec![0, 1, 2]];
        let victims = &victims[round % 3];
        victims.iter().for_each(|&index| cluster.nodes[index].signal("KILL"));
        if victims.len() == 1 && random.bool() {
            more_writes(random.usize(50..200)).await;
        }
        victims.iter().for_each(|&index| cluster.restart(index));
    }
    more_writes(100).await;
    progress.is_over.store(true, Ordering::Relaxed);

    for writer in writers {
        for (service, expected) in writer.await.unwrap() {
            for node in &cluster.nodes {
                eventually(async || {
                    let Some(listed) = list(node, &service).await else { return false };
                    let listed = BTreeMap::from_iter(
                        listed.iter().map(|one| (one.address().port(), one.weight())),
                    );
                    expected
                        .iter()
                        .all(|(port, possible)| possible.contains(&listed.get(port).copied()))
                })
                .await;
            }
        }
    }
    println!("{} acknowledged writes held through {rounds} rounds", acknowledged());
}
