//! Nodes that die, stop and restart, under clients that must not notice.

use std::time::Instant;

use futures_util::future::join_all;
use rollcall_client::{Client, Connection, HttpClient};
use rollcall_core::replication::GRACE;
use rollcall_model::{Instance, ServiceKey};
use tokio::task::JoinHandle;

use crate::harness::{Cluster, connections, guard, list, states};
use crate::support::proxy::Proxy;
use crate::support::{Server, eventually, instance, service, soon};

/// A gRPC provider and a subscriber on each node, and an HTTP provider on the first.
struct Fleet {
    pay: ServiceKey,
    live: Vec<Instance>,
    providers: Vec<Client>,
    _beating: HttpClient,
    guards: Vec<JoinHandle<()>>,
}

impl Fleet {
    async fn start(cluster: &Cluster) -> Self {
        let pay = service("pay");
        let live = Vec::from_iter((0..4).map(|port| instance(port, 1.0)));
        let providers = join_all((0..3).map(|node| cluster.client(node))).await;
        for (provider, one) in providers.iter().zip(&live) {
            provider.register(&pay, one.clone()).await.unwrap();
        }
        let beating =
            HttpClient::new(cluster.nodes.iter().map(Server::endpoint).collect::<Vec<_>>());
        beating.register(&pay, live[3].clone()).await.unwrap();
        let guards =
            join_all((0..3).map(async |node| guard(cluster.client(node).await, &pay, &live).await))
                .await;
        Self { pay, live, providers, _beating: beating, guards }
    }

    /// Shows that every provider is served, that every node agrees, and that no guard saw a gap.
    async fn check(&self, cluster: &Cluster) {
        let fence = service(&format!("fence-{}", fastrand::u64(..)));
        for (provider, one) in self.providers.iter().zip(&self.live) {
            provider.register(&fence, one.clone()).await.unwrap();
        }
        cluster.all_list(&fence, &self.live[..3]).await;
        cluster.all_list(&self.pay, &self.live).await;
        assert!(!self.guards.iter().any(JoinHandle::is_finished));
    }
}

/// Waits for the process without holding up the clients, which run on this thread.
async fn terminate(cluster: &mut Cluster, index: usize) {
    let node = &mut cluster.nodes[index];
    node.signal("TERM");
    eventually(async || node.http("GET /v1/console/health/readiness", "").await.0 == 500).await;
    eventually(async || tokio::net::TcpStream::connect(node.endpoint().http()).await.is_err())
        .await;
    assert!(node.wait().success());
}

#[tokio::test]
async fn a_rolling_restart_removes_nothing() {
    let mut cluster = Cluster::start().await;
    let fleet = Fleet::start(&cluster).await;
    for index in 0..3 {
        terminate(&mut cluster, index).await;
        cluster.restart(index);
        cluster.linked().await;
    }
    fleet.check(&cluster).await;
}

#[tokio::test]
async fn only_an_sdk_that_can_move_is_asked_to() {
    let cluster = Cluster::start().await;
    let node = &cluster.nodes[0];
    let proxy = Proxy::as_python_sdk(node.ip).await;
    let (python, mut to_python) = Connection::open(&proxy.endpoint).await.unwrap();
    let (own, mut to_own) = Connection::open(&node.endpoint()).await.unwrap();
    for connection in [&python, &own] {
        connection.call("HealthCheckRequest", "{}").await.unwrap();
    }
    node.signal("TERM");
    assert_eq!(soon(to_own.next()).await.unwrap().kind, "ConnectResetRequest");
    assert!(soon(to_python.next()).await.is_err());
}

#[tokio::test]
async fn a_restart_of_all_nodes_at_once_removes_nothing() {
    let mut cluster = Cluster::start().await;
    cluster.all_vote().await;
    let fleet = Fleet::start(&cluster).await;
    for signal in ["KILL", "TERM"] {
        fleet.check(&cluster).await;
        cluster.nodes.iter().for_each(|node| node.signal(signal));
        // No client runs meanwhile, so what the first node lists is from its journal alone.
        for node in &mut cluster.nodes {
            assert_eq!(node.wait().success(), signal == "TERM");
        }
        cluster.restart(1);
        cluster.nodes[1].wait_for_log("ready");
        assert_eq!(list(&cluster.nodes[1], &fleet.pay).await.unwrap(), fleet.live);
        [0, 2].into_iter().for_each(|index| cluster.restart(index));
        cluster.linked().await;
    }
    fleet.check(&cluster).await;
}

#[tokio::test]
#[ignore = "waits out the grace period"]
async fn a_killed_nodes_live_clients_stay_and_its_dead_ones_go_after_the_grace_period() {
    let mut cluster = Cluster::start().await;
    let fleet = Fleet::start(&cluster).await;
    let doomed = cluster.client(0).await;
    let cart = service("cart");
    doomed.register(&cart, instance(80, 1.0)).await.unwrap();
    cluster.all_list(&cart, &[instance(80, 1.0)]).await;

    let killed_at = Instant::now();
    drop((cluster.nodes.remove(0), doomed));
    cluster.all_list(&cart, &[]).await;
    println!("the dead client's instance went after {:?}", killed_at.elapsed());
    assert!(killed_at.elapsed() > GRACE);
    fleet.check(&cluster).await;
    assert_eq!(states(&cluster.nodes[0]).await, ["DOWN", "UP", "UP"]);
}

#[tokio::test]
#[ignore = "waits out the grace period"]
async fn a_stopped_node_resumes_without_dropping_or_reviving_anything() {
    let cluster = Cluster::start().await;
    let fleet = Fleet::start(&cluster).await;
    let cart = service("cart");
    let form = "serviceName=cart&ip=127.0.0.2&port=81";
    let leaver = cluster.client(0).await;
    let doomed = cluster.client(0).await;
    let clock = service("clock");
    leaver.register(&cart, instance(80, 1.0)).await.unwrap();
    cluster.nodes[0].http("POST /v1/ns/instance", form).await;
    doomed.register(&clock, instance(1, 1.0)).await.unwrap();
    cluster.all_list(&cart, &[instance(80, 1.0), instance(81, 1.0)]).await;
    cluster.all_list(&clock, &[instance(1, 1.0)]).await;

    cluster.nodes[0].signal("STOP");
    drop(doomed);
    cluster.nodes[1].http("DELETE /v1/ns/instance", form).await;
    eventually(async || leaver.register(&cart, instance(80, 2.0)).await.is_ok()).await;
    leaver.deregister(&cart).await.unwrap();
    // When this goes, the others have given the stopped node up.
    eventually(async || list(&cluster.nodes[1], &clock).await.unwrap().is_empty()).await;

    cluster.nodes[0].signal("CONT");
    eventually(async || {
        assert_eq!(list(&cluster.nodes[1], &cart).await.unwrap(), []);
        assert_eq!(list(&cluster.nodes[1], &clock).await.unwrap(), []);
        list(&cluster.nodes[0], &clock).await.inspect(|listed| assert_eq!(*listed, [])).is_some()
    })
    .await;
    cluster.all_list(&cart, &[]).await;
    fleet.check(&cluster).await;
}

#[tokio::test]
#[ignore = "waits for the cluster to settle"]
async fn connections_spread_out_again_after_a_restart() {
    let mut cluster = Cluster::start().await;
    let fleet = Fleet::start(&cluster).await;
    let _idle = join_all((0..24).map(|index| cluster.client(index % 3))).await;
    terminate(&mut cluster, 0).await;
    cluster.restart(0);
    cluster.linked().await;
    assert_eq!(connections(&cluster.nodes[0]).await, 0);

    eventually(async || {
        join_all(cluster.nodes.iter().map(connections))
            .await
            .iter()
            .all(|count| (8..=12).contains(count))
    })
    .await;
    fleet.check(&cluster).await;
}
