//! Operators see how clients are spread over the nodes, and move them.

use futures_util::future::join_all;
use rollcall_client::{Client, Servers};
use serde_json::json;

use crate::harness::{Cluster, connections};
use crate::support::{Server, eventually, instance, service};

const GRPC_OFFSET: i32 = 5;

async fn spread_becomes(cluster: &Cluster, expected: [u64; 3]) {
    eventually(async || join_all(cluster.nodes.iter().map(connections)).await == expected).await;
}

#[tokio::test]
async fn a_node_is_responsible_for_its_own_clients_and_for_persistent_instances() {
    let cluster = Cluster::start().await;
    cluster.all_vote().await;
    let client = cluster.client(0).await;
    client.register(&service("pay"), instance(1, 1.0)).await.unwrap();
    for form in ["serviceName=pay", "serviceName=cart", "serviceName=db&ephemeral=false"] {
        cluster.nodes[1].ok("POST /v1/ns/instance", &format!("{form}&ip=127.0.0.2&port=2")).await;
    }

    for (node, expected) in cluster.nodes.iter().zip([[3, 2, 2], [3, 2, 3], [3, 1, 1]]) {
        eventually(async || {
            let figures = node.json("GET /v1/ns/operator/metrics?onlyStatus=false", "").await;
            let names = ["clientCount", "responsibleClientCount", "responsibleInstanceCount"];
            json!(names.map(|name| &figures[name])) == json!(expected)
        })
        .await;
    }
}

/// The nodes have another gRPC port than the usual one, which a moved client must still find.
#[tokio::test]
async fn clients_are_moved_by_id_by_count_and_to_level_the_nodes() {
    let mut cluster = Cluster::start_some(3, 0);
    for (index, ip) in cluster.listed().into_iter().enumerate() {
        let mut command = cluster.command(index);
        command.args(["--grpc-port-offset", &GRPC_OFFSET.to_string()]);
        cluster.nodes.push(Server::launch(&mut command, ip));
    }
    cluster.linked().await;
    let [first, second, third] = &cluster.nodes[..] else { unreachable!() };
    let servers = Servers::from(Vec::from_iter(cluster.nodes.iter().map(Server::endpoint)));
    let connect = |_| Client::connect(servers.clone().with_grpc_offset(GRPC_OFFSET));
    let _clients = join_all((0..6).map(connect)).await;
    spread_becomes(&cluster, [6, 0, 0]).await;

    let listed = first.json("GET /v2/core/loader/current", "").await;
    let id = listed.as_object().unwrap().keys().next().unwrap();
    let order = format!("connectionId={id}&redirectAddress={}", third.endpoint());
    first.ok("GET /v2/core/loader/reloadClient", &order).await;
    spread_becomes(&cluster, [5, 0, 1]).await;
    assert!(first.json("GET /v2/core/loader/current", "").await.get(id).is_none());

    let order = format!("count=4&redirectAddress={}", third.endpoint());
    first.ok("POST /v3/admin/core/loader/reloadCurrent", &order).await;
    spread_becomes(&cluster, [4, 0, 2]).await;
    let load = second.json("GET /v2/core/loader/cluster", "").await;
    let figures = ["total", "min", "avg", "max", "completed"].map(|name| &load[name]);
    assert_eq!(json!(figures), json!([6, 0, 2, 4, true]));

    // Nodes report their counts to each other once a second, so an early order may move nobody.
    eventually(async || {
        second.ok("GET /v2/core/loader/smartReloadCluster", "").await;
        join_all(cluster.nodes.iter().map(connections)).await == [2, 2, 2]
    })
    .await;
}
