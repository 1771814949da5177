//! Links between nodes that are cut, by nftables in a network namespace of the test's own.

use std::process::Command;

use rollcall_client::HttpClient;

use crate::harness::{Cluster, list, states};
use crate::support::{Server, eventually, persistent, service};

/// Runs the calling test again in a new network namespace. Returns whether this is that run.
fn is_in_own_network() -> bool {
    const MARK: &str = "ROLLCALL_TEST_HAS_OWN_NETWORK";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut again = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/isolated"));
    again.arg(std::env::current_exe().unwrap()).args(["--ignored", "--exact"]);
    let output = again.arg(std::thread::current().name().unwrap()).env(MARK, "1").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.contains("1 passed"), "{text}");
    false
}

/// Drops all UDP packets from one node to another.
fn cut(from: &Server, to: &Server) {
    let rules = format!(
        "add table ip cuts; add chain ip cuts input {{ type filter hook input priority 0; }}; \
         add rule ip cuts input ip saddr {} ip daddr {} ip protocol udp drop",
        from.ip, to.ip
    );
    assert!(Command::new("nft").arg(rules).status().unwrap().success());
}

#[tokio::test]
#[ignore = "needs nftables"]
async fn a_follower_that_is_cut_off_from_the_leader_follows_and_writes_through_the_third_node() {
    if !is_in_own_network() {
        return;
    }
    let mut cluster = Cluster::start().await;
    cluster.all_vote().await;
    let db = service("db");
    cluster.nodes[0].unchecked("db").await;
    let leader = cluster.leader().await;
    let follower = (leader + 1) % 3;
    cut(&cluster.nodes[leader], &cluster.nodes[follower]);

    // The first round is while the connection still stands, and the second after it has timed out.
    for port in [1, 2] {
        for writer in [leader, follower] {
            let client = HttpClient::new(&cluster.nodes[writer].endpoint());
            let instance = persistent(port, 1.0 + writer as f64);
            eventually(async || client.register(&db, instance.clone()).await.is_ok()).await;
            for node in &cluster.nodes {
                eventually(async || {
                    list(node, &db).await.is_some_and(|all| all.contains(&instance))
                })
                .await;
            }
        }
        cluster.nodes[follower].wait_for_log("a peer has disconnected");
    }
    assert_eq!(states(&cluster.nodes[follower]).await, ["UP"; 3]);
    assert!(!cluster.nodes[follower].log.iter().any(|line| line.contains("is behind")));
}
