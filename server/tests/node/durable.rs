//! Persistent instances and operators' settings, through the API.

use std::process::Command;

use rollcall_client::{Connection, Error, HttpClient};
use rollcall_model::{Filter, InstanceSpec};
use serde_json::{Value, json};

use crate::support::{BINARY, Server, instance, persistent, pushed, service, spec};

const AT: &str = "serviceName=pay&ip=127.0.0.2&port=80";

#[tokio::test]
async fn a_persistent_instance_outlives_its_client_and_the_server() {
    let mut server = Server::start();
    let db = service("db");
    server.unchecked("db").await;
    let watcher = server.client().await;
    let mut lists = watcher.subscribe(&db, &Filter::default()).await.unwrap();
    server.client().await.register(&db, persistent(1, 2.0)).await.unwrap();
    HttpClient::new(vec![server.endpoint()]).register(&db, persistent(2, 0.1)).await.unwrap();
    pushed(&mut lists, &[persistent(1, 2.0), persistent(2, 0.1)]).await;

    server
        .ok("PUT /v1/ns/health/instance", "serviceName=db&ip=127.0.0.2&port=2&healthy=False")
        .await;
    server.restart(&mut Command::new(BINARY));
    assert_eq!(server.list(&db).await, [persistent(1, 2.0), persistent(2, 0.1).with_health(false)]);

    watcher.deregister_persistent(&db, &persistent(2, 0.1)).await.unwrap();
    pushed(&mut lists, &[persistent(1, 2.0)]).await;
    server.ok("DELETE /v2/ns/instance", "serviceName=db&ip=127.0.0.2&port=1&ephemeral=false").await;
    pushed(&mut lists, &[]).await;
}

#[tokio::test]
async fn mixing_kinds_gets_nacoss_error() {
    let server = Server::start();
    let client = server.client().await;
    let http = HttpClient::new(vec![server.endpoint()]);
    client.register(&service("web"), instance(1, 1.0)).await.unwrap();
    client.register(&service("db"), persistent(1, 1.0)).await.unwrap();
    for (name, wrong, kinds) in [
        ("web", persistent(2, 1.0), "ephemeral service, can't register persistent"),
        ("db", instance(2, 1.0), "persistent service, can't register ephemeral"),
    ] {
        let expected = format!(
            "errCode: 400, errMsg: Current service DEFAULT_GROUP@@{name} is {kinds} instance. "
        );
        let service = service(name);
        for outcome in
            [client.register(&service, wrong.clone()).await, http.register(&service, wrong).await]
        {
            assert!(
                matches!(&outcome, Err(Error::Refused { code: 400, message }) if *message == expected),
                "{outcome:?}"
            );
        }
    }
    let (connection, _stream) = Connection::open(&server.endpoint()).await.unwrap();
    let request = r#"{"serviceName":"db","type":"registerInstance"}"#;
    let response = connection.call("PersistentInstanceRequest", request).await.unwrap();
    let response: Value = serde_json::from_slice(&response.json).unwrap();
    assert_eq!(response["message"], "Param 'instance' is required.");
}

#[tokio::test]
async fn a_disabled_instance_stays_disabled_through_reconnects_and_restarts() {
    let mut server = Server::start();
    let pay = service("pay");
    let watcher = server.client().await;
    let mut lists = watcher.subscribe(&pay, &Filter::default()).await.unwrap();
    let first = server.client().await;
    first.register_batch(&pay, vec![instance(80, 3.0), instance(81, 1.0)]).await.unwrap();
    server.ok("PATCH /v1/ns/instance", &format!("{AT}&enabled=false")).await;
    pushed(&mut lists, &[instance(81, 1.0)]).await;

    drop(first);
    pushed(&mut lists, &[]).await;
    server.restart(&mut Command::new(BINARY));
    let second = server.client().await;
    second.register_batch(&pay, vec![instance(80, 4.0), instance(81, 2.0)]).await.unwrap();
    assert_eq!(server.list(&pay).await, [instance(81, 2.0)]);

    server.ok("PUT /v3/admin/ns/instance/partial", &format!("{AT}&enabled=true")).await;
    pushed(&mut lists, &[instance(80, 4.0), instance(81, 2.0)]).await;
    server.ok("PUT /v2/ns/instance", AT).await;
    pushed(&mut lists, &[instance(80, 1.0), instance(81, 2.0)]).await;
}

#[tokio::test]
async fn the_protect_threshold_applies_to_queries_and_pushes() {
    let server = Server::start();
    let pay = service("pay");
    let client = server.client().await;
    let sick = InstanceSpec { healthy: false, ..spec(81) }.validate().unwrap();
    client.register_batch(&pay, vec![instance(80, 1.0), sick.clone()]).await.unwrap();
    let mut lists = client.subscribe(&pay, &Filter::default()).await.unwrap();
    for (threshold, is_reached) in [("0.5", true), ("0.49", false)] {
        server
            .ok("PUT /v1/ns/service", &format!("serviceName=pay&protectThreshold={threshold}"))
            .await;
        pushed(&mut lists, &[instance(80, 1.0), sick.with_health(is_reached)]).await;
        let list = server.json("GET /v1/ns/instance/list?serviceName=pay", "").await;
        assert_eq!(list["reachProtectionThreshold"], is_reached);
    }
}

#[tokio::test]
async fn a_checkers_password_is_never_shown_and_survives_an_edit() {
    let server = Server::start();
    server.ok("POST /v1/ns/instance", "serviceName=db&ip=127.0.0.2&port=1&ephemeral=false").await;
    server.set_checker("db", &json!({ "type": "mysql", "user": "probe", "pwd": "s3cret" })).await;
    let shown = server.json("GET /v1/ns/service?serviceName=db", "").await;
    let mut checker = shown["clusters"][0]["healthChecker"].clone();
    assert_eq!(checker, json!({ "type": "MYSQL", "user": "probe", "pwd": "******", "cmd": "" }));
    checker["cmd"] = "select 2".into();
    server.set_checker("db", &checker).await;
    let (_, backup) = server.http("GET /rollcall/backup", "").await;
    assert!(backup.contains(r#""password":"s3cret","query":"select 2""#), "{backup}");
}

#[tokio::test]
async fn switches_take_effect_and_only_debug_ones_are_forgotten() {
    let mut server = Server::start();
    server.ok("POST /v1/ns/instance", AT).await;
    let list = "GET /v1/ns/instance/list?serviceName=pay";
    assert_eq!(server.json(list, "").await["cacheMillis"], 10_000);
    for switch in [
        "clientBeatInterval&value=2000",
        "lightBeatEnabled&value=false",
        "pushCacheMillis&value=20000",
        "defaultInstanceEphemeral&value=false",
        "overriddenServerStatus&value=DOWN&debug=true",
    ] {
        server.ok("PUT /v1/ns/operator/switches", &format!("entry={switch}")).await;
    }
    assert_eq!(server.json(list, "").await["cacheMillis"], 20_000);
    assert_eq!(server.http("GET /v1/console/health/readiness", "").await.0, 500);

    server.restart(&mut Command::new(BINARY));
    assert_eq!(server.http("GET /v1/console/health/readiness", "").await.0, 200);
    let beat = server.json("PUT /v1/ns/instance/beat", AT).await;
    assert_eq!(
        (&beat["clientBeatInterval"], &beat["lightBeatEnabled"]),
        (&json!(2000), &json!(false))
    );
    server.ok("POST /v1/ns/instance", "serviceName=db&ip=127.0.0.2&port=1").await;
    assert_eq!(server.list(&service("db")).await, [persistent(1, 1.0)]);
}

#[tokio::test]
async fn the_history_has_only_the_durable_writes_that_changed_something() {
    let server = Server::start();
    server.unchecked("db").await;
    for (request, more) in [
        ("DELETE /v1/ns/instance", ""),
        ("PUT /v1/ns/health/instance", "&healthy=false"),
        ("POST /v1/ns/instance", ""),
        ("POST /v1/ns/instance", ""),
        ("POST /v1/ns/instance", "&weight=2"),
        ("PUT /v1/ns/health/instance", "&healthy=true"),
        ("PUT /v1/ns/health/instance", "&healthy=false"),
        ("DELETE /v1/ns/instance", ""),
    ] {
        server
            .ok(request, &format!("serviceName=db&ip=127.0.0.2&port=1&ephemeral=false{more}"))
            .await;
    }
    let expected =
        ["DEREGISTER_INSTANCE", "HEALTH_STATE_CHANGE", "UPDATE_INSTANCE", "REGISTER_INSTANCE"];
    crate::support::eventually(async || {
        let page = server.json("GET /rollcall/history?ip=127.0.0.2&port=1", "").await;
        page["events"].as_array().unwrap().iter().map(|event| &event["type"]).eq(&expected)
    })
    .await;
}
