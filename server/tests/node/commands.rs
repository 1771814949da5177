//! The commands that operators run against a node.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{ADMIN_PASSWORD, BINARY, Child, Server, eventually, refusal, service};

fn command(server: &Server, words: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(words.split(' ')).env("ROLLCALL_SERVER", server.endpoint().to_string());
    command
}

fn text(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn json(server: &Server, words: &str) -> Value {
    serde_json::from_str(&text(command(server, words).arg("--json"))).unwrap()
}

#[tokio::test]
async fn an_instance_is_registered_listed_disabled_and_remembered() {
    let server = Server::start();
    let watcher = Child::spawn(&mut command(&server, "watch shop@@pay -n dev --json"));
    assert_eq!(watcher.line_with(""), "[]");
    let words =
        "register pay [::1]:80 -g shop -n dev --cluster west --weight 2 -m note=a\n\u{1b}[2J\u{9b}";
    let provider = Child::spawn(&mut command(&server, words));
    provider.line_with("[::1]:80");
    watcher.line_with("west");

    assert_eq!(
        text(&mut command(&server, "services -n dev p.y")),
        "SERVICE  GROUP  INSTANCES  HEALTHY  CLUSTERS\npay      shop   1          1        1\n"
    );
    let table = text(&mut command(&server, "instances shop@@pay -n dev"));
    assert_eq!(String::from_iter(table.chars().filter(|c| c.is_control())), "\n\n");
    assert_eq!(
        json(&server, "instances shop@@pay -n dev")[0]["metadata"]["note"],
        "a\n\u{1b}[2J\u{9b}"
    );

    assert_eq!(json(&server, "disable shop@@pay ::1:80 -n dev")[0]["enabled"], false);
    assert_eq!(watcher.line_with(""), "[]");
    assert_eq!(json(&server, "enable shop@@pay [::1]:80 -n dev")[0]["enabled"], true);
    watcher.line_with("west");
    assert!(provider.interrupt().success());
    assert_eq!(watcher.line_with(""), "[]");

    let events = json(
        &server,
        "history shop@@pay -n dev --limit 3 --type update-instance,Deregister_Instance",
    );
    let story = events
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["type"], it["reason"], it["enabled"]]));
    assert_eq!(
        Value::from_iter(story),
        json!([
            ["UPDATE_INSTANCE", "operator", false],
            ["UPDATE_INSTANCE", "operator", true],
            ["DEREGISTER_INSTANCE", "request", null]
        ])
    );
    assert!(
        text(&mut command(&server, "history")).contains("dev/shop/pay  [::1]:80 enabled=false")
    );
    assert_eq!(json(&server, "status")[0]["subscriptions"], 1);
}

#[tokio::test]
async fn no_table_can_be_reordered_by_a_name() {
    const NAME: &str = "pay\u{202e}gpj.\u{2066}";
    let server = Server::start();
    let form = format!("serviceName={NAME}&ip={NAME}&port=1&metadata=a={NAME}");
    server.ok("POST /v1/ns/instance", &form).await;
    for words in ["services", &format!("instances {NAME}"), "history", "services --json"] {
        let output = text(&mut command(&server, words));
        assert!(output.is_ascii() && output.contains(r"pay\u202egpj."), "{output}");
    }
    assert_eq!(json(&server, "services")[0]["name"], NAME);
}

#[tokio::test]
async fn following_goes_on_after_a_restart() {
    let mut server = Server::start();
    let follower = Child::spawn(&mut command(&server, "history pay --follow"));
    let is_following =
        r#"rollcall_request_duration_seconds_count{protocol="http",operation="other"} "#;
    let mut scrapes = 0;
    eventually(async || {
        scrapes += 1;
        let text = server.http("GET /actuator/prometheus", "").await.1;
        text.contains(&format!("{is_following}{scrapes}\n"))
    })
    .await;
    for port in [1, 2] {
        server
            .ok("POST /v1/ns/instance", &format!("serviceName=pay&ip=127.0.0.2&port={port}"))
            .await;
        assert!(
            follower.line_with("").contains(&format!(
                "REGISTER_INSTANCE  public/DEFAULT_GROUP/pay  127.0.0.2:{port}"
            ))
        );
        server.restart(&mut Command::new(BINARY));
    }
}

#[tokio::test]
async fn a_failure_is_one_line_that_says_what_to_do() {
    let mut server = Server::start_guarded();
    let refused = |server: &Server, words| {
        refusal(command(server, words).env("ROLLCALL_PASSWORD", ADMIN_PASSWORD))
    };
    assert!(refusal(&mut command(&server, "services")).contains("user not found!; see --user"));
    assert!(refused(&server, "disable pay 127.0.0.2:80").contains("has no instance at"));
    assert!(refused(&server, "disable pay 127.0.0.2").contains("'port' is required"));
    assert!(refused(&server, "history --type gone").contains("'type' is illegal"));
    server.kill();
    assert!(refused(&server, "status").contains("see --server"));
}

/// Another node stands in for Nacos, whose answers on these routes the conformance test holds it to.
#[tokio::test]
async fn an_import_copies_durable_data_and_is_safe_to_repeat() {
    let nacos = Server::start_guarded();
    let server = Server::start();
    nacos
        .ok("POST /v2/console/namespace", "namespaceId=dev&namespaceName=Dev&namespaceDesc=开发")
        .await;
    nacos.ok("POST /v1/ns/service", "serviceName=db&protectThreshold=0.3&metadata=a=1").await;
    nacos
        .ok(
            "POST /v1/ns/instance",
            "serviceName=db&ip=127.0.0.2&port=1&ephemeral=false&enabled=false&weight=3",
        )
        .await;
    nacos.set_checker("db", &json!({ "type": "NONE" })).await;
    nacos
        .ok(
            "POST /v2/ns/service",
            "namespaceId=unnamed&serviceName=g@@idle&ephemeral=true&metadata=b=2",
        )
        .await;
    nacos.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=1&enabled=false").await;
    let import = |more: &str| {
        let mut import = command(&server, &format!("import --from {} {more}", nacos.endpoint()));
        let output = import.env("NACOS_PASSWORD", ADMIN_PASSWORD).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && notes.contains("@@pay is disabled"), "{notes}");
        notes
    };
    let rows = async |server: &Server| {
        let backup = server.http("GET /rollcall/backup", "").await.1;
        Vec::from_iter(
            backup.lines().filter(|row| !row.starts_with(r#"{"user""#)).map(String::from),
        )
    };
    let empty = rows(&server).await;
    assert!(import("--dry-run").contains("would copy 5 of 5 rows"));
    assert_eq!(rows(&server).await, empty);
    assert!(import("--json").contains("copied 5 of"));
    assert_eq!(rows(&server).await, rows(&nacos).await);
    server.ok("PUT /v1/ns/service", "serviceName=db&protectThreshold=0.9").await;
    assert!(import("--json").contains("copied 0 of"));
    assert!(import("--overwrite").contains("copied 1 of"));
    assert_eq!(rows(&server).await, rows(&nacos).await);
    assert_eq!(server.list(&service("pay")).await, []);
}
