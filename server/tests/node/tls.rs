//! TLS on both ports, with and without client certificates.

use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;

use futures_util::future::try_join_all;
use rollcall_client::{Client, HttpClient, Servers};
use rollcall_model::{Filter, InstanceSpec, Metadata};
use rollcall_wire::tls::{Certified, Socket, client_config};
use tempfile::TempDir;

use crate::support::{BINARY, Server, eventually, pushed, refusal, service, spec, unused_ip};

/// A certificate that is its own authority.
fn certify(home: &TempDir, name: &str, ip: Ipv4Addr) -> Certified {
    let made = rcgen::generate_simple_self_signed([ip.to_string()]).unwrap();
    let [certificate, key] = ["pem", "key"].map(|kind| home.path().join(format!("{name}.{kind}")));
    // As an editor on Windows saves it.
    fs::write(&certificate, format!("\u{feff}{}", made.cert.pem().replace('\n', " \r\n"))).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    Certified { certificate, key }
}

fn command(own: &Certified) -> Command {
    let mut command = Command::new(BINARY);
    command.arg("--tls-cert").arg(&own.certificate).arg("--tls-key").arg(&own.key);
    command
}

fn trusting(server: &Server, authority: &Certified, own: Option<&Certified>) -> Servers {
    Servers::from(&server.endpoint()).with_tls(client_config(&authority.certificate, own).unwrap())
}

/// Over gRPC, and over HTTP.
async fn gets_in(servers: Servers) -> [bool; 2] {
    [
        Client::connect(servers.clone()).await.is_ok(),
        HttpClient::new(servers).is_server_healthy().await,
    ]
}

#[tokio::test]
async fn both_ports_take_only_tls_and_a_renewed_certificate_disturbs_nobody() {
    let home = TempDir::new().unwrap();
    let ip = unused_ip();
    let pay = service("pay");
    let own = certify(&home, "server", ip);
    let server = Server::launch(&mut command(&own), ip);
    assert_eq!(gets_in((&server.endpoint()).into()).await, [false; 2]);
    let refusal = server.raw(b"GET /nacos/v1/console/health/liveness HTTP/1.1\r\n\r\n").await;
    assert!(refusal.starts_with("HTTP/1.1 400") && refusal.ends_with("only TLS"), "{refusal}");
    let watcher = Client::connect(trusting(&server, &own, None)).await.unwrap();
    let mut lists = watcher.subscribe(&pay, &Filter::default()).await.unwrap();

    let renewed = trusting(&server, &certify(&home, "server", ip), None);
    eventually(async || gets_in(renewed.clone()).await == [true; 2]).await;
    // Enough to fill every buffer on the way.
    let metadata = Metadata::new(&mut [("padding", &*"x".repeat(60_000))]).unwrap();
    let large =
        Vec::from_iter((0..100).map(|port| {
            InstanceSpec { metadata: metadata.clone(), ..spec(port) }.validate().unwrap()
        }));
    let provider = Client::connect(renewed.clone()).await.unwrap();
    provider.register_batch(&pay, large.clone()).await.unwrap();
    pushed(&mut lists, &large).await;
    assert_eq!(
        HttpClient::new(renewed)
            .query(&pay, &Filter::default())
            .await
            .unwrap()
            .instances()
            .unwrap(),
        large
    );
}

#[tokio::test]
async fn client_certificates_are_demanded_when_there_is_an_authority_for_them() {
    let home = TempDir::new().unwrap();
    let ip = unused_ip();
    let [own, friend, stranger] =
        ["server", "friend", "stranger"].map(|name| certify(&home, name, ip));
    let server = Server::launch(command(&own).arg("--tls-client-ca").arg(&friend.certificate), ip);
    for (client, is_let_in) in [(None, false), (Some(&stranger), false), (Some(&friend), true)] {
        assert_eq!(gets_in(trusting(&server, &own, client)).await, [is_let_in; 2], "{client:?}");
    }
}

#[tokio::test]
async fn a_crowd_gets_in_at_once_with_the_quickest_key_exchange() {
    let home = TempDir::new().unwrap();
    let ip = unused_ip();
    let own = certify(&home, "server", ip);
    let server = Server::launch(&mut command(&own), ip);
    let servers = trusting(&server, &own, None);
    for socket in try_join_all((0..50).map(|_| servers.dial_http())).await.unwrap() {
        let Socket::Right(tls) = socket else { panic!("no TLS") };
        let group = tls.get_ref().1.negotiated_key_exchange_group().unwrap();
        assert_eq!(group.name().as_str(), Some("X25519"));
    }
}

#[test]
fn wrong_files_are_refused_with_the_cause() {
    let home = TempDir::new().unwrap();
    let ip = unused_ip();
    let [a, b] = ["a", "b"].map(|name| certify(&home, name, ip));
    for (certificate, key, cause) in [
        (&a.certificate, &b.key, "cannot use the certificate and key"),
        (&a.key, &a.key, "cannot read a certificate"),
        (&a.certificate, &a.certificate, "cannot read an unencrypted key"),
    ] {
        let files = Certified { certificate: certificate.clone(), key: key.clone() };
        let line = refusal(command(&files).args(["--bind", &ip.to_string()]));
        assert!(line.contains(cause), "{line}");
    }
}
