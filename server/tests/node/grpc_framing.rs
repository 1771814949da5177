//! gRPC below Nacos's messages.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use rollcall_client::Connection;
use rollcall_wire::grpc::CALL_PATH;

use crate::support::{Server, soon};

/// A `Payload` with the type `ServerCheckRequest` and the body `{}`.
const SERVER_CHECK: &[u8] = b"\0\0\0\0\x1c\x12\x14\x1a\x12ServerCheckRequest\x1a\x04\x12\x02{}";

#[tokio::test]
async fn a_bad_stream_gets_a_status_and_leaves_the_connection_whole() {
    let server = Server::start();
    let socket = tokio::net::TcpStream::connect(server.endpoint().grpc()).await.unwrap();
    let (mut sender, driver) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(driver);

    for (path, body, status) in [
        ("/Other/method", SERVER_CHECK, "12"),
        (CALL_PATH, b"", "13"),
        (CALL_PATH, &SERVER_CHECK[..9], "13"),
        (CALL_PATH, b"\0\0\0\0\x02\xff\xff", "13"),
        (CALL_PATH, b"\x01\0\0\0\x01x", "12"),
        (CALL_PATH, b"\0\xff\xff\xff\xff", "8"),
        (CALL_PATH, SERVER_CHECK, "0"),
    ] {
        let request = http::Request::post(format!("http://localhost{path}")).body(()).unwrap();
        let (response, mut stream) = sender.send_request(request, false).unwrap();
        // A frame for each byte, so that every message has to be put together.
        body.chunks(1).for_each(|byte| stream.send_data(Bytes::from_static(byte), false).unwrap());
        stream.send_data(Bytes::new(), true).unwrap();

        let (head, mut rest) = soon(response).await.unwrap().into_parts();
        while rest.data().await.is_some_and(|data| data.is_ok()) {}
        let end = rest.trailers().await.ok().flatten().unwrap_or(head.headers);
        assert_eq!(end["grpc-status"], status, "{body:?}");
    }
}

#[tokio::test]
async fn a_burst_of_cancelled_calls_leaves_the_connection_whole() {
    let server = Server::start();
    let (connection, _stream) = Connection::open(&server.endpoint()).await.unwrap();
    server.signal("STOP");
    let calls = join_all((0..200).map(|_| connection.call("HealthCheckRequest", "{}")));
    assert!(tokio::time::timeout(Duration::from_millis(50), calls).await.is_err());
    tokio::task::yield_now().await;
    server.signal("CONT");
    assert_eq!(
        soon(connection.call("HealthCheckRequest", "{}")).await.unwrap().kind,
        "HealthCheckResponse"
    );
}

#[tokio::test]
async fn a_message_on_the_stream_that_is_too_large_ends_only_the_stream() {
    let server = Server::start();
    let connection = Connection::dial(&server.endpoint()).await.unwrap();
    let setup = |bytes| format!(r#"{{"abilityTable":{{}},"tenant":"{}"}}"#, "x".repeat(bytes));
    let mut refused = connection.set_up(&setup(66_000)).await.unwrap();
    assert!(soon(refused.next()).await.is_err());
    let mut taken = connection.set_up(&setup(65_000)).await.unwrap();
    assert_eq!(soon(taken.next()).await.unwrap().kind, "SetupAckRequest");
}
