//! What any node says of clients, and of logins, covers the whole cluster.

use rollcall_client::{Connection, ServerRequests};
use rollcall_model::Filter;
use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::support::{eventually, instance, service, soon};

#[tokio::test]
async fn clients_and_subscribers_are_listed_from_any_node() {
    let cluster = Cluster::start().await;
    let pay = service("pay");
    let clients = [cluster.client(0).await, cluster.client(1).await];
    for (port, client) in (1..).zip(&clients) {
        client.register(&pay, instance(port, 1.0)).await.unwrap();
        client.subscribe(&pay, &Filter::new("DEFAULT", false).unwrap()).await.unwrap();
    }
    cluster.nodes[0].ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=3").await;
    cluster.all_list(&pay, &[1, 2, 3].map(|port| instance(port, 1.0))).await;

    let ask = async |route: &str| cluster.nodes[2].json(&format!("GET {route}"), "").await;
    let publishers =
        ask("/v2/ns/client/service/publisher/list?serviceName=pay").await["data"].take();
    let mut ids =
        Vec::from_iter((0..3).map(|index| publishers[index]["clientId"].as_str().unwrap()));
    let first = ids[0];
    let last = ids[2];
    ids.sort_unstable();
    assert_eq!(
        (ask("/v2/ns/client/list").await["data"].take(), last),
        (json!(ids), "127.0.0.2:3#true")
    );

    let client = ask(&format!("/v3/admin/ns/client?clientId={first}")).await["data"].take();
    assert!(
        client["version"].as_str().unwrap().starts_with("Rollcall")
            && client["connectType"] == "GRPC"
    );
    assert_eq!(
        ask(&format!("/v2/ns/client/publish/list?clientId={first}")).await["data"][0]["registeredInstance"]
            ["port"],
        1
    );
    assert_eq!(
        ask(&format!("/v2/ns/client/subscribe/list?clientId={first}")).await["data"][0]["serviceName"],
        "pay"
    );
    let subscribers = ask("/v1/ns/service/subscribers?serviceName=pay&pageSize=1").await;
    assert_eq!(
        (&subscribers["count"], &subscribers["subscribers"][0]["cluster"]),
        (&json!(2), &json!("DEFAULT"))
    );
    assert_eq!(
        ask("/v1/ns/service/subscribers?serviceName=pay&aggregation=false").await["count"],
        0
    );
}

#[tokio::test]
async fn nodes_agree_on_one_administrator_and_take_each_others_tokens() {
    let mut cluster = Cluster::start_some(3, 0);
    for (index, ip) in cluster.listed().into_iter().enumerate() {
        let node =
            crate::support::Server::launch(cluster.command(index).args(["--auth", "on"]), ip);
        cluster.nodes.push(node);
    }
    for node in &cluster.nodes {
        eventually(async || node.http("GET /v1/console/health/readiness", "").await.0 == 200).await;
    }
    let files = cluster
        .nodes
        .iter()
        .filter_map(|node| std::fs::read_to_string(node.data_dir().join("admin-password")).ok());
    let [password] = &Vec::from_iter(files)[..] else { panic!("not exactly one password") };
    let login = cluster.nodes[0]
        .json("POST /v1/auth/login", &format!("username=nacos&password={password}"))
        .await;
    for node in &cluster.nodes {
        assert_eq!(
            node.http_as(login["accessToken"].as_str().unwrap(), "GET /v1/core/cluster/nodes")
                .await
                .0,
            200
        );
    }
}

async fn next(stream: &mut ServerRequests) -> Value {
    serde_json::from_slice(&soon(stream.next()).await.unwrap().json).unwrap()
}

#[tokio::test]
async fn a_fuzzy_watch_hears_of_services_on_other_nodes() {
    let cluster = Cluster::start().await;
    let provider = cluster.client(0).await;
    for name in ["pay-known", "pay-new", "other"] {
        provider.register(&service(name), instance(1, 1.0)).await.unwrap();
        cluster.all_list(&service(name), &[instance(1, 1.0)]).await;
    }
    let (connection, mut stream) = Connection::open(&cluster.nodes[2].endpoint()).await.unwrap();
    let key = |name: &str| format!("public@@DEFAULT_GROUP@@{name}");
    let request = json!({
        "groupKeyPattern": "public>>DEFAULT_*>>pay*", "watchType": "WATCH", "initializing": true,
        "receivedGroupKeys": [key("pay-known"), key("pay-gone")],
    });
    connection.call("NamingFuzzyWatchRequest", &request.to_string()).await.unwrap();
    assert_eq!(
        next(&mut stream).await["contexts"],
        json!([{ "serviceKey": key("pay-new"), "changedType": "ADD_SERVICE" }])
    );
    assert_eq!(next(&mut stream).await["syncType"], "FINISH_FUZZY_WATCH_INIT_NOTIFY");

    let mut expect = async |name, change: &str| {
        let push = next(&mut stream).await;
        assert_eq!(
            (&push["serviceKey"], &push["changedType"]),
            (&json!(key(name)), &json!(change))
        );
    };
    expect("pay-gone", "DELETE_SERVICE").await;
    provider.deregister(&service("other")).await.unwrap();
    provider.register(&service("pay-new"), instance(2, 1.0)).await.unwrap();
    provider.register(&service("pay-late"), instance(1, 1.0)).await.unwrap();
    expect("pay-late", "ADD_SERVICE").await;
    provider.deregister(&service("pay-new")).await.unwrap();
    expect("pay-new", "DELETE_SERVICE").await;
}
