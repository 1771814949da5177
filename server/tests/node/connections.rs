//! The limit on connections, the files behind it, and what a refused connection is told.

use std::process::Command;

use futures_util::future::try_join_all;
use rollcall_client::Client;
use rollcall_model::{InstanceSpec, Metadata};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{BINARY, PORT, Server, refusal, service, soon, spec, unused_ip};

const LIVENESS: &str = "GET /v1/console/health/liveness";

fn with_open_files(limit: u32) -> Command {
    let mut command = Command::new("prlimit");
    command.args([&format!("--nofile={limit}"), BINARY, "--shards=1", "--front-threads=1"]);
    command
}

async fn idle_connections(server: &Server, port: u16, count: usize) -> Vec<TcpStream> {
    try_join_all((0..count).map(|_| TcpStream::connect((server.ip, port)))).await.unwrap()
}

#[tokio::test]
async fn clients_never_get_the_files_that_the_node_needs() {
    rlimit::increase_nofile_limit(8192).unwrap();
    for (files, flags) in [(1024, &["--max-connections", "5000"][..]), (256, &[])] {
        let server = Server::launch(with_open_files(files).args(flags), unused_ip());
        server.unchecked("db").await;
        let writer = server.client().await;
        let metadata = Metadata::new(&mut [("padding", &*"x".repeat(60_000))]).unwrap();
        let mut idle = idle_connections(&server, PORT, 1100).await;
        // Enough for a snapshot, with new connections coming all the while.
        for port in 0..220 {
            let instance = InstanceSpec { metadata: metadata.clone(), ..spec(port) };
            let instance = instance.validate().unwrap().into_persistent();
            soon(writer.register(&service("db"), instance)).await.unwrap();
            idle.extend(idle_connections(&server, PORT, 2).await);
            idle.extend(idle_connections(&server, PORT + 1000, 2).await);

            let open = std::fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().count();
            assert!(open + 20 < files as usize, "{open} of {files}");
        }
        assert_eq!(server.http(LIVENESS, "").await.0, 200);
    }
    assert!(refusal(&mut with_open_files(100)).contains("this node needs 144"));
}

#[tokio::test]
async fn at_the_limit_liveness_and_deregistrations_are_answered_and_the_rest_are_told_it() {
    let server = Server::start_with(&["--max-connections", "2"]);
    let at = "/v1/ns/instance?serviceName=pay&ip=127.0.0.2&port=1";
    server.ok(&format!("POST {at}"), "").await;
    let clients = [server.client().await, server.client().await];
    // More than are kept even to be refused.
    let _idle = idle_connections(&server, PORT, 400).await;

    assert_eq!(server.http(LIVENESS, "").await, (200, "OK".into()));
    server.ok(&format!("DELETE {at}"), "").await;
    let list = clients[0].query(&service("pay"), &Default::default()).await.unwrap();
    assert_eq!(list.instances().unwrap(), []);

    let (status, reason) = server.http(&format!("POST {at}"), "").await;
    assert!(status == 503 && reason.contains("takes 2 connections"), "{status} {reason}");
    let reason = Client::connect(&server.endpoint()).await.unwrap_err().to_string();
    assert!(reason.contains("takes 2 connections"), "{reason}");
}

#[tokio::test]
async fn a_request_that_cannot_be_read_is_told_what_is_allowed() {
    let server = Server::start();
    let with_url = |bytes: usize| {
        let url = format!("{:a<bytes$}", "/nacos/v1/console/health/liveness?a=");
        format!("GET {url} HTTP/1.1\r\nConnection: close\r\n\r\n")
    };
    let with_headers = |headers: String| format!("GET / HTTP/1.1\r\n{headers}\r\n");
    let after_another = "GET /nacos/v1/console/health/liveness HTTP/1.1\r\n\r\n";
    for (request, status, says) in [
        (with_url(65_534), 200, "OK"),
        (with_url(65_535), 414, "65534 bytes of URL"),
        (after_another.to_owned() + &with_url(65_535), 414, "65534 bytes of URL"),
        (with_headers("a: b\r\n".repeat(101)), 431, "100 headers"),
        (with_headers(format!("a: {}\r\n", "b".repeat(500_000))), 431, "98304 bytes"),
        ("GET /a b HTTP/1.1\r\n\r\n".into(), 400, "HTTP/1.0 and HTTP/1.1"),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), 505, "gRPC has a port of its own"),
    ] {
        let answer = server.raw(request.as_bytes()).await;
        let (head, body) = answer.rsplit_once("\r\n\r\n").unwrap();
        assert!(head.contains(&format!("HTTP/1.1 {status}")) && body.contains(says), "{answer}");
    }

    let mut socket = TcpStream::connect(server.endpoint().grpc()).await.unwrap();
    socket.write_all(after_another.as_bytes()).await.unwrap();
    let mut answer = String::new();
    soon(socket.read_to_string(&mut answer)).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("only gRPC"), "{answer}");
}

#[tokio::test]
async fn operators_requests_may_be_pipelined_and_their_sender_may_close_its_half() {
    let server = Server::start();
    let mut socket = TcpStream::connect((server.ip, PORT)).await.unwrap();
    for _ in 0..50 {
        socket.write_all(b"GET /nacos/prometheus HTTP/1.1\r\n\r\n").await.unwrap();
    }
    socket.shutdown().await.unwrap();
    let mut answers = String::new();
    soon(socket.read_to_string(&mut answers)).await.unwrap();
    assert_eq!(answers.matches("HTTP/1.1 200").count(), 50, "{answers}");
}
