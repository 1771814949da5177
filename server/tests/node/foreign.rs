//! The commands against a Nacos that holds what Rollcall's rules refuse.

use std::process::{Command, Output};

use rollcall_wire::Endpoint;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{BINARY, Server, endpoint, persistent, service, unused_ip};

/// One persistent service, with an ordinary instance, a heavy one and one that is not valid.
fn answer(route: &str) -> Value {
    let host = |port, weight| json!({ "ip": "127.0.0.2", "port": port, "weight": weight, "ephemeral": false });
    let hosts = json!([host(1, 1), host(2, 20_000), host(70_000, 1)]);
    match route {
        "/v1/console/namespaces" => json!({ "data": [] }),
        "/v1/ns/service/names" => {
            json!({ "META-INF/services": { "public": ["DEFAULT_GROUP@@db"] } })
        }
        "/v1/ns/catalog/service" => json!({
            "service": { "protectThreshold": 80.0, "metadata": {} },
            "clusters": [{
                "name": "DEFAULT", "healthChecker": { "type": "NONE" }, "defaultCheckPort": 80,
                "useIPPort4Check": true, "metadata": {},
            }],
        }),
        "/v1/ns/catalog/instances" => json!({ "list": hosts }),
        "/v2/ns/catalog/instances" => json!({ "data": { "instances": hosts } }),
        _ => panic!("{route}"),
    }
}

async fn serve(socket: TcpStream, context_path: &str) {
    let mut lines = BufReader::new(socket).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let Some(target) = line.strip_prefix(&format!("GET {context_path}")) else { continue };
        let body = answer(target.split('?').next().unwrap()).to_string();
        let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        lines.get_mut().write_all(response.as_bytes()).await.unwrap();
    }
}

async fn start_nacos(context_path: &'static str) -> Endpoint {
    let address = endpoint(unused_ip());
    let listener = TcpListener::bind(address.http()).await.unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, context_path));
        }
    });
    address
}

async fn run(words: String) -> Output {
    let run = move || Command::new(BINARY).args(words.split(' ')).output().unwrap();
    tokio::task::spawn_blocking(run).await.unwrap()
}

#[tokio::test]
async fn an_invalid_instance_costs_a_list_only_itself() {
    let nacos = start_nacos("/nacos").await;
    let output = run(format!("instances db --json --server {nacos}")).await;
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["weight"])), [1.0, 20_000.0]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("skipped: 127.0.0.2:70000"));
}

#[tokio::test]
async fn an_invalid_instance_costs_an_import_only_itself() {
    let nacos = start_nacos("/nacos").await;
    let server = Server::start();
    let output = run(format!("import --from {nacos} --server {}", server.endpoint())).await;
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(notes.contains("skipped: 127.0.0.2:70000 of public##DEFAULT_GROUP@@db"), "{notes}");
    assert!(!output.status.success());
    assert_eq!(server.list(&service("db")).await, [persistent(1, 1.0), persistent(2, 20_000.0)]);
    let settings = server.json("GET /v1/ns/service?serviceName=db", "").await;
    assert_eq!(settings["protectThreshold"], 1.0);
}

#[tokio::test]
async fn an_import_reads_a_nacos_with_another_context_path() {
    let nacos = start_nacos("/registry").await;
    let server = Server::start();
    let source = format!("--from {nacos} --from-context-path /registry");
    run(format!("import {source} --server {}", server.endpoint())).await;
    assert_eq!(server.list(&service("db")).await.len(), 2);
}
