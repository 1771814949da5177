//! Three nodes, each with another number of shards.

use std::net::Ipv4Addr;
use std::process::Command;

use futures_util::future::join_all;
use rollcall_client::{Client, HttpClient};
use rollcall_model::{Filter, Instance, ServiceKey};
use tempfile::NamedTempFile;
use tokio::task::JoinHandle;

use crate::support::{BINARY, Server, eventually, pushed, unused_ip};

pub(crate) const SECRET: &str = "a secret that only these tests use";

pub(crate) struct Cluster {
    pub(crate) nodes: Vec<Server>,
    conf: NamedTempFile,
}

impl Cluster {
    pub(crate) async fn start() -> Self {
        let cluster = Self::start_some(3, 3);
        cluster.linked().await;
        cluster
    }

    /// Lists `members` nodes, and starts the first `running` of them.
    pub(crate) fn start_some(members: usize, running: usize) -> Self {
        let ips = Vec::from_iter((0..members).map(|_| unused_ip()));
        let mut cluster = Self { nodes: Vec::new(), conf: NamedTempFile::new().unwrap() };
        cluster.list(&ips);
        ips[..running].iter().for_each(|&ip| cluster.add(ip));
        cluster
    }

    pub(crate) fn list(&self, ips: &[Ipv4Addr]) {
        std::fs::write(&self.conf, ips.iter().map(|ip| format!("{ip}\r\n")).collect::<String>())
            .unwrap();
    }

    pub(crate) fn listed(&self) -> Vec<Ipv4Addr> {
        std::fs::read_to_string(&self.conf)
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }

    pub(crate) fn command(&self, index: usize) -> Command {
        let mut command = Command::new(BINARY);
        command.env("ROLLCALL_CLUSTER_SECRET", SECRET).arg("--cluster-conf").arg(self.conf.path());
        command.args(["--shards", &(index + 1).to_string()]);
        command
    }

    pub(crate) fn add(&mut self, ip: Ipv4Addr) {
        self.nodes.push(Server::launch(&mut self.command(self.nodes.len()), ip));
    }

    pub(crate) fn restart(&mut self, index: usize) {
        let mut command = self.command(index);
        self.nodes[index].restart(&mut command);
    }

    /// Waits until every node sees every node up.
    pub(crate) async fn linked(&self) {
        for node in &self.nodes {
            eventually(async || states(node).await == vec!["UP"; self.nodes.len()]).await;
        }
    }

    /// Waits until every node is up, and has a vote on durable data.
    pub(crate) async fn all_vote(&self) {
        self.linked().await;
        for node in &self.nodes {
            eventually(async || node.role().await != "learner").await;
        }
        self.leader().await;
    }

    /// Waits until one of the nodes leads.
    pub(crate) async fn leader(&self) -> usize {
        let mut leader = None;
        eventually(async || {
            let roles = join_all(self.nodes.iter().map(Server::role)).await;
            leader = roles.iter().position(|role| role == "leader");
            leader.is_some()
        })
        .await;
        leader.unwrap()
    }

    /// A client that starts on node `first`, and knows them all.
    pub(crate) async fn client(&self, first: usize) -> Client {
        let mut servers = Vec::from_iter(self.nodes.iter().map(Server::endpoint));
        servers.rotate_left(first);
        Client::connect(servers).await.unwrap()
    }

    pub(crate) async fn all_list(&self, service: &ServiceKey, expected: &[Instance]) {
        for node in &self.nodes {
            eventually(async || list(node, service).await.is_some_and(|listed| listed == expected))
                .await;
        }
    }
}

/// `None` while the node is not ready.
pub(crate) async fn list(node: &Server, service: &ServiceKey) -> Option<Vec<Instance>> {
    let list = HttpClient::new(vec![node.endpoint()]).query(service, &Filter::default()).await;
    Some(list.ok()?.instances().unwrap())
}

pub(crate) async fn states(node: &Server) -> Vec<String> {
    let nodes = node.json("GET /v1/core/cluster/nodes", "").await;
    nodes["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["state"].as_str().unwrap().into())
        .collect()
}

pub(crate) async fn connections(node: &Server) -> u64 {
    node.json("GET /v2/core/cluster/node/self", "").await["data"]["extendInfo"]["connections"]
        .as_u64()
        .unwrap()
}

/// A subscriber that sees `live`, and then stays on watch. Its task ends if one of them is missing.
pub(crate) async fn guard(
    client: Client,
    service: &ServiceKey,
    live: &[Instance],
) -> JoinHandle<()> {
    let mut subscription = client.subscribe(service, &Filter::default()).await.unwrap();
    let live = live.to_vec();
    pushed(&mut subscription, &live).await;
    tokio::spawn(async move {
        let _client = client;
        while let Some(list) = subscription.next().await {
            let listed = list.instances().unwrap();
            assert!(live.iter().all(|one| listed.contains(one)), "{listed:?}");
        }
    })
}
