//! A node that stands alone, across its runs.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use rollcall_model::{Filter, Instance, InstanceSpec, Metadata};

use crate::support::{BINARY, Server, eventually, instance, refusal, service, spec, unused_ip};

async fn listed(server: &Server) -> Vec<Instance> {
    server
        .client()
        .await
        .query(&service("pay"), &Filter::default())
        .await
        .unwrap()
        .instances()
        .unwrap()
}

/// Registers over HTTP, and waits until that and all before it is in the journal.
async fn register(server: &Server, port: u16) {
    let cluster = format!("marker-{port}");
    let form = format!("serviceName=pay&ip=127.0.0.2&port={port}");
    assert_eq!(server.http("POST /v1/ns/instance", &form).await.0, 200);
    server
        .http("POST /v1/ns/instance", &format!("serviceName=other&clusterName={cluster}&{form}"))
        .await;
    let has_marker =
        |bytes: Vec<u8>| bytes.windows(cluster.len()).any(|window| window == cluster.as_bytes());
    eventually(async || has_marker(fs::read(server.data_dir().join("journal")).unwrap())).await;
}

#[tokio::test]
async fn a_restarted_node_lists_what_it_had_and_nothing_that_was_deregistered() {
    for signal in ["TERM", "KILL"] {
        let mut server = Server::start_with(&["--shards", "1"]);
        let pay = service("pay");
        let stays = server.client().await;
        let leaves = server.client().await;
        stays.register(&pay, instance(80, 2.0)).await.unwrap();
        leaves.register(&pay, instance(81, 1.0)).await.unwrap();
        leaves.deregister(&pay).await.unwrap();
        register(&server, 82).await;
        server.signal(signal);
        server.wait();
        drop(stays);

        server.restart(Command::new(BINARY).args(["--shards", "3"]));
        assert_eq!(listed(&server).await, [instance(80, 2.0), instance(82, 1.0)]);
        let beat =
            server.json("PUT /v1/ns/instance/beat", "serviceName=pay&ip=127.0.0.2&port=82").await;
        assert_eq!(beat["code"], 10200);

        // The returning client takes its address over, and the old claim does not outlive that.
        let returned = server.client().await;
        returned.register(&pay, instance(80, 3.0)).await.unwrap();
        assert_eq!(listed(&server).await, [instance(80, 3.0), instance(82, 1.0)]);
        returned.deregister(&pay).await.unwrap();
        assert_eq!(listed(&server).await, [instance(82, 1.0)]);
    }
}

#[tokio::test]
async fn a_torn_journal_is_read_up_to_the_tear_and_an_old_one_not_at_all() {
    let mut server = Server::start();
    let journal = server.data_dir().join("journal");
    register(&server, 80).await;
    server.kill();
    let whole = fs::read(&journal).unwrap();
    fs::write(&journal, [&whole[..], &whole[..40]].concat()).unwrap();
    server.restart(&mut Command::new(BINARY));
    register(&server, 81).await;
    server.restart(&mut Command::new(BINARY));
    assert_eq!(listed(&server).await, [instance(80, 1.0), instance(81, 1.0)]);

    server.kill();
    // As after a boot, only the file's date now tells how long the node was down.
    fs::remove_file(server.data_dir().join("clock")).unwrap();
    let file = File::options().write(true).open(&journal).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(181)).unwrap();
    server.restart(&mut Command::new(BINARY));
    assert_eq!(listed(&server).await, []);
}

#[tokio::test]
async fn a_damaged_journal_is_logged_and_brings_nothing_back() {
    let mut server = Server::start();
    let journal = server.data_dir().join("journal");
    register(&server, 80).await;
    let before_the_deregistration = fs::read(&journal).unwrap().len();
    server.ok("DELETE /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=80").await;
    server.signal("TERM");
    server.wait();
    let clean = fs::read(&journal).unwrap();
    // A bit of the next frame's length, which then passes the end of the file, and one of its body.
    for offset in [2, 30] {
        let mut damaged = clean.clone();
        damaged[before_the_deregistration + offset] ^= 1;
        fs::write(&journal, damaged).unwrap();
        server.restart(&mut Command::new(BINARY));
        assert_eq!(listed(&server).await, []);
        server.wait_for_log("the journal is damaged");
        server.kill();
    }
}

#[tokio::test]
async fn a_restart_lists_no_service_whose_instances_have_left() {
    let mut server = Server::start();
    for form in ["serviceName=brief", "serviceName=db&ephemeral=false"] {
        for method in ["POST", "DELETE"] {
            let request = format!("{method} /v1/ns/instance?ip=127.0.0.2&port=80");
            server.ok(&request, form).await;
        }
    }
    register(&server, 80).await;
    server.restart(&mut Command::new(BINARY));
    let page = server.json("GET /v1/ns/service/list?pageNo=1&pageSize=9", "").await;
    assert_eq!(page["doms"], serde_json::json!(["other", "pay"]));
}

#[tokio::test]
async fn the_journal_is_rewritten_as_it_grows_and_loses_nothing() {
    let mut server = Server::start_with(&["--shards", "2"]);
    let pay = service("pay");
    let client = server.client().await;
    register(&server, 80).await;
    let metadata = Metadata::new(&mut [("padding", &*"x".repeat(60_000))]).unwrap();
    let heavy = |weight| {
        InstanceSpec { weight, metadata: metadata.clone(), ..spec(81) }.validate().unwrap()
    };
    for weight in 1..=600 {
        client.register(&pay, heavy(weight.into())).await.unwrap();
    }
    let journal = server.data_dir().join("journal");
    eventually(async || fs::metadata(&journal).unwrap().len() < 10_000_000).await;
    server.signal("TERM");
    server.wait();
    drop(client);
    server.restart(&mut Command::new(BINARY));
    assert!(listed(&server).await == [instance(80, 1.0), heavy(600.0)]);
}

#[test]
fn a_data_directory_in_use_or_of_another_format_is_refused_and_left_alone() {
    let mut server = Server::start();
    let directory = server.data_dir();
    let start = || {
        refusal(
            Command::new(BINARY)
                .args(["--bind", &unused_ip().to_string(), "--data-dir"])
                .arg(&directory),
        )
    };
    assert!(start().contains("another node is using it"));
    server.kill();
    for (identity, cause) in
        [(r#"{"format":99}"#, "it has format 99"), ("{", "node.json is damaged")]
    {
        fs::write(directory.join("node.json"), identity).unwrap();
        assert!(start().contains(cause));
        assert_eq!(fs::read_to_string(directory.join("node.json")).unwrap(), identity);
    }
}
