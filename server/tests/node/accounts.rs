//! Passwords, tokens and the administrator.

use std::process::Command;

use http::Method;
use rollcall_client::{Client, HttpClient, Servers};
use serde_json::Value;

use crate::support::{
    ADMIN_PASSWORD, BINARY, Server, eventually, instance, refusal, service, unused_ip,
};

#[tokio::test]
async fn a_token_outlives_a_restart_and_ends_with_its_life_or_its_user() {
    let mut server = Server::start_guarded();
    let list = "GET /v1/ns/instance/list?serviceName=pay";
    server.add_user("ann", &[(":*:*", "r")]).await;
    let token = server.token_of("ann").await;
    server.restart(Server::guarded_command().args(["--token-ttl", "1"]));
    assert_eq!(server.http_as(&token, list).await.0, 200);

    let brief = server.token_of("nacos").await;
    eventually(async || server.http_as(&brief, list).await.1.contains("token expired!")).await;
    server.restart(&mut Server::guarded_command());
    server.ok("DELETE /v1/auth/users", "username=ann").await;
    server.add_user("ann", &[(":*:*", "r")]).await;
    assert!(server.http_as(&token, list).await.1.contains("token invalid!"));
}

#[tokio::test]
async fn guesses_are_limited_but_one_outdated_password_locks_nobody_out() {
    let server = Server::start_guarded();
    let client = HttpClient::new(&server.endpoint());
    let log_in = async |password: &str| {
        let form = format!("username=nacos&password={password}");
        client.request(Method::POST, "/nacos/v1/auth/login", &form).await.unwrap().0.as_u16()
    };
    for _ in 0..100 {
        assert_eq!([log_in("outdated").await, log_in(ADMIN_PASSWORD).await], [403, 200]);
    }
    let mut guesses = 0;
    while log_in(&format!("guess{guesses}")).await == 403 {
        guesses += 1;
        assert!(guesses < 30);
    }
    assert!(guesses >= 9, "{guesses}");
}

#[tokio::test]
async fn the_administrators_password_is_random_private_and_can_be_reset() {
    let mut server = Server::start_with(&["--auth", "on", "--log-level", "debug"]);
    let file = server.data_dir().join("admin-password");
    let password = std::fs::read_to_string(&file).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o077, 0);
    let log_in = async |server: &Server, password: &str| {
        let password = password.trim();
        server.http_as("", &format!("POST /v1/auth/login?username=nacos&password={password}")).await
    };
    assert_eq!(server.json("POST /v1/auth/users/admin", "password=nacos").await["code"], 409);
    assert_eq!(log_in(&server, "nacos").await.0, 403);
    let (status, login) = log_in(&server, &password).await;
    let token =
        serde_json::from_str::<Value>(&login).unwrap()["accessToken"].as_str().unwrap().to_owned();
    assert_eq!((status, server.http_as(&token, "GET /v1/ns/health/server").await.0), (200, 200));
    let (_, backup) = server.http_as(&token, "GET /rollcall/backup").await;
    assert!(backup.contains("$argon2id$") && !backup.contains("token_key"), "{backup}");
    server.signal("TERM");
    server.wait();
    assert!(!server.log.iter().any(|line| line.contains(password.trim()) || line.contains(&token)));

    server.restart(&mut Server::guarded_command());
    assert_eq!(log_in(&server, ADMIN_PASSWORD).await.0, 403);
    server.restart(Server::guarded_command().arg("--reset-admin-password"));
    assert_eq!(
        [log_in(&server, ADMIN_PASSWORD).await.0, log_in(&server, &password).await.0],
        [200, 403]
    );
    assert_eq!(server.http_as(&token, "GET /v1/ns/health/server").await.0, 403);
    assert!(
        refusal(
            Server::guarded_command()
                .env("ROLLCALL_ADMIN_PASSWORD", " ")
                .args(["--bind", &unused_ip().to_string()])
        )
        .contains("password")
    );
}

#[tokio::test]
async fn with_auth_off_only_the_administrator_prepares_accounts() {
    let mut server = Server::start();
    // SDKs go by this time, so they soon try again and get a real token.
    let login = server.json("POST /v1/auth/login", "username=a&password=b").await;
    assert_eq!((&login["accessToken"], &login["tokenTtl"]), (&"AUTH_DISABLED".into(), &11.into()));
    let user = r#"rows={"user":{"name":"nacos","password_hash":"x"}}"#;
    for (request, form) in
        [("POST /v1/auth/users", "username=nacos&password=x"), ("POST /rollcall/backup", user)]
    {
        assert_eq!(server.http(request, form).await.0, 403);
    }
    server.restart(Command::new(BINARY).env("ROLLCALL_ADMIN_PASSWORD", ADMIN_PASSWORD));
    assert_eq!(server.http_as("", "GET /rollcall/backup").await.0, 403);
    server.add_user("ann", &[(":*:*", "rw")]).await;
    let ann = Client::connect(Servers::from(&server.endpoint()).with_login("ann", "ann's"))
        .await
        .unwrap();
    ann.register(&service("pay"), instance(1, 1.0)).await.unwrap();

    server.restart(&mut Server::guarded_command());
    ann.register(&service("pay"), instance(1, 2.0)).await.unwrap();
}

#[tokio::test]
async fn a_user_cannot_keep_the_server_hashing() {
    let server = Server::start_guarded();
    server.add_user("ann", &[]).await;
    let mut changes = 0;
    let change = "PUT /v1/auth/users?username=ann&newPassword=ann's";
    while server.http_as(&server.token_of("ann").await, change).await.0 == 200 {
        changes += 1;
        assert!(changes < 30);
    }
    assert!(changes >= 10, "{changes}");
}
