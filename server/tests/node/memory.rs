//! What a node holds for clients that stall stays within its budget, and others are still served.

use bytes::Bytes;
use futures_util::future::{join_all, select_all};
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use rollcall_client::Client;
use rollcall_model::{Filter, Instance, InstanceSpec, Metadata};
use rollcall_wire::grpc::{CALL_PATH, STREAM_PATH, encode};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::{PORT, Server, eventually, instance, service, soon, spec};

const LIST: &str = "/v1/ns/instance/list?serviceName=large";
const MB: u64 = 1_000_000;

/// Instances of 50 kB each.
fn large_instances(count: u16) -> Vec<Instance> {
    let metadata = Metadata::new(&mut [("padding", &*"x".repeat(50_000))]).unwrap();
    let at = |port| InstanceSpec { metadata: metadata.clone(), ..spec(port) }.validate().unwrap();
    (1..=count).map(at).collect()
}

/// A service whose list has 9 MB, which is more than the kernel buffers for a socket.
struct LargeService {
    _providers: Vec<Client>,
    changer: Client,
    changes: u32,
}

impl LargeService {
    async fn register(server: &Server) -> Self {
        let mut providers = Vec::new();
        for batch in large_instances(180).chunks(20) {
            let provider = server.client().await;
            provider.register_batch(&service("large"), batch.into()).await.unwrap();
            providers.push(provider);
        }
        Self { _providers: providers, changer: server.client().await, changes: 0 }
    }

    /// The next reader gets a list of its own.
    async fn change(&mut self) {
        self.changes += 1;
        self.changer.register(&service("large"), instance(0, self.changes.into())).await.unwrap();
    }
}

fn resident_bytes(server: &Server) -> u64 {
    server.proc_figures("status", "VmRSS")[0] * 1024
}

fn peak_bytes(server: &Server) -> u64 {
    server.proc_figures("status", "VmHWM")[0] * 1024
}

async fn metric(server: &Server, name: &str) -> u64 {
    let (_, text) = server.http("GET /actuator/prometheus", "").await;
    let value = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    value.trim().parse::<f64>().unwrap() as u64
}

async fn buffered_bytes(server: &Server) -> u64 {
    metric(server, "rollcall_client_buffer_bytes").await
}

async fn evictions(server: &Server) -> u64 {
    metric(server, "rollcall_client_evictions_total").await
}

/// Asks for `path`, and reads no more than the status.
async fn stalled_reader(server: &Server, path: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(64 * 1024).unwrap();
    let mut socket = socket.connect((server.ip, PORT).into()).await.unwrap();
    let request = format!("GET /nacos{path} HTTP/1.1\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    soon(socket.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    socket
}

/// Whether the rest of a list of [`LargeService`] arrives whole.
async fn gets_the_rest(reader: &mut TcpStream) -> bool {
    let mut rest = Vec::new();
    soon(reader.read_to_end(&mut rest)).await.is_ok() && rest.ends_with(b"}]}")
}

/// A gRPC connection that is set up, and that reads nothing by itself.
struct RawGrpc {
    sender: SendRequest<Bytes>,
    stream: (ResponseFuture, SendStream<Bytes>),
}

impl RawGrpc {
    /// The server may send `window` bytes on each stream.
    async fn open(server: &Server, window: u32) -> Self {
        let socket = TcpStream::connect(server.endpoint().grpc()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let handshake = h2::client::Builder::new()
            .initial_window_size(window)
            .initial_connection_window_size(1 << 30)
            .handshake(socket);
        let (sender, driver) = handshake.await.unwrap();
        tokio::spawn(driver);
        let setup = encode("ConnectionSetupRequest", b"{}");
        let stream = Self::send(&sender, STREAM_PATH, setup, false).await;
        Self { sender, stream }
    }

    async fn send(
        sender: &SendRequest<Bytes>,
        path: &str,
        message: Bytes,
        is_last: bool,
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let request = http::Request::post(format!("http://localhost{path}")).body(()).unwrap();
        let mut sender = sender.clone().ready().await.unwrap();
        let (response, mut stream) = sender.send_request(request, false).unwrap();
        stream.send_data(message, is_last).unwrap();
        (response, stream)
    }

    async fn call(&self, kind: &str, request: &Value) -> ResponseFuture {
        let message = encode(kind, request.to_string().as_bytes());
        Self::send(&self.sender, CALL_PATH, message, true).await.0
    }

    /// Returns once the server has taken the query, whether or not it has begun to answer.
    async fn query(&self) -> ResponseFuture {
        let response = self.call("ServiceQueryRequest", &json!({ "serviceName": "large" })).await;
        // The same shard answers this afterwards, and its reply is too short to be held back.
        let short = self.call("ServiceQueryRequest", &json!({ "serviceName": "none" })).await;
        soon(short).await.unwrap();
        response
    }
}

#[tokio::test]
async fn stalled_readers_of_a_changing_list_are_dropped_oldest_first() {
    let server = Server::start();
    let mut large = LargeService::register(&server).await;
    let before = resident_bytes(&server);
    let mut readers = Vec::new();
    for _ in 0..80 {
        large.change().await;
        readers.push(stalled_reader(&server, LIST).await);
    }
    let growth = peak_bytes(&server) - before;
    assert!(growth < 500 * MB, "{growth}");
    assert!(!gets_the_rest(&mut readers[0]).await);
    assert!(gets_the_rest(&mut readers[79]).await);
    assert!(gets_the_rest(&mut stalled_reader(&server, LIST).await).await);

    drop(readers);
    eventually(async || buffered_bytes(&server).await == 0).await;
}

#[tokio::test]
async fn what_many_readers_wait_for_counts_once() {
    let server = Server::start();
    let _large = LargeService::register(&server).await;
    let mut readers = join_all((0..80).map(|_| stalled_reader(&server, LIST))).await;
    let buffered = buffered_bytes(&server).await;
    assert!((9 * MB..10 * MB).contains(&buffered), "{buffered}");
    assert!(gets_the_rest(&mut readers[0]).await);

    // Each on its own would count for the 9 MB of the instances.
    let _scrapers = join_all((0..40).map(|_| stalled_reader(&server, "/prometheus"))).await;
    assert_eq!(evictions(&server).await, 0);
}

#[tokio::test]
async fn a_grpc_client_gets_long_replies_no_faster_than_it_reads_them() {
    let server = Server::start_with(&["--shards", "1"]);
    let mut large = LargeService::register(&server).await;
    let before = resident_bytes(&server);
    let connection = RawGrpc::open(&server, 1024 * 1024).await;
    let mut responses = Vec::new();
    for _ in 0..40 {
        large.change().await;
        responses.push(connection.query().await);
    }
    let growth = peak_bytes(&server) - before;
    assert!(growth < 150 * MB, "{growth}");

    for response in responses {
        let mut body = soon(response).await.unwrap().into_body();
        let mut bytes = 0;
        while let Some(data) = soon(body.data()).await {
            let read = data.unwrap().len();
            body.flow_control().release_capacity(read).unwrap();
            bytes += read as u64;
        }
        assert!(bytes > 9 * MB, "{bytes}");
    }
}

#[tokio::test]
async fn stalled_grpc_clients_are_dropped_and_others_are_served() {
    let server = Server::start_with(&["--shards", "1"]);
    let mut large = LargeService::register(&server).await;
    let before = resident_bytes(&server);
    let mut stalled = Vec::new();
    for _ in 0..80 {
        large.change().await;
        let connection = RawGrpc::open(&server, 0).await;
        stalled.push((connection.query().await, connection));
    }
    let growth = peak_bytes(&server) - before;
    assert!(growth < 500 * MB, "{growth}");
    let dropped = evictions(&server).await;
    assert!(dropped >= 50, "{dropped}");
    // The providers have been idle for longest, but nothing waits for them.
    let removals = server.json("GET /rollcall/history?type=DEREGISTER_INSTANCE", "").await;
    assert_eq!(removals["events"], json!([]));
    let list = large.changer.query(&service("large"), &Filter::default()).await.unwrap();
    assert_eq!(list.instances().unwrap().len(), 181);
}

#[tokio::test]
async fn long_listings_are_made_as_they_are_read_and_stop_when_their_reader_goes() {
    let server = Server::start();
    server.unchecked("large").await;
    let client = server.client().await;
    for instance in large_instances(200) {
        client.register(&service("large"), instance.into_persistent()).await.unwrap();
    }
    let page = "pageNo=1&pageSize=100000";
    for path in [
        &format!("/v1/ns/catalog/services?withInstances=true&{page}"),
        &format!("/v3/admin/ns/service/list?withInstances=true&{page}"),
        &format!("/v2/ns/catalog/instances?serviceName=large&{page}"),
        "/prometheus",
        "/rollcall/backup",
    ] {
        let mut reader = stalled_reader(&server, path).await;
        let mut head = [0; 256];
        reader.read_exact(&mut head).await.unwrap();
        assert!(String::from_utf8_lossy(&head).contains("transfer-encoding: chunked"), "{path}");
        eventually(async || buffered_bytes(&server).await > 0).await;
        drop(reader);
        eventually(async || buffered_bytes(&server).await == 0).await;

        let (_, body) = server.http(&format!("GET {path}"), "").await;
        let values = serde_json::Deserializer::from_str(&body).into_iter::<Value>();
        assert!(values.map(Result::unwrap).count() > 0, "{path}");
        assert_eq!(body.matches("padding").count(), 200, "{path}");
    }
}

#[tokio::test]
async fn long_listings_of_clients_and_events_are_streamed_too() {
    let server = Server::start();
    let client = server.client().await;
    let instances = (0..5000).map(|port| instance(port, 1.0)).collect();
    client.register_batch(&service("pay"), instances).await.unwrap();
    let id = server.json("GET /v2/ns/client/list", "").await["data"][0].take();
    for (path, pointer, count) in [
        (&*format!("/v2/ns/client/publish/list?clientId={}", id.as_str().unwrap()), "/data", 5000),
        ("/v3/admin/ns/client/service/publisher/list?serviceName=pay", "/data", 5000),
        ("/v1/ns/instance/statuses?key=DEFAULT_GROUP@@pay", "/ips", 5000),
        ("/rollcall/history?limit=1000", "/events", 1000),
    ] {
        let request = format!("GET /nacos{path} HTTP/1.1\r\nConnection: close\r\n\r\n");
        assert!(server.raw(request.as_bytes()).await.contains("chunked"), "{path}");
        let answer = server.json(&format!("GET {path}"), "").await;
        assert_eq!(answer.pointer(pointer).unwrap().as_array().unwrap().len(), count, "{path}");
    }
}

#[tokio::test]
async fn half_sent_heads_are_dropped_past_the_budget_and_told_why() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let server = Server::start();
    let head = format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(95_000));
    let mut senders = Vec::new();
    for _ in 0..3000 {
        let mut socket = TcpStream::connect((server.ip, PORT)).await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
        senders.push(socket);
    }
    let (_, first, _) = soon(select_all(senders.iter().map(|it| Box::pin(it.readable())))).await;
    let mut refusal = String::new();
    senders[first].read_to_string(&mut refusal).await.unwrap();
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("256 MiB"), "{refusal}");
    server.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=1").await;
}

#[tokio::test]
async fn half_sent_stream_messages_and_unread_news_count_against_the_budget() {
    let server = Server::start();
    let mut sender = RawGrpc::open(&server, 0).await;
    let message = encode("ConnectionSetupRequest", &[b' '; 60_000]);
    sender.stream.1.send_data(message.slice(..50_000), false).unwrap();
    eventually(async || buffered_bytes(&server).await >= 50_000).await;
    drop(sender);
    eventually(async || buffered_bytes(&server).await == 0).await;

    let watcher = RawGrpc::open(&server, 0).await;
    let watch = json!({ "groupKeyPattern": ">>*>>s*", "watchType": "WATCH" });
    soon(watcher.call("NamingFuzzyWatchRequest", &watch).await).await.unwrap();
    let provider = server.client().await;
    for number in 0..500 {
        provider.register(&service(&format!("s{number:0>400}")), instance(1, 1.0)).await.unwrap();
    }
    eventually(async || buffered_bytes(&server).await >= 500 * 400).await;
}

#[tokio::test]
async fn an_idle_node_gives_back_its_peak() {
    let server = Server::start();
    let before = resident_bytes(&server);
    let provider = server.client().await;
    for number in 0..100 {
        let service = service(&format!("s{number}"));
        provider.register_batch(&service, large_instances(20)).await.unwrap();
    }
    assert!(resident_bytes(&server) > before + 100 * MB);
    drop(provider);
    eventually(async || resident_bytes(&server) < before + 30 * MB).await;
}
