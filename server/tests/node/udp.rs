//! Pushes to 1.x clients.

use std::io::Read;
use std::time::Instant;

use rollcall_model::{InstanceSpec, Metadata};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::support::{Server, eventually, instance, service, soon, spec, unused_ip};

struct Receiver(UdpSocket);

impl Receiver {
    /// On the address that requests to the server come from.
    async fn subscribe(server: &Server, more: &str) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let port = socket.local_addr().unwrap().port();
        server.ok(&format!("GET /v1/ns/instance/list?udpPort={port}&{more}"), "").await;
        Self(socket)
    }

    /// The next packet's id and list, and whether it was compressed.
    async fn next(&self, acknowledge: fn(Value) -> Option<Value>) -> (Value, Value, bool) {
        let mut buffer = vec![0; 65_536];
        let mut text = String::new();
        let (bytes, from) = soon(self.0.recv_from(&mut buffer)).await.unwrap();
        let is_gzip =
            flate2::read::GzDecoder::new(&buffer[..bytes]).read_to_string(&mut text).is_ok();
        let packet: Value =
            serde_json::from_slice(if is_gzip { text.as_bytes() } else { &buffer[..bytes] })
                .unwrap();
        assert_eq!(packet["type"], "dom");
        if let Some(id) = acknowledge(packet["lastRefTime"].clone()) {
            let ack = json!({ "type": "push-ack", "lastRefTime": id, "data": "" });
            self.0.send_to(ack.to_string().as_bytes(), from).await.unwrap();
        }
        (
            packet["lastRefTime"].clone(),
            serde_json::from_str(packet["data"].as_str().unwrap()).unwrap(),
            is_gzip,
        )
    }
}

async fn subscribers(server: &Server) -> Value {
    server.json("GET /v1/ns/service/subscribers?serviceName=pay", "").await["subscribers"].take()
}

#[tokio::test]
async fn a_push_is_compressed_when_large_and_repeated_once_if_unacknowledged() {
    let server = Server::start();
    let elsewhere = unused_ip();
    let receiver = Receiver::subscribe(
        &server,
        &format!("serviceName=pay&clusters=DEFAULT&app=shop&clientIP={elsewhere}"),
    )
    .await;
    let (_, list, is_gzip) = receiver.next(|id| Some(id.to_string().into())).await;
    assert_eq!(
        (&list["name"], &list["clusters"], list.get("groupName"), is_gzip),
        (&json!("DEFAULT_GROUP@@pay"), &json!("DEFAULT"), None, false)
    );
    let subscriber = &subscribers(&server).await[0];
    assert_eq!((&subscriber["ip"], &subscriber["app"]), (&json!("127.0.0.1"), &json!("shop")));

    let provider = server.client().await;
    provider
        .register_batch(&service("pay"), (0..20).map(|port| instance(port, 1.0)).collect())
        .await
        .unwrap();
    let (id, list, is_gzip) = receiver.next(|_| None).await;
    assert_eq!((list["hosts"].as_array().unwrap().len(), is_gzip), (20, true));
    assert_eq!(receiver.next(|_| None).await.0, id);
    drop(provider);
    assert_eq!(receiver.next(Some).await.1["hosts"], json!([]));
    assert_eq!(server.json("GET /v1/ns/operator/push/state", "").await["succeed"], 2);
}

#[tokio::test]
async fn a_list_that_fits_no_datagram_is_seldom_made_and_is_pushed_once_it_fits() {
    let server = Server::start();
    let receiver = Receiver::subscribe(&server, "serviceName=pay").await;
    receiver.next(Some).await;
    let incompressible = |port| {
        let noise = String::from_iter((0..1000).map(|_| fastrand::alphanumeric()));
        let metadata = Metadata::new(&mut [("noise", &*noise)]).unwrap();
        InstanceSpec { metadata, ..spec(port) }.validate().unwrap()
    };
    let provider = server.client().await;
    provider.register_batch(&service("pay"), (1..200).map(incompressible).collect()).await.unwrap();

    let churner = server.client().await;
    let started = Instant::now();
    for weight in 1..=1000 {
        churner.register(&service("pay"), instance(0, weight.into())).await.unwrap();
    }
    let pushes = "GET /rollcall/history?serviceName=pay&type=PUSH_SERVICE&limit=1000";
    let lists_made = server.json(pushes, "").await["events"].as_array().unwrap().len();
    // A list is tried every 2 s, and a few more may be made before the shard hears of each try.
    let tries = 2 + started.elapsed().as_secs() as usize / 2;
    assert!(lists_made <= 12 * tries, "{lists_made} lists for {tries} tries");

    drop(provider);
    let (_, list, _) = receiver.next(Some).await;
    assert_eq!(list["hosts"].as_array().unwrap().len(), 1);
    assert_eq!(list["hosts"][0]["weight"], 1000.0);
}

#[tokio::test]
async fn only_a_trusted_proxy_has_pushes_sent_elsewhere() {
    let client = unused_ip();
    for (flags, expected) in [
        (&[][..], "127.0.0.1".into()),
        (&["--trusted-proxies", "::1, 127.0.0.1"], client.to_string()),
    ] {
        let server = Server::start_with(flags);
        let socket = UdpSocket::bind((&*expected, 0)).await.unwrap();
        let target = format!(
            "/nacos/v1/ns/instance/list?serviceName=pay&udpPort={}",
            socket.local_addr().unwrap().port()
        );
        server
            .raw(format!("GET {target} HTTP/1.0\r\nX-Forwarded-For: {client}\r\n\r\n").as_bytes())
            .await;
        assert_eq!(Receiver(socket).next(Some).await.1["hosts"], json!([]));
    }
}

#[tokio::test]
async fn a_revoked_subscriber_gets_nothing_more() {
    let mut server = Server::start_guarded();
    server.add_user("ann", &[(":*:*", "r")]).await;
    let admin = server.servers.clone();
    server.servers = (&server.endpoint()).into();
    let receiver =
        Receiver::subscribe(&server, "serviceName=pay&username=ann&password=ann's").await;
    receiver.next(Some).await;
    server.servers = admin;
    server.ok("DELETE /v1/auth/roles", "role=ann").await;
    server.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=1").await;
    let port = receiver.0.local_addr().unwrap().port();
    let is_listed = async || subscribers(&server).await.to_string().contains(&format!(":{port}"));
    eventually(async || !is_listed().await).await;
    let mut buffer = [0; 2048];
    while let Ok(bytes) = receiver.0.try_recv(&mut buffer) {
        assert!(!String::from_utf8_lossy(&buffer[..bytes]).contains("127.0.0.2"));
    }
}

#[tokio::test]
#[ignore = "waits 30 s"]
async fn a_subscriber_that_stops_polling_expires() {
    let server = Server::start();
    Receiver::subscribe(&server, "serviceName=pay").await.next(Some).await;
    assert_ne!(subscribers(&server).await, json!([]));
    eventually(async || subscribers(&server).await == json!([])).await;
}
