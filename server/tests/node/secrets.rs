//! No route gives a health checker's credentials to a remote caller who has not logged in.

use serde_json::{Value, json};

use crate::support::{PORT, Server};

const SECRET: &str = "s3cret";

/// A node with the checker in the service `db`.
async fn with_checker(server: Server, checker: &Value) -> Server {
    server.ok("POST /v1/ns/instance", "serviceName=db&ip=127.0.0.2&port=1&ephemeral=false").await;
    server.set_checker("db", checker).await;
    server
}

fn checkers() -> [Value; 2] {
    [
        json!({ "type": "MYSQL", "user": "probe", "pwd": SECRET }),
        json!({ "type": "HTTP", "path": "/up", "headers": format!("X-Key:{SECRET}") }),
    ]
}

/// `rest` is the version of HTTP and the headers.
async fn get(server: &Server, path: &str, rest: &str) -> String {
    server.raw(format!("GET /nacos{path} {rest}\r\nConnection: close\r\n\r\n").as_bytes()).await
}

fn direct(server: &Server) -> String {
    format!("HTTP/1.1\r\nHost: {}:{PORT}", server.ip)
}

fn forwarded(server: &Server) -> String {
    format!("{}\r\nX-Forwarded-For: 127.0.0.9", direct(server))
}

#[tokio::test]
async fn no_route_shows_a_secret_through_a_proxy() {
    for checker in checkers() {
        let server = with_checker(Server::start(), &checker).await;
        let query = "serviceName=db&clusterName=DEFAULT&withInstances=true&pageNo=1&pageSize=9";
        let routes = rollcall::http_routes()
            .filter(|route| route.method == "GET" && !route.path.ends_with("/follow"));
        for route in routes {
            let path = format!("{}?{query}", route.path.replace(['{', '}'], ""));
            let answer = get(&server, &path, &forwarded(&server)).await;
            assert!(!answer.contains(SECRET), "{path}: {answer}");
        }
    }
}

#[tokio::test]
async fn a_backup_with_secrets_is_whole_on_the_nodes_own_host_and_refused_elsewhere() {
    let plain = with_checker(Server::start(), &json!({ "type": "TCP" })).await;
    assert!(get(&plain, "/rollcall/backup", &forwarded(&plain)).await.starts_with("HTTP/1.1 200"));

    for checker in checkers() {
        let server = with_checker(Server::start(), &checker).await;
        assert!(get(&server, "/rollcall/backup", &direct(&server)).await.contains(SECRET));
        for through_proxy in [
            forwarded(&server),
            format!("{}\r\nVia: 1.1 proxy", direct(&server)),
            direct(&server).replace("1.1\r\n", "1.0\r\n"),
            format!("HTTP/1.1\r\nHost: {}", server.ip),
        ] {
            let answer = get(&server, "/rollcall/backup", &through_proxy).await;
            assert!(answer.contains(" 403 ") && answer.ends_with("log in"), "{answer}");
        }
    }

    let behind_proxy = Server::start_with(&["--trusted-proxies", "127.0.0.1"]);
    let behind_proxy = with_checker(behind_proxy, &checkers()[0]).await;
    assert_eq!(behind_proxy.http("GET /rollcall/backup", "").await.0, 403);

    let guarded = with_checker(Server::start_guarded(), &checkers()[0]).await;
    let path = format!("/rollcall/backup?accessToken={}", guarded.token_of("nacos").await);
    assert!(get(&guarded, &path, &forwarded(&guarded)).await.contains(SECRET));
}

#[tokio::test]
async fn hidden_headers_survive_an_edit() {
    let server = with_checker(Server::start(), &checkers()[1]).await;
    let answer = get(&server, "/v1/ns/service?serviceName=db", &forwarded(&server)).await;
    let shown: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    let mut checker = shown["clusters"][0]["healthChecker"].clone();
    assert_eq!(checker["headers"], "******");
    checker["path"] = "/ready".into();
    server.set_checker("db", &checker).await;
    let (_, backup) = server.http("GET /rollcall/backup", "").await;
    assert!(backup.contains(r#""path":"/ready","headers":"X-Key:s3cret""#), "{backup}");
}
