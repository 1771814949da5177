//! Operators see how connections are spread, and move them.

use futures_util::future::join_all;
use rollcall_transport::client::{Client, Servers};
use serde_json::json;

use crate::harness::{Cluster, connections};
use crate::support::{Server, eventually};

const GRPC_OFFSET: i32 = 5;

async fn spread_becomes(cluster: &Cluster, expected: [u64; 3]) {
    eventually(async || join_all(cluster.nodes.iter().map(connections)).await == expected).await;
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
