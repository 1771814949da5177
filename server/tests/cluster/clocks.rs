//! A step of one node's system clock changes no list, order or token life.

use std::process::Command;

use serde_json::Value;

use crate::harness::Cluster;
use crate::support::clock::{FakeClock, is_about_now};
use crate::support::{ADMIN_PASSWORD, BINARY, Server, eventually, instance, service, unused_ip};

const DAY_S: i64 = 86_400;
const LIST: &str = "GET /v1/ns/instance/list?serviceName=pay";

async fn stamp(node: &Server) -> u64 {
    node.json(LIST, "").await["lastRefTime"].as_u64().unwrap()
}

fn guarded(cluster: &Cluster, index: usize) -> Command {
    let mut command = cluster.command(index);
    command.args(["--auth", "on"]).env("ROLLCALL_ADMIN_PASSWORD", ADMIN_PASSWORD);
    command
}

async fn all_ready(cluster: &Cluster) {
    for node in &cluster.nodes {
        eventually(async || node.is_ready().await).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_step_is_logged_and_spreads_neither_at_once_nor_through_a_restart() {
    let clock = FakeClock::new();
    let mut cluster = Cluster::start_some(3, 0);
    for (index, ip) in cluster.listed().into_iter().enumerate() {
        let mut command = guarded(&cluster, index);
        if index == 0 {
            clock.install(&mut command);
        }
        cluster.nodes.push(Server::launch(&mut command, ip));
    }
    all_ready(&cluster).await;
    let token = cluster.nodes[1].token_of("nacos").await;

    clock.set_ahead(DAY_S);
    cluster.nodes[0].wait_for_log("clock has stepped; lists and tokens ignore that seconds=86400");
    assert_eq!(cluster.nodes[0].http_as(&token, LIST).await.0, 200);
    assert!(is_about_now(stamp(&cluster.nodes[0]).await));

    clock.set_ahead(300);
    for has_booted in [false, true] {
        cluster.nodes[0].kill();
        if has_booted {
            std::fs::remove_file(cluster.nodes[0].data_dir().join("clock")).unwrap();
        }
        let mut command = guarded(&cluster, 0);
        cluster.nodes[0].restart(clock.install(&mut command));
        all_ready(&cluster).await;
        cluster.nodes[0].wait_for_log("ready");
        for node in &cluster.nodes {
            let stamp = stamp(node).await;
            assert!(is_about_now(stamp), "{stamp} on {}: {:#?}", node.ip, cluster.nodes[0].log);
        }
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn tokens_outlast_a_boot_with_a_clock_that_is_ahead() {
    let clock = FakeClock::new();
    let mut server = Server::start_guarded();
    let token = server.token_of("nacos").await;
    server.kill();
    std::fs::remove_file(server.data_dir().join("clock")).unwrap();
    clock.set_ahead(DAY_S);
    server.restart(clock.install(&mut Server::guarded_command()));
    let during = stamp(&server).await;

    clock.set_ahead(0);
    server.wait_for_log("clock has stepped");
    assert_eq!(server.http_as(&token, LIST).await.0, 200);
    assert!(stamp(&server).await >= during);
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_lone_node_that_restarts_during_a_step_keeps_its_lists_and_their_order() {
    let clock = FakeClock::new();
    let mut server = Server::launch(clock.install(&mut Command::new(BINARY)), unused_ip());
    server.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=80").await;
    for seconds in [-30, DAY_S, -DAY_S, 0] {
        let before = stamp(&server).await;
        server.signal("TERM");
        server.wait();
        clock.set_ahead(seconds);
        server.restart(clock.install(&mut Command::new(BINARY)));
        let after = stamp(&server).await;
        assert!(after > before && is_about_now(after), "{seconds} s: {before}, then {after}");
        assert_eq!(server.list(&service("pay")).await, [instance(80, 1.0)]);
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_history_shows_the_right_time_once_a_wrong_clock_has_been_corrected() {
    let clock = FakeClock::new();
    clock.set_ahead(8 * 3600);
    let mut server = Server::launch(clock.install(&mut Command::new(BINARY)), unused_ip());
    server.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=80").await;
    clock.set_ahead(0);
    server.wait_for_log("clock has stepped");

    let events = async |query: &str| {
        server.json(&format!("GET /rollcall/history?{query}"), "").await["events"].take()
    };
    let time_us = events("").await[0]["timeUs"].as_u64().unwrap();
    assert!(is_about_now(time_us / 1000));
    assert_eq!(events(&format!("since={time_us}")).await[0]["timeUs"], time_us);
    assert_eq!(events(&format!("before={time_us}")).await, Value::Array(Vec::new()));
}
