//! Who is in a cluster, and who is not.

use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SECRET, list, states};
use crate::support::{BINARY, PORT, Server, eventually, instance, refusal, service, unused_ip};

#[test]
fn a_cluster_does_not_start_without_a_strong_secret_or_its_own_entry() {
    let cluster = Cluster::start_some(3, 0);
    let start = |ip: std::net::Ipv4Addr, secret: Option<&str>| {
        let mut command = cluster.command(0);
        command
            .args(["--bind", &ip.to_string(), "--port", &PORT.to_string()])
            .env_remove("ROLLCALL_CLUSTER_SECRET");
        refusal(command.envs(secret.map(|secret| ("ROLLCALL_CLUSTER_SECRET", secret))))
    };
    let ip = cluster.listed()[0];
    assert!(start(ip, None).contains("a cluster needs a secret"));
    for weak in ["correct horse battery", &"ab".repeat(32)] {
        let line = start(ip, Some(weak));
        assert!(line.contains("32 or more characters") && !line.contains(weak), "{line}");
    }
    assert!(start(unused_ip(), Some(SECRET)).contains("set --advertise"));
}

#[tokio::test]
async fn a_node_with_another_secret_gets_nothing_gives_nothing_and_is_named() {
    let mut cluster = Cluster::start_some(3, 2);
    let ip = cluster.listed()[2];
    let pay = service("pay");
    let mut stranger = Server::launch(
        cluster.command(2).env("ROLLCALL_CLUSTER_SECRET", SECRET.to_uppercase()),
        ip,
    );
    for (node, port) in [(&cluster.nodes[0], 80), (&stranger, 81)] {
        let form = format!("serviceName=pay&ip=127.0.0.2&port={port}");
        eventually(async || node.http("POST /v1/ns/instance", &form).await.0 == 200).await;
    }
    assert!(stranger.wait_for_log("different cluster secret").contains("WARN"));
    for (what, port) in [("refusing a peer", PORT + 1001), ("cannot link to a peer", PORT)] {
        let line = cluster.nodes[0]
            .wait_for_log(&format!("{what} peer={ip}:{port} why=it has a different"));
        assert!(!line.contains(SECRET));
    }
    cluster.all_list(&pay, &[instance(80, 1.0)]).await;
    assert_eq!(list(&stranger, &pay).await.unwrap(), [instance(81, 1.0)]);
}

#[tokio::test]
async fn a_node_whose_peers_are_down_waits_for_them_and_then_serves() {
    let cluster = Cluster::start_some(3, 1);
    let node = &cluster.nodes[0];
    let readiness = async || node.http("GET /v1/console/health/readiness", "").await;
    assert_eq!(readiness().await, (500, "naming not in readiness".into()));
    assert_eq!(node.http("GET /v1/ns/instance/list?serviceName=pay", "").await.0, 503);
    assert_eq!(node.http("GET /v1/console/health/liveness", "").await.0, 200);

    eventually(async || readiness().await.0 == 200).await;
    let client = node.client().await;
    client.register(&service("pay"), instance(80, 1.0)).await.unwrap();
    assert_eq!(states(node).await, ["UP", "DOWN", "DOWN"]);
}

#[tokio::test]
async fn edits_to_the_list_are_picked_up_and_a_broken_one_is_not() {
    let mut cluster = Cluster::start().await;
    let client = cluster.client(0).await;
    let pay = service("pay");
    client.register(&pay, instance(80, 1.0)).await.unwrap();
    let mut ips = cluster.listed();
    ips.push(unused_ip());
    cluster.list(&ips);
    eventually(async || states(&cluster.nodes[0]).await == ["UP", "UP", "UP", "DOWN"]).await;

    // This one has its secret in a file, as an editor on Windows would save it.
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, format!("\u{feff}{SECRET}\r\n")).unwrap();
    let mut command = cluster.command(3);
    command.env_remove("ROLLCALL_CLUSTER_SECRET").arg("--cluster-secret-file").arg(secret.path());
    cluster.nodes.push(Server::launch(&mut command, ips[3]));
    cluster.linked().await;
    assert_eq!(list(&cluster.nodes[3], &pay).await.unwrap(), [instance(80, 1.0)]);

    cluster.list(&[]);
    assert!(
        cluster.nodes[0].wait_for_log("keeping the list of members").contains("it lists no node")
    );
    cluster.list(&ips[..3]);
    let mut leaving = cluster.nodes.pop().unwrap();
    leaving.signal("TERM");
    assert!(leaving.wait().success());
    cluster.linked().await;
}

#[tokio::test]
async fn the_node_routes_describe_the_cluster() {
    let cluster = Cluster::start().await;
    let addresses = Vec::from_iter(cluster.nodes.iter().map(|node| node.endpoint().to_string()));
    let get = async |route: &str| cluster.nodes[1].json(&format!("GET {route}"), "").await;
    assert_eq!(
        get("/v1/core/cluster/simple/nodes").await,
        json!({ "code": 200, "message": null, "data": addresses })
    );
    assert_eq!(get("/v1/core/cluster/health").await["data"], "UP");
    assert_eq!(
        get("/v2/core/cluster/node/self/health").await,
        json!({ "code": 0, "message": "success", "data": "UP" })
    );
    for (route, pointer, index) in [
        ("/v1/core/cluster/self", "/data/address", 1),
        ("/v3/admin/core/cluster/node/self", "/data/address", 1),
        (&*format!("/v1/core/cluster/nodes?keyword={}", addresses[2]), "/data/0/address", 2),
        (
            &format!("/v2/core/cluster/node/list?state=up&address={}", addresses[2]),
            "/data/0/address",
            2,
        ),
    ] {
        assert_eq!(get(route).await.pointer(pointer).unwrap(), &addresses[index], "{route}");
    }
    assert_eq!(get("/v3/admin/core/cluster/node/list?state=DOWN").await["data"], json!([]));

    let alone = Server::launch(&mut Command::new(BINARY), unused_ip());
    assert_eq!(states(&alone).await, ["UP"]);
}
