//! Runs the example transport in a real node, beside the built-in ones.

#![allow(clippy::unwrap_used)]

#[path = "../examples/lines/transport.rs"]
mod transport;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use rollcall::{Node, Settings};
use rollcall_client::{Client, HttpClient, Method, Params};
use rollcall_model::{Filter, ServiceKey};
use rollcall_wire::Endpoint;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const HTTP_PORT: u16 = 18848;
const LINES_PORT: u16 = 17000;
/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

struct Terminal(BufReader<TcpStream>);

impl Terminal {
    async fn connect(ip: Ipv4Addr) -> Self {
        Self(BufReader::new(TcpStream::connect((ip, LINES_PORT)).await.unwrap()))
    }

    async fn ask(&mut self, line: &str) -> String {
        self.0.write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
        self.read().await
    }

    async fn read(&mut self) -> String {
        let mut line = String::new();
        tokio::time::timeout(PATIENCE, self.0.read_line(&mut line)).await.unwrap().unwrap();
        line.trim_end().into()
    }
}

#[tokio::test]
async fn two_transports_on_one_thread_each_push_a_change_in_their_own_bytes() {
    // An address of this process's own, so that test runs do not share ports.
    let ip = Ipv4Addr::from_bits(0x7f00_0001 + ((1 + std::process::id() % 0x3fff) << 10));
    let data_dir = tempfile::tempdir().unwrap();
    let settings = Settings::parse_from([
        "rollcall".into(),
        format!("--bind={ip}"),
        format!("--port={HTTP_PORT}"),
        format!("--data-dir={}", data_dir.path().display()),
        "--front-threads=1".into(),
    ]);
    let lines = Arc::new(transport::Lines { lines_port: LINES_PORT });
    let _node = Node::start_with(&settings, vec![lines]).await.unwrap();
    let endpoint = Endpoint::new(&ip.to_string(), HTTP_PORT).unwrap();

    let mut watcher = Terminal::connect(ip).await;
    assert_eq!(watcher.ask("watch pay").await, "ok");
    assert_eq!(watcher.read().await, "pay");
    let sdk = Client::connect(&endpoint).await.unwrap();
    let pay = ServiceKey::new("", "", "pay").unwrap();
    let mut subscription = sdk.subscribe(&pay, &Filter::default()).await.unwrap();

    let mut provider = Terminal::connect(ip).await;
    assert_eq!(provider.ask("register pay 127.0.0.2:80").await, "ok");
    assert_eq!(watcher.read().await, "pay 127.0.0.2:80");
    let listed_over_grpc = async {
        loop {
            if let [instance] = &subscription.next().await.unwrap().instances().unwrap()[..] {
                return instance.address().clone();
            }
        }
    };
    let address = tokio::time::timeout(PATIENCE, listed_over_grpc).await.unwrap();
    assert_eq!(address, "127.0.0.2:80".parse().unwrap());

    // A notice reaches a client that is idle, and the client can answer it.
    let mut rival = Terminal::connect(ip).await;
    assert_eq!(rival.ask("register pay 127.0.0.2:80").await, "ok");
    assert_eq!(provider.read().await, "ping");
    assert_eq!(provider.ask("pong").await, "ok");
    drop(rival);

    assert!(provider.ask("dance").await.starts_with("error: say `register"));
    drop(provider);
    assert_eq!(watcher.read().await, "pay");

    let http = HttpClient::new(&endpoint);
    let metrics = http.call(Method::GET, "/actuator/prometheus", &Params::default()).await.unwrap();
    let metrics = String::from_utf8_lossy(&metrics);
    assert!(metrics.contains(r#"_count{protocol="lines",operation="register"} 2"#), "{metrics}");
}
