//! Services as names in DNS.

use std::process::Command;

use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use rollcall_model::{Address, Instance, InstanceSpec, ServiceKey};
use tokio::net::UdpSocket;

use crate::support::{BINARY, PORT, Server, refusal, service, soon, unused_ip};

const DNS_PORT: u16 = PORT + 2;

fn start(command: &mut Command) -> Server {
    Server::launch(command.args(["--dns-port", &DNS_PORT.to_string()]), unused_ip())
}

fn at(ip: &str, port: u16) -> InstanceSpec<'static> {
    InstanceSpec::at(Address::new(ip, port.into()).unwrap())
}

fn many(count: u32) -> Vec<Instance> {
    let ip = |n| std::net::Ipv4Addr::from_bits(0x7f01_0000 + n).to_string();
    (0..count).map(|n| at(&ip(n), 80).validate().unwrap()).collect()
}

async fn exchange(server: &Server, datagrams: &[&[u8]]) -> Message {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let mut buffer = [0; 512];
    socket.connect((server.ip, DNS_PORT)).await.unwrap();
    for datagram in datagrams {
        socket.send(datagram).await.unwrap();
    }
    let bytes = soon(socket.recv(&mut buffer)).await.unwrap();
    Message::from_vec(&buffer[..bytes]).unwrap()
}

fn query(name: &str, kind: RecordType) -> Vec<u8> {
    let mut query = Message::query();
    query.add_query(Query::query(Name::from_ascii(name).unwrap(), kind)).to_vec().unwrap()
}

/// The code, and the data of all records but the authority's, in order.
async fn ask(server: &Server, name: &str, kind: RecordType) -> (ResponseCode, Vec<String>) {
    let response = exchange(server, &[&query(name, kind)]).await;
    assert!(!response.metadata.recursion_available);
    let records = response.answers.iter().chain(&response.additionals);
    let mut data = Vec::from_iter(records.map(|record| record.data.to_string()));
    data.sort();
    (response.metadata.response_code, data)
}

#[tokio::test]
async fn only_instances_that_take_traffic_are_answered() {
    let server = start(&mut Command::new(BINARY));
    let instances = [
        at("127.0.0.2", 80),
        InstanceSpec { weight: 0.5, ..at("127.0.0.2", 81) },
        at("[::1]", 82),
        at("pay.localhost", 83),
        InstanceSpec { healthy: false, ..at("127.0.0.3", 80) },
        InstanceSpec { enabled: false, ..at("127.0.0.4", 80) },
        InstanceSpec { weight: 0.0, ..at("127.0.0.5", 80) },
    ];
    let client = server.client().await;
    client
        .register_batch(&service("pay"), instances.map(|it| it.validate().unwrap()).into())
        .await
        .unwrap();
    server.ok("PUT /v1/ns/service", "serviceName=pay&protectThreshold=1").await;
    let v6 = format!("1 1000 82 {:032x}.addr.rollcall.", 1);
    let services = [
        "1 1000 80 7f000002.addr.rollcall.",
        &v6,
        "1 1000 83 pay.localhost.",
        "1 500 81 7f000002.addr.rollcall.",
        "127.0.0.2",
        "::1",
    ];
    for (name, kind, code, data) in [
        ("pay.service.rollcall", RecordType::A, ResponseCode::NoError, &["127.0.0.2"][..]),
        ("pay.service.rollcall", RecordType::AAAA, ResponseCode::NoError, &["::1"]),
        ("pay.service.rollcall", RecordType::SRV, ResponseCode::NoError, &services),
        ("pay.service.rollcall", RecordType::MX, ResponseCode::NoError, &[]),
        ("7f000002.addr.rollcall", RecordType::A, ResponseCode::NoError, &["127.0.0.2"]),
        ("service.rollcall", RecordType::A, ResponseCode::NoError, &[]),
        ("cart.service.rollcall", RecordType::A, ResponseCode::NXDomain, &[]),
        ("pay.localhost", RecordType::A, ResponseCode::Refused, &[]),
    ] {
        assert_eq!(
            ask(&server, name, kind).await,
            (code, data.iter().map(|it| it.to_string()).collect()),
            "{name} {kind}"
        );
    }
}

#[tokio::test]
async fn a_name_exists_if_it_has_records_or_a_longer_name_does() {
    let server = start(Command::new(BINARY).args(["--shards", "4"]));
    server.ok("POST /v1/ns/service", "serviceName=com.Shop.pay").await;
    let code = async |name: &str| ask(&server, &format!("{name}.rollcall"), RecordType::A).await.0;
    let parents = ["pay.service", "shop.PAY.service", "pay._tcp.service"];
    for name in parents.into_iter().chain(["service", "dev.ns", "addr"]) {
        assert_eq!(code(name).await, ResponseCode::NoError, "{name}");
    }
    for name in ["pay", "pay.dev.ns", "zz.addr", "op.pay.service", "pay.service.dev.ns"] {
        assert_eq!(code(name).await, ResponseCode::NXDomain, "{name}");
    }
    server.ok("DELETE /v1/ns/service", "serviceName=com.Shop.pay").await;
    for name in parents {
        assert_eq!(code(name).await, ResponseCode::NXDomain, "{name}");
    }
}

#[tokio::test]
async fn any_gets_every_record_and_the_apex_has_a_name_server() {
    let server = start(&mut Command::new(BINARY));
    server.ok("POST /v1/ns/instance", "serviceName=pay&ip=127.0.0.2&port=80").await;
    let types = async |name| {
        let response = exchange(&server, &[&query(name, RecordType::ANY)]).await;
        Vec::from_iter(response.answers.iter().map(|record| record.record_type()))
    };
    assert_eq!(types("pay.service.rollcall").await, [RecordType::A, RecordType::SRV]);
    assert_eq!(types("7f000002.addr.rollcall").await, [RecordType::A]);
    assert_eq!(types("rollcall").await, [RecordType::SOA, RecordType::NS]);

    let name_servers = ask(&server, "rollcall", RecordType::NS).await.1;
    assert_eq!(ask(&server, &name_servers[0], RecordType::A).await.1, [server.ip.to_string()]);
}

#[tokio::test]
async fn the_dnssec_ok_bit_is_copied() {
    let server = start(&mut Command::new(BINARY));
    for is_set in [true, false] {
        let mut request = Message::from_vec(&query("rollcall", RecordType::SOA)).unwrap();
        request.edns.insert(Edns::new()).set_dnssec_ok(is_set);
        let response = exchange(&server, &[&request.to_vec().unwrap()]).await;
        assert_eq!(response.edns.unwrap().flags().dnssec_ok, is_set);
    }
}

#[tokio::test]
async fn letter_case_counts_only_between_services_that_differ_in_nothing_else() {
    let server = start(Command::new(BINARY).args(["--shards", "4"]));
    let client = server.client().await;
    let register = async |key: &str, ip| {
        client
            .register(&key.parse::<ServiceKey>().unwrap(), at(ip, 80).validate().unwrap())
            .await
            .unwrap();
    };
    let ask = async |name| {
        ask(&server, &format!("{name}.service.shop.group.dev.ns.rollcall"), RecordType::A).await
    };
    register("Dev##SHOP@@Pay", "127.0.0.2").await;
    assert_eq!(ask("pAY").await.1, ["127.0.0.2"]);
    register("dev##shop@@pay", "127.0.0.3").await;
    assert_eq!(ask("pay").await.1, ["127.0.0.3"]);
    assert_eq!(ask("pAY").await.0, ResponseCode::ServFail);
}

#[tokio::test]
async fn with_auth_on_only_listed_namespaces_are_served() {
    assert!(
        refusal(Server::guarded_command().args(["--dns-port", "53"])).contains("--dns-namespaces")
    );
    let server = start(Server::guarded_command().args(["--dns-namespaces", "dev, public"]));
    let client = server.client().await;
    for key in ["dev##g@@pay", "prod##g@@pay", "DEV##g@@secret"] {
        client.register_batch(&key.parse().unwrap(), many(1)).await.unwrap();
    }
    for (name, namespace, code) in [
        ("pay", "dev", ResponseCode::NoError),
        ("pay", "prod", ResponseCode::Refused),
        ("unknown", "prod", ResponseCode::Refused),
        ("secret", "DEV", ResponseCode::NXDomain),
    ] {
        let name = format!("{name}.service.g.group.{namespace}.ns.rollcall");
        assert_eq!(ask(&server, &name, RecordType::A).await.0, code, "{name}");
    }
}

#[tokio::test]
async fn damaged_queries_stop_nothing_and_a_long_answer_is_cut() {
    let server = start(&mut Command::new(BINARY));
    let client = server.client().await;
    client.register_batch(&service("pay"), many(100)).await.unwrap();
    let good = query("pay.service.rollcall", RecordType::SRV);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut bad = good[..random.usize(good.len() - 2..=good.len())].to_vec();
        (0..2).for_each(|_| bad[random.usize(2..good.len() - 2)] = random.u8(..));
        exchange(&server, &[&bad[..random.usize(..12)], &bad, &good]).await;
    }
    let response = exchange(&server, &[&good]).await;
    assert!(response.metadata.truncation && !response.answers.is_empty());
}

#[tokio::test]
#[ignore = "needs dig"]
async fn dig_resolves_a_service_and_goes_on_over_tcp() {
    let server = start(&mut Command::new(BINARY));
    let client = server.client().await;
    client.register_batch(&service("one"), many(1)).await.unwrap();
    client.register_batch(&service("many"), many(500)).await.unwrap();
    let dig = |name: &str, kind| {
        let mut dig = Command::new("dig");
        dig.args([&format!("@{}", server.ip), "-p", &DNS_PORT.to_string(), "+short", name, kind]);
        String::from_utf8(dig.output().unwrap().stdout).unwrap()
    };
    assert_eq!(dig("one.service.rollcall", "A"), "127.1.0.0\n");
    assert_eq!(dig("one.service.rollcall", "SRV"), "1 1000 80 7f010000.addr.rollcall.\n");
    assert_eq!(
        ["A", "SRV"].map(|kind| dig("many.service.rollcall", kind).lines().count()),
        [500; 2]
    );
}
