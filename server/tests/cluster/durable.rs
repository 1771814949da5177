//! Durable data as nodes come, go and lose their disks.

use std::process::Command;

use rollcall_client::{Error, HttpClient};
use rollcall_model::Filter;

use crate::harness::{Cluster, list};
use crate::support::{
    BINARY, Server, eventually, instance, persistent, pushed, service, unused_ip,
};

/// Registers instance `port` of `db`, as soon as `node` can. It must then read its own write.
async fn write(node: &Server, port: u16) {
    let client = HttpClient::new(vec![node.endpoint()]);
    eventually(async || client.register(&service("db"), persistent(port, 1.0)).await.is_ok()).await;
    assert!(node.list(&service("db")).await.contains(&persistent(port, 1.0)));
}

async fn refusal(node: &Server) -> String {
    let form = "serviceName=other&ip=127.0.0.2&port=1&ephemeral=false";
    let (status, body) = node.http("POST /v1/ns/instance", form).await;
    if status == 200 { String::new() } else { body }
}

async fn all_have(cluster: &Cluster, ports: impl IntoIterator<Item = u16>) {
    let expected = Vec::from_iter(ports.into_iter().map(|port| persistent(port, 1.0)));
    cluster.all_list(&service("db"), &expected).await;
}

async fn start() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.all_vote().await;
    cluster.nodes[0].unchecked("db").await;
    cluster
}

#[tokio::test]
async fn any_node_takes_a_write_and_every_node_pushes_it() {
    let cluster = start().await;
    let watcher = cluster.client(2).await;
    let mut lists = watcher.subscribe(&service("db"), &Filter::default()).await.unwrap();
    for (port, node) in (0..).zip(&cluster.nodes) {
        write(node, port).await;
    }
    pushed(&mut lists, &[0, 1, 2].map(|port| persistent(port, 1.0))).await;
    for node in &cluster.nodes {
        let refused = node.http("POST /v1/ns/service", "serviceName=db").await;
        assert_eq!(refused, (400, "specified service DEFAULT_GROUP@@db already exists!".into()));
    }
}

#[tokio::test]
async fn without_a_quorum_only_durable_writes_fail() {
    let mut cluster = start().await;
    let pay = service("pay");
    write(&cluster.nodes[0], 1).await;
    let client = cluster.nodes[0].client().await;
    let mut lists = client.subscribe(&pay, &Filter::default()).await.unwrap();
    cluster.nodes[1..].iter_mut().for_each(Server::kill);
    eventually(async || refusal(&cluster.nodes[0]).await.starts_with("no quorum: ")).await;
    let refused = client.register(&service("db"), persistent(2, 1.0)).await;
    assert!(
        matches!(refused, Err(Error::Refused { code: 500, message }) if message.contains("no quorum"))
    );
    client.register(&pay, instance(80, 1.0)).await.unwrap();
    pushed(&mut lists, &[instance(80, 1.0)]).await;

    cluster.restart(0);
    eventually(async || list(&cluster.nodes[0], &service("db")).await.is_some()).await;
    assert_eq!(cluster.nodes[0].list(&service("db")).await, [persistent(1, 1.0)]);
    cluster.restart(1);
    write(&cluster.nodes[0], 3).await;
}

#[tokio::test]
async fn a_cluster_forms_once_all_have_met() {
    let mut cluster = Cluster::start_some(3, 2);
    eventually(async || {
        refusal(&cluster.nodes[1]).await.contains("once all listed nodes have met")
    })
    .await;
    assert_eq!(cluster.nodes[1].http("GET /rollcall/backup", "").await.0, 503);
    cluster.add(cluster.listed()[2]);
    cluster.all_vote().await;
    assert_eq!(refusal(&cluster.nodes[1]).await, "");
}

#[tokio::test]
async fn a_lone_node_grows_into_a_cluster_even_if_it_starts_last() {
    let mut lone = Server::start();
    lone.unchecked("db").await;
    write(&lone, 1).await;
    lone.kill();
    let mut cluster = Cluster::start_some(2, 0);
    let new = cluster.listed();
    cluster.list(&[new[0], new[1], lone.ip]);
    new.iter().for_each(|&ip| cluster.add(ip));
    eventually(async || refusal(&cluster.nodes[0]).await.contains("have met")).await;

    cluster.nodes.push(lone);
    cluster.restart(2);
    cluster.all_vote().await;
    cluster.nodes.remove(2);
    write(&cluster.nodes[0], 2).await;
    all_have(&cluster, [1, 2]).await;
}

#[tokio::test]
async fn every_node_in_turn_can_lose_its_disk_or_change_its_address() {
    let mut cluster = start().await;
    // Enough that a new node needs a snapshot.
    let padding = format!(
        "serviceName=big&ip=127.0.0.2&port=1&ephemeral=false&metadata=a={}",
        "x".repeat(60_000)
    );
    for _ in 0..250 {
        cluster.nodes[0].ok("POST /v1/ns/instance", &padding).await;
    }
    for index in 0..3 {
        write(&cluster.nodes[index], index as u16).await;
        cluster.nodes[index].kill();
        cluster.nodes[index] = Server::launch(&mut cluster.command(index), cluster.nodes[index].ip);
        // It is ready only with the data and a vote, so the next may go at once.
        let mut listed = None;
        eventually(async || {
            listed = list(&cluster.nodes[index], &service("db")).await;
            listed.is_some()
        })
        .await;
        assert_eq!(listed.unwrap().len(), index + 1);
    }
    for index in 0..3 {
        cluster.nodes[index].kill();
        cluster.nodes[index].ip = unused_ip();
        cluster.list(&Vec::from_iter(cluster.nodes.iter().map(|node| node.ip)));
        cluster.restart(index);
        cluster.all_vote().await;
        write(&cluster.nodes[index], 3 + index as u16).await;
    }
    all_have(&cluster, 0..6).await;
}

#[tokio::test]
async fn a_cluster_shrinks_to_one_node_and_its_leader_may_leave_first() {
    let mut cluster = start().await;
    while cluster.nodes.len() > 1 {
        let mut leaving = cluster.nodes.remove(cluster.leader().await);
        cluster.list(&Vec::from_iter(cluster.nodes.iter().map(|node| node.ip)));
        eventually(async || leaving.role().await == "learner").await;
        leaving.restart(&mut Command::new(BINARY));
        assert!(refusal(&leaving).await.starts_with("no quorum"));
        write(&cluster.nodes[0], cluster.nodes.len() as u16).await;
    }
    write(&cluster.nodes[0], 0).await;
    all_have(&cluster, 0..3).await;
}

#[tokio::test]
async fn the_last_disk_recovers_a_cluster() {
    let mut cluster = start().await;
    write(&cluster.nodes[2], 1).await;
    cluster.nodes.iter_mut().for_each(Server::kill);
    let mut recover = Command::new(BINARY);
    assert!(
        recover
            .args(["recover", "--data-dir"])
            .arg(cluster.nodes[2].data_dir())
            .output()
            .unwrap()
            .status
            .success()
    );
    for index in 0..2 {
        cluster.nodes[index] = Server::launch(&mut cluster.command(index), cluster.nodes[index].ip);
    }
    cluster.restart(2);
    cluster.all_vote().await;
    write(&cluster.nodes[0], 2).await;
    all_have(&cluster, [1, 2]).await;
}

#[tokio::test]
async fn a_node_with_another_clusters_data_is_kept_out() {
    let mut cluster = start().await;
    let mut stranger = Server::start();
    write(&stranger, 9).await;
    cluster.list(&[cluster.listed(), vec![stranger.ip]].concat());
    stranger.restart(&mut cluster.command(0));
    stranger.wait_for_log("belongs to another cluster");
    write(&cluster.nodes[0], 1).await;
    all_have(&cluster, [1]).await;
    assert!(refusal(&stranger).await.contains("another"));
    cluster.nodes.clear();
}

#[tokio::test]
async fn the_others_take_over_a_dead_nodes_probes() {
    let mut cluster = start().await;
    let mut listeners = Vec::new();
    for index in 0..12 {
        let ip = unused_ip();
        listeners.push(std::net::TcpListener::bind((ip, crate::support::PORT)).unwrap());
        cluster.nodes[0].register_probed(&format!("web{index}"), ip).await;
    }
    cluster.nodes.remove(0);
    drop(listeners);
    for index in 0..12 {
        cluster.nodes[0].health_becomes(&format!("web{index}"), false).await;
    }
}
