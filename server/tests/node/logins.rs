//! What ends a login and what does not, and what a refusal leaves in the log.

use std::process::Command;

use rollcall_client::{Client, HttpClient, Params, Servers};
use rollcall_model::Filter;

use crate::support::{ADMIN_PASSWORD, BINARY, Server, eventually, instance, pushed, service, soon};

const LIST: &str = "GET /v1/ns/instance/list?serviceName=pay";

async fn subscribers(server: &Server) -> serde_json::Value {
    server.json("GET /v1/ns/service/subscribers?serviceName=pay", "").await["count"].take()
}

#[tokio::test]
async fn a_new_password_ends_tokens_subscriptions_and_streams() {
    let server = Server::start_guarded();
    server.add_user("ann", &[(":*:*", "r")]).await;
    let token = server.token_of("ann").await;
    let as_ann = Servers::from(&server.endpoint()).with_token(&token);
    let client = Client::connect(as_ann.clone()).await.unwrap();
    let _lists = client.subscribe(&service("pay"), &Filter::default()).await.unwrap();
    let about = Params::of(&service("pay"));
    let mut events =
        HttpClient::new(as_ann).events("/rollcall/history/follow", &about).await.unwrap();
    assert_eq!(subscribers(&server).await, 1);

    server.ok("PUT /v1/auth/users", "username=ann&newPassword=new").await;
    for request in [LIST, "PUT /v1/auth/users?username=ann&newPassword=mine"] {
        assert_eq!(server.http_as(&token, request).await.0, 403, "{request}");
    }
    eventually(async || subscribers(&server).await == 0).await;
    soon(async { while events.next().await.is_some() {} }).await;
}

#[tokio::test]
async fn a_login_that_is_kept_past_a_new_password_does_all_but_manage_accounts() {
    let server = Server::start_guarded();
    server.add_user("ann", &[]).await;
    server.ok("POST /v1/auth/roles", "username=ann&role=ROLE_ADMIN").await;
    let token = server.token_of("ann").await;
    let client =
        Client::connect(Servers::from(&server.endpoint()).with_token(&token)).await.unwrap();
    let mut lists = client.subscribe(&service("pay"), &Filter::default()).await.unwrap();

    server.ok("PUT /v1/auth/users", "username=ann&newPassword=new&keepLogins=true").await;
    client.register(&service("pay"), instance(80, 1.0)).await.unwrap();
    pushed(&mut lists, &[instance(80, 1.0)]).await;
    for request in [
        "PUT /v1/auth/users?username=ann&newPassword=mine",
        "POST /v3/auth/user?username=eve&password=mine",
        "POST /v1/auth/roles?username=ann&role=other",
        "GET /rollcall/backup",
        "POST /rollcall/backup?rows=x",
    ] {
        let (status, body) = server.http_as(&token, request).await;
        assert!(status == 403 && body.contains("log in again"), "{request}: {body}");
    }
}

#[tokio::test]
async fn tokens_outlive_a_restore_into_an_empty_directory() {
    let old = Server::start_guarded();
    old.add_user("ann", &[(":*:*", "r")]).await;
    // More than one request takes, so that the administrator's password changes on the way.
    for port in 1..=5 {
        let form = format!("port={port}&ephemeral=false&metadata=a={}", "x".repeat(60_000));
        old.ok("POST /v1/ns/instance?serviceName=db&ip=127.0.0.2", &form).await;
    }
    let tokens = [old.token_of("ann").await, old.token_of("nacos").await];

    let new = Server::start_guarded();
    let file = new.home.path().join("backup.jsonl");
    for (command, server) in [("backup", &old), ("restore", &new)] {
        let mut run = Command::new(BINARY);
        run.arg(command).arg(&file).args(["--server", &server.endpoint().to_string()]);
        let output = run.env("ROLLCALL_PASSWORD", ADMIN_PASSWORD).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    for token in &tokens {
        assert_eq!(new.http_as(token, LIST).await.0, 200);
    }
    new.ok("PUT /v1/auth/users", "username=ann&newPassword=new").await;
    assert_eq!(new.http_as(&tokens[0], LIST).await.0, 403);
}

#[tokio::test]
async fn credentials_in_the_query_count_beside_a_proxys_own() {
    let server = Server::start_guarded();
    let in_query = [
        format!("username=nacos&password={ADMIN_PASSWORD}"),
        format!("accessToken={}", server.token_of("nacos").await),
    ];
    // The first is `proxy:secret`.
    for header in ["Basic cHJveHk6c2VjcmV0", "Bearer the-proxys-own"] {
        for (query, status) in in_query.iter().map(|it| (&**it, "200")).chain([("", "403")]) {
            let request = format!(
                "GET /nacos/v1/ns/instance/list?serviceName=pay&{query} HTTP/1.1\r\n\
                 Host: localhost\r\nAuthorization: {header}\r\nConnection: close\r\n\r\n"
            );
            let answer = server.raw(request.as_bytes()).await;
            assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{request}{answer}");
        }
    }
}

#[tokio::test]
async fn refusals_are_logged_with_address_user_and_cause_at_a_limited_rate() {
    let mut server = Server::start_guarded();
    server.add_user("ann", &[]).await;
    let token = server.token_of("ann").await;
    server.http_as("", "POST /v1/auth/login?username=e%0Ave&password=guessed").await;
    let client =
        Client::connect(Servers::from(&server.endpoint()).with_token(&token)).await.unwrap();
    assert!(client.register(&service("pay"), instance(80, 1.0)).await.is_err());
    for _ in 0..200 {
        server.http_as(&format!("{token}A"), LIST).await;
    }
    server.signal("TERM");
    server.wait();

    let lines =
        Vec::from_iter(server.log.iter().filter(|line| line.contains("refusing a request")));
    for expected in [
        r#"client=127.0.0.1 user="e\nve" cause="no login, no such user or a wrong password""#,
        r#"client=127.0.0.1 user="ann" cause="the user lacks the permission""#,
        r#"client=127.0.0.1 user="ann" cause="the token is invalid"#,
    ] {
        assert!(lines.iter().any(|line| line.contains(expected)), "{lines:#?}");
    }
    assert!((10..30).contains(&lines.len()), "{}", lines.len());
    assert!(!server.log.iter().any(|line| line.contains("guessed") || line.contains(&token)));
}
