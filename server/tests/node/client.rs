//! The Rust client and the server together.

use std::net::Ipv4Addr;
use std::pin::pin;
use std::process::Command;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rollcall_client::{Client, Endpoint, Error, HttpClient, Servers};
use rollcall_model::{Filter, Group, InstanceSpec, Metadata, ServiceKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::support::{
    BINARY, PORT, Server, endpoint, eventually, instance, pushed, service, soon, spec, unused_ip,
};

#[tokio::test]
async fn subscribers_on_every_front_follow_a_publisher_to_its_end() {
    let server = Server::start_with(&["--shards", "3", "--front-threads", "3"]);
    let publisher = server.client().await;
    let pay = service("pay");
    let clients = join_all((0..6).map(|_| server.client())).await;
    let subscribe =
        async |client: &Client| client.subscribe(&pay, &Filter::default()).await.unwrap();
    let mut subscriptions = join_all(clients.iter().map(subscribe)).await;
    let mut all_see = async |expected: &[_]| {
        join_all(subscriptions.iter_mut().map(|subscription| pushed(subscription, expected))).await;
    };

    let batch: Vec<_> = (1..=3000).map(|port| instance(port, 1.0)).collect();
    publisher.register_batch(&pay, batch.clone()).await.unwrap();
    all_see(&batch).await;
    publisher.deregister(&pay).await.unwrap();
    all_see(&[]).await;
    for weight in 1..=200 {
        publisher.register(&pay, instance(80, weight.into())).await.unwrap();
        let read = clients[weight as usize % 6].query(&pay, &Filter::default()).await.unwrap();
        assert_eq!(read.instances().unwrap(), [instance(80, weight.into())]);
    }
    all_see(&[instance(80, 200.0)]).await;
    drop(publisher);
    all_see(&[]).await;
}

#[tokio::test]
async fn a_subscription_ends_and_belongs_to_one_namespace() {
    let server = Server::start();
    let client = server.client().await;
    let pay = service("pay");
    let mut subscription = client.subscribe(&pay, &Filter::default()).await.unwrap();
    let elsewhere = ServiceKey::new("dev", "", "pay").unwrap();
    assert!(client.is_subscribed(&pay) && !client.is_subscribed(&elsewhere));

    client.unsubscribe(&pay).await.unwrap();
    assert!(!client.is_subscribed(&pay));
    pushed(&mut subscription, &[]).await;
    assert!(subscription.next().await.is_none());
}

#[tokio::test]
async fn a_client_watches_one_name_in_two_namespaces() {
    let first = Server::start();
    let second = Server::start();
    let client = Client::connect(vec![first.endpoint(), second.endpoint()]).await.unwrap();
    let [in_dev, in_test] = ["dev", "test"].map(|id| ServiceKey::new(id, "", "pay").unwrap());
    let mut dev_lists = client.subscribe(&in_dev, &Filter::default()).await.unwrap();
    let mut test_lists = client.subscribe(&in_test, &Filter::default()).await.unwrap();
    client.register(&in_dev, instance(80, 1.0)).await.unwrap();
    client.register(&in_test, instance(81, 1.0)).await.unwrap();
    assert_eq!(pushed(&mut dev_lists, &[instance(80, 1.0)]).await.service, in_dev);
    assert_eq!(pushed(&mut test_lists, &[instance(81, 1.0)]).await.service, in_test);

    drop(first);
    client.register(&in_test, instance(81, 2.0)).await.unwrap();
    pushed(&mut test_lists, &[instance(81, 2.0)]).await;

    // The second namespace's connection closes with its last subscription.
    client.unsubscribe(&in_test).await.unwrap();
    assert!(client.is_subscribed(&in_dev) && !client.is_subscribed(&in_test));
    eventually(async || {
        second.json("GET /v2/core/loader/current", "").await.as_object().unwrap().len() == 1
    })
    .await;
    client.register(&in_dev, instance(80, 2.0)).await.unwrap();
    pushed(&mut dev_lists, &[instance(80, 2.0)]).await;
}

#[tokio::test]
async fn a_client_fails_over_and_redoes_what_it_asked_for() {
    let first = Server::start();
    let second = Server::start();
    let pay = service("pay");
    let servers = vec![endpoint(unused_ip()), first.endpoint(), second.endpoint()];
    let client = Client::connect(servers).await.unwrap();
    let mut subscription = client.subscribe(&pay, &Filter::default()).await.unwrap();
    client.register(&pay, instance(80, 1.0)).await.unwrap();
    client.register(&service("gone"), instance(80, 1.0)).await.unwrap();
    client.deregister(&service("gone")).await.unwrap();
    let other = second.client().await;
    other.register(&pay, instance(81, 1.0)).await.unwrap();

    drop(first);
    pushed(&mut subscription, &[instance(80, 1.0), instance(81, 1.0)]).await;
    assert!(client.is_server_healthy().await);
    assert_eq!(client.list_services(&Group::of(&pay), 1, 10).await.unwrap().names, ["pay"]);
}

#[tokio::test]
async fn a_refused_registration_is_not_taken_to_the_next_server() {
    let first = Server::start();
    let second = Server::start();
    let pay = service("pay");
    first.ok("POST /v1/ns/service", "serviceName=db&ephemeral=false").await;
    let client = Client::connect(vec![first.endpoint(), second.endpoint()]).await.unwrap();
    let refused = client.register(&service("db"), instance(80, 1.0)).await;
    assert!(matches!(refused, Err(Error::Refused { .. })), "{refused:?}");

    drop(first);
    client.register(&pay, instance(80, 1.0)).await.unwrap();
    assert_eq!(second.list(&service("db")).await, []);
}

#[tokio::test]
async fn a_call_that_is_sent_again_does_not_undo_a_later_one() {
    let first = Server::start();
    let second = Server::start();
    let pay = service("pay");
    let client = Client::connect(vec![first.endpoint(), second.endpoint()]).await.unwrap();
    let mut earlier = pin!(client.register(&pay, instance(80, 1.0)));
    drop(first);
    assert!(earlier.as_mut().now_or_never().is_none());
    client.register(&pay, instance(80, 2.0)).await.unwrap();
    earlier.await.unwrap();
    assert_eq!(second.list(&pay).await, [instance(80, 2.0)]);
}

#[tokio::test]
async fn an_http_instance_lives_on_its_clients_beats() {
    let server = Server::start();
    let pay = service("pay");
    let metadata = Metadata::new(&mut [
        ("preserved.heart.beat.interval", "100"),
        ("preserved.heart.beat.timeout", "500"),
        ("preserved.ip.delete.timeout", "1500"),
    ]);
    let hasty = [InstanceSpec { metadata: metadata.unwrap(), ..spec(80) }.validate().unwrap()];
    let client = HttpClient::new(vec![endpoint(unused_ip()), server.endpoint()]);
    assert!(client.is_server_healthy().await);
    client.register(&pay, instance(81, 1.0)).await.unwrap();
    client.register(&pay, hasty[0].clone()).await.unwrap();
    client.deregister(&pay, instance(81, 1.0).address()).await.unwrap();
    assert_eq!(client.query(&pay, &Filter::default()).await.unwrap().instances().unwrap(), hasty);
    assert_eq!(client.list_services(&Group::of(&pay), 1, 10).await.unwrap().names, ["pay"]);

    // A server that has never heard of the instance learns of it from the next beat.
    let ip = server.ip;
    drop(server);
    let server = Server::launch(&mut Command::new(BINARY), ip);
    let watcher = server.client().await;
    let mut subscription = watcher.subscribe(&pay, &Filter::default()).await.unwrap();
    pushed(&mut subscription, &hasty).await;

    drop(client);
    pushed(&mut subscription, &[hasty[0].with_health(false)]).await;
    pushed(&mut subscription, &[]).await;
}

#[tokio::test]
async fn a_refused_connection_names_the_address_that_was_tried() {
    let ip = unused_ip();
    let over_grpc = Client::connect(&endpoint(ip)).await.unwrap_err().to_string();
    let expected = format!("{ip}:19848 for gRPC (the HTTP port 18848 plus the offset 1000)");
    assert!(over_grpc.contains(&expected) && over_grpc.contains("refused"), "{over_grpc}");

    let over_http = HttpClient::new(&endpoint(ip)).backup().await.unwrap_err().to_string();
    let expected = format!("the connection failed: cannot reach {ip}:18848: Connection refused");
    assert!(over_http.starts_with(&expected), "{over_http}");
}

/// Starts an HTTP proxy to `server` that never passes on a request with the word `stalled` in it.
/// Returns the proxy's address, and all that clients send to it.
async fn stalling_proxy(server: Ipv4Addr) -> (Endpoint, mpsc::UnboundedReceiver<String>) {
    let ip = unused_ip();
    let listener = TcpListener::bind((ip, PORT)).await.unwrap();
    let (seen, requests) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let upstream = TcpStream::connect((server, PORT)).await.unwrap();
            let (mut from_server, mut to_server) = upstream.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
            let seen = seen.clone();
            tokio::spawn(async move {
                let mut buffer = vec![0; 16 * 1024];
                while let Ok(count @ 1..) = from_client.read(&mut buffer).await {
                    let request = String::from_utf8_lossy(&buffer[..count]).into_owned();
                    if !request.contains("stalled") {
                        to_server.write_all(request.as_bytes()).await.unwrap();
                    }
                    let _ = seen.send(request);
                }
            });
        }
    });
    (endpoint(ip), requests)
}

#[tokio::test]
async fn slow_http_calls_do_not_hold_up_beats() {
    let server = Server::start();
    let (proxy, mut requests) = stalling_proxy(server.ip).await;
    let client = HttpClient::new(&proxy);
    let metadata = Metadata::new(&mut [("preserved.heart.beat.interval", "100")]).unwrap();
    let hasty = InstanceSpec { metadata, ..spec(80) }.validate().unwrap();
    client.register(&service("pay"), hasty).await.unwrap();

    let stalled = service("stalled");
    let beats_go_on = async {
        for text in ["stalled", "stalled", "/instance/beat", "/instance/beat", "/instance/beat"] {
            while !requests.recv().await.unwrap().contains(text) {}
        }
    };
    tokio::select! {
        outcome = client.catalog(&stalled) => panic!("the call ended: {outcome:?}"),
        outcome = client.register(&stalled, instance(80, 1.0)) => panic!("it ended: {outcome:?}"),
        () = soon(beats_go_on) => {}
    }
}

/// Adds the user `ann`, who may do anything in the default namespace, and returns her login.
async fn as_ann(server: &Server) -> Servers {
    server.add_user("ann", &[(":*:*", "rw")]).await;
    Servers::from(&server.endpoint()).with_login("ann", "ann's")
}

const SAME_PASSWORD: &str = "username=ann&newPassword=ann's";

#[tokio::test]
async fn a_call_whose_token_is_refused_logs_in_again() {
    let server = Server::start_guarded();
    let ann = as_ann(&server).await;
    let pay = service("pay");
    let client = Client::connect(ann.clone()).await.unwrap();
    let mut lists = client.subscribe(&pay, &Filter::default()).await.unwrap();

    server.ok("PUT /v1/auth/users", SAME_PASSWORD).await;
    HttpClient::new(ann).query(&pay, &Filter::default()).await.unwrap();
    server.ok("PUT /v1/auth/users", SAME_PASSWORD).await;
    client.register(&pay, instance(80, 1.0)).await.unwrap();
    // The token is good again, but the subscription was made with an earlier one.
    pushed(&mut lists, &[instance(80, 1.0)]).await;
}

#[tokio::test]
async fn subscriptions_outlast_the_same_password_and_end_with_another() {
    let server = Server::start_guarded();
    let client = Client::connect(as_ann(&server).await).await.unwrap();
    let [pay, cart] = ["pay", "cart"].map(service);
    client.register(&cart, instance(80, 1.0)).await.unwrap();
    let mut lists = client.subscribe(&pay, &Filter::default()).await.unwrap();

    server.ok("PUT /v1/auth/users", SAME_PASSWORD).await;
    let provider = server.client().await;
    provider.register(&pay, instance(81, 1.0)).await.unwrap();
    pushed(&mut lists, &[instance(81, 1.0)]).await;
    assert!(lists.error().is_none());

    server.ok("PUT /v1/auth/users", "username=ann&newPassword=another").await;
    soon(async { while lists.next().await.is_some() {} }).await;
    assert!(matches!(lists.error(), Some(Error::Refused { code: 403, .. })), "{lists:?}");
    assert!(!client.is_subscribed(&pay));
    // The client cannot connect again, so these show that it has kept its connection.
    assert!(client.is_server_healthy().await);
    assert_eq!(server.list(&cart).await, [instance(80, 1.0)]);
}

#[tokio::test]
async fn a_missing_permission_does_not_cost_a_token_that_was_kept() {
    let server = Server::start_guarded();
    let client = Client::connect(as_ann(&server).await).await.unwrap();
    server.ok("PUT /v1/auth/users", "username=ann&newPassword=another&keepLogins=true").await;
    let forbidden = ServiceKey::new("dev", "", "pay").unwrap();
    let refused = client.query(&forbidden, &Filter::default()).await;
    assert!(matches!(refused, Err(Error::Refused { code: 403, .. })), "{refused:?}");
    client.register(&service("pay"), instance(80, 1.0)).await.unwrap();
}
