//! The history and the figures of all nodes, through any one.

use rollcall_client::{HttpClient, Params, SentEvents};
use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::support::{eventually, instance, service, soon};

/// The next event, and the id that follows it.
async fn next(events: &mut SentEvents) -> (Value, String) {
    let mut data = String::new();
    loop {
        let event = soon(events.next()).await.unwrap();
        data += &event.data;
        if let (Some(id), false) = (event.id, data.is_empty()) {
            return (serde_json::from_str(&data).unwrap(), id);
        }
    }
}

#[tokio::test]
async fn each_change_is_told_once_by_the_node_that_made_it() {
    let mut cluster = Cluster::start().await;
    let pay = service("pay");
    cluster.all_vote().await;
    let follow = async |node: usize, params| {
        HttpClient::new(&cluster.nodes[node].endpoint())
            .events("/rollcall/history/follow", &params)
            .await
            .unwrap()
    };
    let told = |event: &Value| json!([event["type"], event["reason"], event["node"]]);
    let node = |index: usize| cluster.nodes[index].endpoint().to_string();

    let mut events = follow(0, Params::of(&pay)).await;
    let provider = cluster.client(1).await;
    provider.register(&pay, instance(1, 1.0)).await.unwrap();
    let (registered, id) = next(&mut events).await;
    assert_eq!(told(&registered), json!(["REGISTER_INSTANCE", "request", node(1)]));
    drop(events);
    cluster.nodes[2]
        .ok("PATCH /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=1&weight=2")
        .await;
    let mut events = follow(1, Params::of(&pay).with("since", &id)).await;
    let updated = next(&mut events).await.0;
    assert_eq!(told(&updated), json!(["UPDATE_INSTANCE", "operator", node(2)]));
    drop(provider);
    let removed = next(&mut events).await.0;
    assert_eq!(told(&removed), json!(["DEREGISTER_INSTANCE", "disconnect", node(1)]));

    let first = cluster.nodes[0].json("GET /rollcall/history?limit=2", "").await;
    assert_eq!(first["events"], json!([removed, updated]));
    let rest = cluster.nodes[2]
        .json(&format!("GET /rollcall/history?before={}", first["before"]), "")
        .await;
    assert_eq!(rest, json!({ "events": [registered], "before": null, "missingNodes": [] }));

    eventually(async || {
        let nodes = cluster.nodes[0].json("GET /rollcall/cluster", "").await["nodes"].take();
        nodes
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["replicationLag"]["count"].is_u64() && it["logIndex"] != 0)
    })
    .await;
    let lost = node(1);
    cluster.nodes[1].kill();
    let page = cluster.nodes[0].json("GET /rollcall/history", "").await;
    assert_eq!((&page["events"], &page["missingNodes"]), (&json!([updated]), &json!([lost])));
}
