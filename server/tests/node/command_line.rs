//! Starting, refusing to start, and stopping.

use std::process::Command;

use rollcall_model::Filter;
use serde_json::Value;

use crate::support::{BINARY, PORT, Server, instance, pushed, refusal, service, unused_ip};

#[test]
fn a_bad_flag_is_one_line_that_names_it() {
    for (arguments, expected) in [
        (["serve", "--prot", "80"], "'--prot'"),
        (["serve", "--port", "65000"], "'--port <PORT>'"),
        (["serve", "--shards", "0"], "'--shards <COUNT>'"),
        (["serve", "--bind", "here"], "'--bind <IP>'"),
        (["serve", "--auth", "maybe"], "'--auth <on|off>'"),
        (["serve", "--tls-key", "a.key"], "--tls-cert"),
        (["serve", "--bind", "0.0.0.0"], "--auth off"),
    ] {
        let line = refusal(Command::new(BINARY).args(arguments));
        assert!(line.contains(expected), "{line}");
    }
}

#[test]
fn a_taken_port_is_one_line_that_names_it() {
    for (protocol, port) in [("HTTP", PORT), ("gRPC", PORT + 1000)] {
        let ip = unused_ip();
        let _taken = std::net::TcpListener::bind((ip, port)).unwrap();
        let line = refusal(Command::new(BINARY).args([
            "--bind",
            &ip.to_string(),
            "--port",
            &PORT.to_string(),
        ]));
        assert!(
            line.contains(&format!("{protocol} on {ip}:{port}: Address already in use")),
            "{line}"
        );
    }
}

#[tokio::test]
async fn sigterm_stops_cleanly_and_requests_are_not_logged() {
    let mut server = Server::start_with(&["--log-format", "json"]);
    let client = server.client().await;
    client.register(&service("pay"), instance(80, 1.0)).await.unwrap();
    server.http("GET /v1/ns/instance/list", "").await;
    let at_start = server.log.len();

    server.signal("TERM");
    assert!(server.wait().success());
    let lines =
        server.log[at_start..].iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(lines.map(|line| line["message"].clone()).collect::<Vec<_>>(), ["stopped"]);
}

#[tokio::test]
async fn it_serves_under_a_containers_limits() {
    let script = format!("ulimit -l 0 && ulimit -Sn 64 && exec {BINARY}");
    let server = Server::launch(Command::new("sh").args(["-c", &script]), unused_ip());
    assert!(server.log[0].contains("shards run on plain threads"), "{:?}", server.log);
    let files = server.proc_figures("limits", "Max open files");
    assert_eq!(files[0], files[1]);

    let client = server.client().await;
    let pay = service("pay");
    let mut subscription = client.subscribe(&pay, &Filter::default()).await.unwrap();
    client.register(&pay, instance(80, 1.0)).await.unwrap();
    pushed(&mut subscription, &[instance(80, 1.0)]).await;
}

#[test]
fn systemd_is_told_when_the_node_is_ready_and_when_it_stops() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notify");
    let systemd = std::os::unix::net::UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(crate::support::PATIENCE)).unwrap();
    let next = || {
        let mut buffer = [0; 64];
        let bytes = systemd.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..bytes]).into_owned()
    };
    let server = Server::launch(Command::new(BINARY).env("NOTIFY_SOCKET", &path), unused_ip());
    assert_eq!(next(), "READY=1\n");
    server.signal("TERM");
    assert_eq!(next(), "STOPPING=1\n");
}
