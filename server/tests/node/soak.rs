//! Tests that take real time. `.ci/run` runs them on a release build.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rollcall_client::{Client, Connection};
use rollcall_model::{Filter, InstanceSpec, Metadata};
use serde_json::Value;
use tokio::time::timeout;

use crate::support::proxy::Proxy;
use crate::support::{Server, instance, pushed, service, soon, spec};

const SUBSCRIBE: &str = r#"{"serviceName":"pay","subscribe":true}"#;

#[tokio::test]
#[ignore = "takes a minute"]
async fn stalled_subscribers_cost_bounded_memory_and_hold_nobody_up() {
    let server = Server::start();
    let pay = service("pay");
    let publisher = server.client().await;
    let bystander = server.client().await;
    // A megabyte a list, so that retries soon fill a stalled subscriber's socket.
    let metadata = Metadata::new(&mut [("padding", &*"x".repeat(10_000))]).unwrap();
    let padded =
        |port| InstanceSpec { metadata: metadata.clone(), ..spec(port) }.validate().unwrap();
    let mut expected: Vec<_> = (0..=100).map(padded).collect();
    bystander.register_batch(&pay, expected[1..].to_vec()).await.unwrap();

    let clients = join_all((0..3).map(|_| server.client())).await;
    let subscribe =
        async |client: &Client| client.subscribe(&pay, &Filter::default()).await.unwrap();
    let mut readers = join_all(clients.iter().map(subscribe)).await;
    let proxy = Proxy::to(server.ip).await;
    let mut stalled = Vec::new();
    for _ in 0..100 {
        let (connection, stream) = Connection::open(&proxy.endpoint).await.unwrap();
        connection.call("SubscribeServiceRequest", SUBSCRIBE).await.unwrap();
        stalled.push((connection, stream));
    }
    proxy.to_client.send_replace(false);

    let start = Instant::now();
    let mut changes = 0;
    let mut resident_kb = Vec::new();
    for period in 1..=12 {
        while start.elapsed() < Duration::from_secs(5) * period {
            for _ in 0..100 {
                changes += 1;
                expected[0] = instance(0, f64::from(changes) / 1024.0);
                publisher.register(&pay, expected[0].clone()).await.unwrap();
            }
            join_all(readers.iter_mut().map(|reader| pushed(reader, &expected))).await;
        }
        resident_kb.push(server.proc_figures("status", "VmRSS")[0]);
        // They still write, so the server has no reason to drop them.
        let talk =
            stalled.iter().map(|(connection, _)| connection.call("HealthCheckRequest", "{}"));
        assert!(timeout(Duration::from_millis(20), join_all(talk)).await.is_err());
    }
    println!("{changes} changes; resident kB every 5 s: {resident_kb:?}");
    // Pushes queued without bound would add 25 MB in every period.
    let [early, late] =
        [&resident_kb[1..6], &resident_kb[6..]].map(|half| *half.iter().max().unwrap());
    assert!(late < early + 24 * 1024);

    proxy.to_client.send_replace(true);
    for (_, stream) in &mut stalled {
        loop {
            let push: Value =
                serde_json::from_slice(&soon(stream.next()).await.unwrap().json).unwrap();
            if push["serviceInfo"]["hosts"][0]["weight"] == expected[0].weight() {
                break;
            }
            stream
                .acknowledge("NotifySubscriberResponse", push["requestId"].as_str().unwrap())
                .unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_client_that_answers_probes_stays_and_a_silent_one_goes() {
    let server = Server::start();
    let pay = service("pay");
    let proxy = Proxy::to(server.ip).await;
    let (quiet, mut probes) = Connection::open(&server.endpoint()).await.unwrap();
    let (cut_off, mut unanswered) = Connection::open(&proxy.endpoint).await.unwrap();
    for (connection, port) in [(&quiet, 80), (&cut_off, 81)] {
        let request = serde_json::json!({
            "serviceName": "pay", "type": "registerInstance", "instance": { "ip": "127.0.0.2", "port": port },
        });
        connection.call("InstanceRequest", &request.to_string()).await.unwrap();
    }
    cut_off.call("SubscribeServiceRequest", SUBSCRIBE).await.unwrap();
    proxy.to_server.send_replace(false);
    let watcher = server.client().await;
    let mut subscription = watcher.subscribe(&pay, &Filter::default()).await.unwrap();

    assert_eq!(soon(probes.next()).await.unwrap().kind, "ClientDetectionRequest");
    probes.acknowledge("ClientDetectionResponse", "0").unwrap();
    pushed(&mut subscription, &[instance(80, 1.0)]).await;
    assert!(quiet.call("HealthCheckRequest", "{}").await.is_ok());

    // The silent client's unacknowledged push was retried, each time with a higher stamp.
    let mut stamps = Vec::new();
    while let Ok(request) = soon(unanswered.next()).await {
        let request: Value = serde_json::from_slice(&request.json).unwrap();
        stamps.extend(request["serviceInfo"]["lastRefTime"].as_u64());
    }
    assert!(stamps.len() >= 4 && stamps.is_sorted_by(|a, b| a < b), "{stamps:?}");
}
