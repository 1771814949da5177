//! Past each stated limit there is a quick refusal, and what was there stays.

use std::process::Command;

use futures_util::future::{join_all, select_ok};
use rollcall_client::{Client, Connection, Error};
use rollcall_core::runtime::{FUZZY_PATTERNS_MAX, INSTANCES_MAX, SUBSCRIPTIONS_MAX};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{BINARY, PORT, Server, eventually, instance, service, soon, unused_ip};

async fn call(connection: &Connection, kind: &'static str, request: &Value) -> Value {
    serde_json::from_slice(&connection.call(kind, &request.to_string()).await.unwrap().json)
        .unwrap()
}

#[tokio::test]
async fn a_connection_holds_a_bounded_number_of_instances() {
    let server = Server::start();
    let client = server.client().await;
    let tenth = INSTANCES_MAX / 10;
    let batch = |weight| Vec::from_iter((0..tenth as u16).map(|port| instance(port, weight)));
    for number in 0..10 {
        client.register_batch(&service(&format!("s{number}")), batch(1.0)).await.unwrap();
    }
    let [a, b, c] = ["s0", "s1", "new"].map(service);
    let refused = client.register(&c, instance(1, 1.0)).await;
    assert!(
        matches!(&refused, Err(Error::Refused { code: 400, message }) if message.contains("100000 instances")),
        "{refused:?}"
    );
    client.register_batch(&a, batch(2.0)).await.unwrap();
    client.deregister(&b).await.unwrap();
    client.register(&c, instance(1, 1.0)).await.unwrap();
}

#[tokio::test]
#[ignore = "makes 100,000 calls"]
async fn a_connection_holds_a_bounded_number_of_subscriptions() {
    let server = Server::start();
    let (connection, _stream) = Connection::open(&server.endpoint()).await.unwrap();
    let subscribe = async |n: usize| {
        let request = json!({ "serviceName": format!("s{n}"), "subscribe": true });
        call(&connection, "SubscribeServiceRequest", &request).await["errorCode"].take()
    };
    for first in (0..SUBSCRIPTIONS_MAX).step_by(500) {
        assert!(join_all((first..first + 500).map(subscribe)).await.iter().all(|code| code == 0));
    }
    assert_eq!([subscribe(SUBSCRIPTIONS_MAX).await, subscribe(0).await], [400, 0]);
}

#[tokio::test]
async fn patterns_and_depth_are_bounded_and_config_requests_are_refused() {
    let server = Server::start();
    let (connection, _stream) = Connection::open(&server.endpoint()).await.unwrap();
    for count in 0..=FUZZY_PATTERNS_MAX {
        let request = json!({ "groupKeyPattern": format!(">>*>>p{count}*"), "watchType": "WATCH" });
        let code = if count < FUZZY_PATTERNS_MAX { 0 } else { 50310 };
        assert_eq!(call(&connection, "NamingFuzzyWatchRequest", &request).await["errorCode"], code);
    }
    for (depth, code) in [(63, 0), (64, 502), (1_000_000, 502)] {
        let nest = "[".repeat(depth) + &"]".repeat(depth);
        let text = "\\\"{[".repeat(99);
        let request = format!(r#"{{"serviceName":"pay","text":"{text}","unknown":{nest}}}"#);
        let response = connection.call("ServiceQueryRequest", &request).await.unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&response.json).unwrap()["errorCode"],
            code,
            "{depth}"
        );
    }
    let long = "界".repeat(1_000_000);
    for request in [json!({ "requestId": long }), json!({ "type": long })] {
        let response = connection.call("InstanceRequest", &request.to_string()).await.unwrap();
        assert!(response.json.len() < 2048);
    }
    let costly =
        "serviceNameParam=(?:[ab]?){1000}a[ab]{40}".replace('{', "%7B").replace('}', "%7D");
    assert_eq!(
        server
            .http(&format!("GET /v1/ns/catalog/services?pageNo=1&pageSize=1&{costly}"), "")
            .await
            .0,
        400
    );
    let response =
        connection.call("ConfigQueryRequest", r#"{"dataId":"a","type":{}}"#).await.unwrap();
    assert_eq!(response.kind, "ConfigQueryResponse");
    assert!(String::from_utf8_lossy(&response.json).contains("no configuration centre"));
    assert_eq!(call(&connection, "HealthCheckRequest", &json!({})).await["resultCode"], 200);
}

#[tokio::test]
async fn too_many_connections_are_told_to_retry_and_their_beats_are_not_missed() {
    let server = Server::start_with(&["--max-connections", "3"]);
    let clients = [server.client().await, server.client().await, server.client().await];
    assert!(Client::connect(&server.endpoint()).await.is_err());
    let register = |name| {
        let times = ["heart.beat.interval", "heart.beat.timeout", "ip.delete.timeout"]
            .map(|key| format!("preserved.{key}={name}"));
        format!("serviceName=s{name}&ip=127.0.0.2&port=1&metadata={}", times.join(","))
    };
    server.ok("POST /v1/ns/instance", &register(2500)).await;

    let mut idle = join_all([(); 3].map(|()| TcpStream::connect((server.ip, PORT)))).await;
    let beat = "PUT /v1/ns/instance/beat?serviceName=s2500&ip=127.0.0.2&port=1";
    let started = std::time::Instant::now();
    // A place may come free late, as the server sees an earlier connection close. It is filled
    // only at the next try, when the connection of the beat that found it has closed too.
    let mut is_refused = true;
    eventually(async || {
        if !is_refused {
            idle.push(TcpStream::connect((server.ip, PORT)).await);
        }
        is_refused = server.http(beat, "").await.0 == 503;
        is_refused && started.elapsed().as_secs() >= 4
    })
    .await;
    let listed = async || {
        clients[0]
            .query(&service("s2500"), &Default::default())
            .await
            .unwrap()
            .instances()
            .unwrap()
            .len()
    };
    assert_eq!(listed().await, 1);
    drop(idle);
    eventually(async || listed().await == 0).await;
}

#[tokio::test]
async fn oversize_and_half_sent_requests_are_refused_under_a_memory_cap() {
    let mut capped = Command::new("prlimit");
    capped.args(["--data=2000000000", BINARY]);
    let server = Server::launch(&mut capped, unused_ip());
    let post = |bytes: usize| {
        format!("POST /nacos/v1/ns/instance HTTP/1.1\r\nHost: a\r\nContent-Length: {bytes}\r\n\r\n")
    };
    assert!(server.raw(post(1 << 40).as_bytes()).await.starts_with("HTTP/1.1 413"));
    let endless_head = format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(96 * 1024 - 19));
    assert!(server.raw(endless_head.as_bytes()).await.starts_with("HTTP/1.1 431"));

    // 1.4 GB in all, of requests that never end.
    let body = vec![b'a'; 2_000_000];
    let mut held = Vec::new();
    for _ in 0..200 {
        let mut socket = TcpStream::connect((server.ip, PORT)).await.unwrap();
        let _ = socket.write_all(&[post(body.len() + 1).as_bytes(), &body].concat()).await;
        held.push(socket);
    }
    let mut streams = Vec::new();
    let message =
        bytes::Bytes::from([&[0][..], &10_000_001u32.to_be_bytes(), &vec![0; 10_000_000]].concat());
    for _ in 0..100 {
        let (sender, driver) =
            h2::client::handshake(TcpStream::connect((server.ip, PORT + 1000)).await.unwrap())
                .await
                .unwrap();
        tokio::spawn(driver);
        let request = http::Request::post("http://a/Request/request").body(()).unwrap();
        let (response, mut stream) =
            sender.ready().await.unwrap().send_request(request, false).unwrap();
        stream.send_data(message.clone(), false).unwrap();
        streams.push((response, stream));
    }
    // A client that is dropped while it writes may see a broken pipe before it reads the refusal.
    let responses = streams.iter_mut().map(|(response, _)| response);
    let (refused, _) = soon(select_ok(responses)).await.unwrap();
    assert_eq!(refused.headers()["grpc-status"], "14");
    assert!(refused.headers()["grpc-message"].to_str().unwrap().contains("256 MiB"));
    server.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=1").await;
    let peak_kb = server.proc_figures("status", "VmHWM")[0];
    assert!(peak_kb < 700_000, "{peak_kb} kB");
}

#[tokio::test]
#[ignore = "waits 60 s"]
async fn half_open_and_trickling_connections_are_closed() {
    let server = Server::start();
    let http2 = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &[0, 0, 0, 4, 0, 0, 0, 0, 0]].concat();
    let openings: [(u16, &[u8], bool); 5] = [
        (PORT, b"", false),
        (PORT, b"GET /", true),
        (PORT, b"POST /nacos/v1/ns/instance HTTP/1.1\r\nContent-Length: 9999\r\n\r\n", true),
        (PORT + 1000, b"", false),
        (PORT + 1000, &http2, false),
    ];
    let closed = openings.map(async |(port, opening, trickles)| {
        let mut socket = TcpStream::connect((server.ip, port)).await.unwrap();
        let mut ticks = tokio::time::interval(std::time::Duration::from_secs(1));
        socket.write_all(opening).await.unwrap();
        for _ in 0..90 {
            tokio::select! {
                _ = ticks.tick() => drop(socket.write_all(&b"a"[..usize::from(trickles)]).await),
                _ = async { socket.read_to_end(&mut Vec::new()).await } => return true,
            }
        }
        false
    });
    assert_eq!(join_all(closed).await, [true; 5]);
}
