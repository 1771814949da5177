//! A node in this process, and a way to send it any bytes. libFuzzer drives it too.

use std::net::Ipv4Addr;

use bytes::Bytes;
use clap::Parser;
use http::Method;
use rollcall::{Node, Settings};
use rollcall_client::{Connection, HttpClient, ServerRequests};
use rollcall_wire::Endpoint;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PORT: u16 = 18848;
pub(crate) const REQUEST_TYPES: [&str; 8] = [
    "InstanceRequest",
    "PersistentInstanceRequest",
    "BatchInstanceRequest",
    "SubscribeServiceRequest",
    "ServiceQueryRequest",
    "ServiceListRequest",
    "NamingFuzzyWatchRequest",
    "ConfigQueryRequest",
];

pub(crate) struct Victim {
    ip: Ipv4Addr,
    http: HttpClient,
    grpc: (Connection, ServerRequests),
    _node: (Node, TempDir),
}

impl Victim {
    pub(crate) async fn start() -> Self {
        let ip = Ipv4Addr::from_bits(0x7f00_0001 + ((1 + std::process::id() % 0x3fff) << 10));
        let home = TempDir::new().unwrap();
        let flags = [
            "rollcall",
            "--bind",
            &ip.to_string(),
            "--port",
            "18848",
            "--data-dir",
            home.path().to_str().unwrap(),
        ];
        let node = Node::start(&Settings::parse_from(flags)).await.unwrap();
        let endpoint = Endpoint::new(&ip.to_string(), PORT).unwrap();
        // Inputs register any address at all, and none may be probed or pushed to.
        let http = HttpClient::new(&endpoint);
        for switch in ["check", "pushEnabled"] {
            let form = format!("entry={switch}&value=false");
            assert_eq!(
                http.request(Method::PUT, "/nacos/v1/ns/operator/switches", &form).await.unwrap().0,
                200
            );
        }
        Self { ip, http, grpc: Connection::open(&endpoint).await.unwrap(), _node: (node, home) }
    }

    /// The first byte picks the decoder, and the second a route or a type. It panics unless the
    /// node gives the input an answer that is not a fault of its own.
    pub(crate) async fn take(&self, input: &[u8]) {
        let [way, choice, rest @ ..] = input else { return };
        let text = String::from_utf8_lossy(rest);
        let is_off_limits = |text: &str| {
            ["switches", "backup", "/log", "follow"].iter().any(|word| text.contains(word))
        };
        match way % 4 {
            0 => {
                let route = rollcall::http_routes().nth((*choice).into());
                if let Some(route) = route.filter(|route| !is_off_limits(route.path)) {
                    let target = format!("/nacos{}", route.path.replace(['{', '}'], ""));
                    let (status, body) =
                        self.http.request(route.method.clone(), &target, &text).await.unwrap();
                    assert!(!status.is_server_error(), "{target} {text}: {status} {body:?}");
                }
            }
            1 => {
                let response = self
                    .grpc
                    .0
                    .call(REQUEST_TYPES[usize::from(*choice) % REQUEST_TYPES.len()], &text)
                    .await;
                serde_json::from_slice::<serde_json::Value>(&response.unwrap().json).unwrap();
            }
            2 if is_off_limits(&text) => {}
            2 => {
                let mut socket = TcpStream::connect((self.ip, PORT + 1000 * u16::from(choice % 2)))
                    .await
                    .unwrap();
                let _ = (socket.write_all(rest).await, socket.shutdown().await);
                let _ = socket.read_to_end(&mut Vec::new()).await;
            }
            _ => self.send_frames(rest, choice % 2 == 0).await,
        }
    }

    /// As the body of a call or of the stream, in two frames.
    async fn send_frames(&self, body: &[u8], is_call: bool) {
        let socket = TcpStream::connect((self.ip, PORT + 1000)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (sender, driver) = h2::client::handshake(socket).await.unwrap();
        let driver = tokio::spawn(driver);
        let path = if is_call { "Request/request" } else { "BiRequestStream/requestBiStream" };
        let request = http::Request::post(format!("http://a/{path}")).body(()).unwrap();
        let (response, mut stream) =
            sender.ready().await.unwrap().send_request(request, false).unwrap();
        let (first, second) = body.split_at(body.len() / 3);
        stream.send_data(Bytes::copy_from_slice(first), false).unwrap();
        stream.send_data(Bytes::copy_from_slice(second), true).unwrap();
        // A call that is whole waits for a setup, which is not worth waiting for.
        let _ = tokio::time::timeout(std::time::Duration::from_millis(5), response).await;
        driver.abort();
    }
}
