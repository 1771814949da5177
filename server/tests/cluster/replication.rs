//! Changes on one node, seen on the others.

use std::time::Instant;

use futures_util::future::join_all;
use rollcall_model::{Filter, Group, InstanceSpec, Metadata};

use crate::harness::{Cluster, list};
use crate::support::{eventually, instance, pushed, service, spec};

#[tokio::test]
async fn subscribers_on_every_node_follow_a_publisher() {
    let cluster = Cluster::start().await;
    let pay = service("pay");
    let publisher = cluster.client(0).await;
    let clients = join_all((0..3).map(|node| cluster.client(node))).await;
    let filter = Filter::default();
    let mut subscriptions =
        join_all(clients.iter().map(async |client| client.subscribe(&pay, &filter).await.unwrap()))
            .await;
    let mut all_see = async |expected: &[_]| {
        join_all(subscriptions.iter_mut().map(|subscription| pushed(subscription, expected))).await;
    };

    let metadata =
        Metadata::new(&mut [("zone", "东\"区\n"), ("preserved.heart.beat.interval", "1")]).unwrap();
    let unusual =
        InstanceSpec { cluster: "east", healthy: false, metadata, ..spec(0) }.validate().unwrap();
    let batch =
        Vec::from_iter([unusual].into_iter().chain((1..3000).map(|port| instance(port, 0.5))));
    publisher.register_batch(&pay, batch.clone()).await.unwrap();
    all_see(&batch).await;
    for weight in 1..=300 {
        publisher.register(&pay, instance(80, weight.into())).await.unwrap();
    }
    all_see(&[instance(80, 300.0)]).await;
    drop(publisher);
    all_see(&[]).await;
}

#[tokio::test]
async fn two_live_clients_of_one_address_on_two_nodes_outlast_each_other() {
    let cluster = Cluster::start().await;
    let pay = service("pay");
    let earlier = cluster.client(0).await;
    let later = cluster.client(1).await;
    earlier.register(&pay, instance(80, 1.0)).await.unwrap();
    cluster.all_list(&pay, &[instance(80, 1.0)]).await;
    later.register(&pay, instance(80, 2.0)).await.unwrap();
    cluster.all_list(&pay, &[instance(80, 2.0)]).await;
    later.deregister(&pay).await.unwrap();
    cluster.all_list(&pay, &[instance(80, 1.0)]).await;

    later.register(&pay, instance(80, 3.0)).await.unwrap();
    earlier.deregister(&pay).await.unwrap();
    earlier.register(&service("fence"), instance(1, 1.0)).await.unwrap();
    cluster.all_list(&service("fence"), &[instance(1, 1.0)]).await;
    cluster.all_list(&pay, &[instance(80, 3.0)]).await;
}

#[tokio::test]
async fn http_writes_take_effect_in_the_order_made_whichever_nodes_take_them() {
    let cluster = Cluster::start().await;
    let pay = service("pay");
    let mut expected = Vec::new();
    for port in 0..27u16 {
        let nodes =
            [port % 3, port / 3 % 3, port / 9].map(|index| &cluster.nodes[usize::from(index)]);
        let form = format!("serviceName=pay&ip=127.0.0.2&port={port}");
        let (first, last) = if port % 2 == 0 { ("DELETE", "POST") } else { ("POST", "DELETE") };
        for (weight, (node, method)) in (1..).zip(nodes.into_iter().zip(["POST", first, last])) {
            assert_eq!(
                node.http(&format!("{method} /v1/ns/instance?weight={weight}"), &form).await.0,
                200
            );
        }
        expected.extend((last == "POST").then(|| instance(port, 3.0)));
    }
    cluster.all_list(&pay, &expected).await;
}

#[tokio::test]
async fn beats_count_on_any_node_and_their_end_is_noticed_on_all() {
    let cluster = Cluster::start().await;
    let pay = service("pay");
    let timing = "preserved.heart.beat.interval=100,preserved.heart.beat.timeout=1500,preserved.ip.delete.timeout=3000";
    for port in [80, 81] {
        let form = format!("serviceName=pay&ip=127.0.0.2&port={port}&metadata={timing}");
        cluster.nodes[0].http("POST /v1/ns/instance", &form).await;
    }
    let both = list(&cluster.nodes[0], &pay).await.unwrap();
    cluster.all_list(&pay, &both).await;

    // The instance that gets no beats serves as the clock.
    eventually(async || {
        for node in &cluster.nodes[1..] {
            let beat =
                node.json("PUT /v1/ns/instance/beat", "serviceName=pay&ip=127.0.0.2&port=80").await;
            assert_eq!(beat["code"], 10200);
        }
        let listed = list(&cluster.nodes[0], &pay).await.unwrap();
        assert_eq!(listed[0], both[0]);
        listed.len() == 1
    })
    .await;
    cluster.all_list(&pay, &[both[0].with_health(false)]).await;
    cluster.all_list(&pay, &[]).await;
}

/// Its time is reported, and judged in `docs/performance.md`.
#[tokio::test]
#[ignore = "registers a million instances"]
async fn measure_an_empty_node_catching_up_with_a_million_instances() {
    const SERVICES: usize = 100_000;
    let mut cluster = Cluster::start_some(3, 2);
    eventually(async || {
        list(&cluster.nodes[0], &service("pay")).await.is_some()
            && list(&cluster.nodes[1], &service("pay")).await.is_some()
    })
    .await;
    let metadata = Metadata::new(&mut [("version", "1.4.2"), ("zone", "east-1")]).unwrap();
    let ten =
        Vec::from_iter((0..10).map(|port| {
            InstanceSpec { metadata: metadata.clone(), ..spec(port) }.validate().unwrap()
        }));
    let publishers = join_all((0..32).map(|index| cluster.client(index % 2))).await;
    join_all(publishers.iter().enumerate().map(async |(index, client)| {
        for number in (index..SERVICES).step_by(publishers.len()) {
            client.register_batch(&service(&format!("s{number}")), ten.clone()).await.unwrap();
        }
    }))
    .await;
    let group = Group::new("", "").unwrap();
    let pay = service("pay");
    for client in &publishers[..2] {
        eventually(async || client.list_services(&group, 1, 1).await.unwrap().count == SERVICES)
            .await;
    }
    let mut subscription = publishers[1].subscribe(&pay, &Filter::default()).await.unwrap();

    let started = Instant::now();
    let mut waits = Vec::new();
    cluster.add(cluster.listed()[2]);
    eventually(async || {
        let sent_at = Instant::now();
        let changed = [instance(80, waits.len() as f64)];
        publishers[0].register(&pay, changed[0].clone()).await.unwrap();
        pushed(&mut subscription, &changed).await;
        waits.push(sent_at.elapsed());
        cluster.nodes[2].http("GET /v1/console/health/readiness", "").await.0 == 200
    })
    .await;
    waits.sort();
    let resident_mb = cluster.nodes[2].proc_figures("status", "VmRSS")[0] / 1024;
    let median = waits[waits.len() / 2];
    let longest = waits[waits.len() - 1];
    println!(
        "ready in {:?}, at {resident_mb} MB; {} pushes took {median:?}, at most {longest:?}",
        started.elapsed(),
        waits.len()
    );

    let newcomer = cluster.nodes[2].client().await;
    assert_eq!(newcomer.list_services(&group, 1, 1).await.unwrap().count, SERVICES + 1);
    for number in (0..SERVICES).step_by(97) {
        let list =
            newcomer.query(&service(&format!("s{number}")), &Filter::default()).await.unwrap();
        assert_eq!(list.instances().unwrap(), ten);
    }
}
