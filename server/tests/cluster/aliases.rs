//! A `cluster.conf` that names nodes twice, as Nacos leaves it.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::harness::{SECRET, states};
use crate::support::{BINARY, Server, eventually, unused_ip};

/// Runs a node to which `hosts` is `/etc/hosts`, in a mount namespace of its own.
fn node(conf: &NamedTempFile, hosts: &NamedTempFile) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c"]);
    command.arg(r#"mount --bind "$0" /etc/hosts && mount --bind "$1" /etc/nsswitch.conf && shift && exec "$@""#);
    command
        .arg(hosts.path())
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/nsswitch.conf"));
    command.args([BINARY, "--cluster-conf"]).arg(conf.path());
    command.env("ROLLCALL_CLUSTER_SECRET", SECRET);
    command
}

async fn forms_a_cluster_of_three(resolves_at_start: bool) {
    let ips = [(); 3].map(|()| unused_ip());
    let mut entries = String::new();
    let mut names = String::new();
    for (index, ip) in ips.iter().enumerate() {
        entries += &format!("node-{index}.test\n{ip}\n");
        names += &format!("{ip} node-{index}.test\n");
    }
    let conf = NamedTempFile::new().unwrap();
    let hosts = NamedTempFile::new().unwrap();
    std::fs::write(&conf, entries).unwrap();
    std::fs::write(&hosts, if resolves_at_start { &names } else { "" }).unwrap();
    let mut nodes = Vec::from(ips.map(|ip| Server::launch(&mut node(&conf, &hosts), ip)));
    std::fs::write(&hosts, names).unwrap();

    for node in &nodes {
        eventually(async || states(node).await == ["UP"; 3]).await;
        eventually(async || node.role().await != "learner").await;
    }
    // Two are a majority of three nodes, but not of six entries.
    nodes.pop();
    for node in &nodes {
        let namespace = format!("namespaceName={}", node.ip);
        eventually(async || node.http("POST /v1/console/namespaces", &namespace).await.0 == 200)
            .await;
    }
}

#[tokio::test]
async fn a_node_that_is_listed_by_name_and_by_address_counts_once() {
    forms_a_cluster_of_three(true).await;
}

#[tokio::test]
async fn it_counts_once_even_if_its_name_resolves_late() {
    forms_a_cluster_of_three(false).await;
}
