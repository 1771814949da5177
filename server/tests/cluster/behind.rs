//! A node that knows it is behind serves no client, says why, and comes back when it has caught up.

use std::process::Command;
use std::time::Duration;

use rollcall_client::{Connection, HttpClient};

use crate::harness::{Cluster, connections, list};
use crate::support::proxy::Proxy;
use crate::support::{BINARY, Server, eventually, instance, persistent, service, soon};

async fn write(node: &Server, port: u16) {
    let client = HttpClient::new(&node.endpoint());
    eventually(async || client.register(&service("db"), persistent(port, 1.0)).await.is_ok()).await;
}

async fn start() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.all_vote().await;
    cluster.nodes[0].unchecked("db").await;
    cluster
}

/// Waits until `node` gives `reason` in its log, and checks that it does so everywhere else.
async fn is_behind_because(node: &mut Server, reason: &str) {
    node.wait_for_log(&format!("serves no client why={reason}"));
    assert!(!node.is_ready().await);
    let (status, body) = node.http("GET /v1/ns/instance/list?serviceName=db", "").await;
    assert!(status == 503 && body.contains(reason), "{status} {body}");
    let mut command = Command::new(BINARY);
    let status = command.args(["status", "--server", &node.endpoint().to_string()]).output();
    let table = String::from_utf8(status.unwrap().stdout).unwrap();
    let row = table.lines().find(|row| row.starts_with(&node.endpoint().to_string())).unwrap();
    assert!(row.contains("SUSPICIOUS") && row.contains(reason), "{table}");
}

#[tokio::test]
async fn a_member_with_a_full_disk_sends_its_clients_away_until_it_has_room() {
    let mut cluster = start().await;
    let mut command = Server::with_fillable_disk(&cluster.command(0));
    cluster.nodes[0].restart(&mut command);
    cluster.all_vote().await;
    let pay = service("pay");
    let provider = cluster.client(0).await;
    provider.register(&pay, instance(80, 1.0)).await.unwrap();
    let proxy = Proxy::as_python_sdk(cluster.nodes[0].ip).await;
    let (_cannot_move, mut requests) = Connection::open(&proxy.endpoint).await.unwrap();

    cluster.nodes[0].set_disk_full(true);
    // It may still apply from memory what reaches it before its disk has failed.
    write(&cluster.nodes[1], 1).await;
    cluster.nodes[0].wait_for_log("the disk is full");
    write(&cluster.nodes[1], 2).await;
    is_behind_because(&mut cluster.nodes[0], "its disk is full").await;
    assert!(soon(requests.next()).await.is_err());
    eventually(async || connections(&cluster.nodes[0]).await == 0).await;
    assert_eq!(list(&cluster.nodes[1], &pay).await.unwrap(), [instance(80, 1.0)]);
    eventually(async || provider.register(&pay, instance(80, 2.0)).await.is_ok()).await;

    cluster.nodes[0].set_disk_full(false);
    eventually(async || cluster.nodes[0].is_ready().await).await;
    assert_eq!(
        cluster.nodes[0].list(&service("db")).await,
        [1, 2].map(|port| persistent(port, 1.0))
    );
}

#[tokio::test]
async fn a_node_with_another_clusters_data_stops_serving_when_it_meets_the_cluster() {
    let mut cluster = start().await;
    write(&cluster.nodes[0], 1).await;
    cluster.nodes.iter_mut().for_each(Server::kill);
    cluster.nodes[2] = Server::launch(&mut Command::new(BINARY), cluster.nodes[2].ip);
    write(&cluster.nodes[2], 9).await;
    cluster.restart(2);
    eventually(async || cluster.nodes[2].is_ready().await).await;

    // One node of each is no majority, but the cluster's group is the one that fits the list.
    cluster.restart(0);
    is_behind_because(&mut cluster.nodes[2], "it and a peer hold the data of two clusters").await;
    eventually(async || cluster.nodes[0].is_ready().await).await;
    cluster.restart(1);
    is_behind_because(&mut cluster.nodes[2], "its data directory belongs to another cluster").await;
    assert_eq!(cluster.nodes[0].list(&service("db")).await, [persistent(1, 1.0)]);
}

#[tokio::test]
async fn two_nodes_on_new_disks_stop_serving_when_the_one_with_the_data_returns() {
    let mut cluster = start().await;
    write(&cluster.nodes[2], 1).await;
    cluster.nodes.iter_mut().for_each(Server::kill);
    for index in 0..2 {
        cluster.nodes[index] = Server::launch(&mut cluster.command(index), cluster.nodes[index].ip);
    }
    eventually(async || cluster.nodes[0].is_ready().await).await;

    cluster.restart(2);
    for node in &mut cluster.nodes[..2] {
        is_behind_because(node, "it lacks durable writes and hears no leader").await;
    }
    eventually(async || cluster.nodes[2].is_ready().await).await;
    assert_eq!(cluster.nodes[2].list(&service("db")).await, [persistent(1, 1.0)]);
}

#[tokio::test]
async fn a_node_that_is_killed_and_restarts_without_a_majority_shows_what_it_had_acknowledged() {
    let mut cluster = start().await;
    write(&cluster.nodes[0], 1).await;
    cluster.nodes.iter_mut().for_each(Server::kill);
    cluster.restart(0);
    eventually(async || cluster.nodes[0].is_ready().await).await;
    assert_eq!(cluster.nodes[0].list(&service("db")).await, [persistent(1, 1.0)]);
}

#[tokio::test]
#[ignore = "pauses a node for 6 s"]
async fn a_node_that_resumes_answers_nothing_from_its_old_lists() {
    let mut cluster = start().await;
    let form = "serviceName=pay&ip=127.0.0.2&port=80";
    cluster.nodes[1].ok("POST /v1/ns/instance", form).await;
    cluster.all_list(&service("pay"), &[instance(80, 1.0)]).await;

    cluster.nodes[0].signal("STOP");
    cluster.nodes[1].wait_for_log("a peer has disconnected");
    cluster.nodes[1].ok("DELETE /v1/ns/instance", form).await;
    write(&cluster.nodes[1], 1).await;
    let paused = &cluster.nodes[0];
    let first_list = async |name| loop {
        match list(paused, &service(name)).await {
            Some(listed) => return listed,
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    // The first requests are in the node's sockets before it resumes.
    let resume = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        paused.signal("CONT");
    };
    let (pay, db, ()) =
        soon(async { tokio::join!(first_list("pay"), first_list("db"), resume) }).await;
    assert_eq!((pay, db), (vec![], vec![persistent(1, 1.0)]));
    cluster.nodes[0].wait_for_log("why=it has been paused");
}
