//! The HTTP API. Statuses and bodies are those of Nacos 2.5.1, except where a test says otherwise.

use rollcall_transport::nacos::http::BODY_BYTES_MAX;
use serde_json::{Value, json};

use crate::support::Server;

const PAY: &str = "serviceName=pay&ip=127.0.0.2&port=80";

async fn hosts(server: &Server, query: &str) -> Vec<Value> {
    let list = server.json(&format!("GET /v1/ns/instance/list?{query}"), "").await;
    list["hosts"].as_array().unwrap().clone()
}

async fn register(server: &Server, form: &str) {
    assert_eq!(server.http("POST /v1/ns/instance", form).await, (200, "ok".into()), "{form}");
}

#[tokio::test]
async fn an_instance_is_registered_listed_and_deregistered_in_both_versions() {
    let server = Server::start();
    for (version, ok, data, name_key) in [
        ("v1", "ok", "", "service"),
        ("v2", r#"{"code":0,"message":"success","data":"ok"}"#, "/data", "serviceName"),
    ] {
        let get = async |route: &str| {
            let body = server.json(&format!("GET /{version}/ns/{route}"), "").await;
            body.pointer(data).unwrap().clone()
        };
        assert_eq!(
            server.http(&format!("POST /{version}/ns/instance"), PAY).await,
            (200, ok.into())
        );

        let mut list = get("instance/list?serviceName=pay").await;
        assert!(list["lastRefTime"].take().as_u64().unwrap() > 1_700_000_000_000);
        let id = "127.0.0.2#80#DEFAULT#DEFAULT_GROUP@@pay";
        let expected = json!({
            "name": "DEFAULT_GROUP@@pay", "groupName": "DEFAULT_GROUP", "clusters": "",
            "cacheMillis": 10000, "lastRefTime": null, "checksum": "", "allIPs": false,
            "reachProtectionThreshold": false, "valid": true,
            "hosts": [{
                "instanceId": id, "ip": "127.0.0.2", "port": 80, "weight": 1.0,
                "healthy": true, "enabled": true, "ephemeral": true, "clusterName": "DEFAULT",
                "serviceName": "DEFAULT_GROUP@@pay", "metadata": {},
                "instanceHeartBeatInterval": 5000, "instanceHeartBeatTimeOut": 15000,
                "ipDeleteTimeout": 30000, "instanceIdGenerator": "simple",
            }],
        });
        assert_eq!(list, expected);
        let expected = json!({
            name_key: "DEFAULT_GROUP@@pay", "ip": "127.0.0.2", "port": 80, "clusterName": "DEFAULT",
            "weight": 1.0, "healthy": true, "instanceId": id, "metadata": {},
        });
        assert_eq!(get(&format!("instance?{PAY}")).await, expected);

        let deregister = format!("DELETE /{version}/ns/instance?{PAY}");
        for _ in 0..2 {
            assert_eq!(server.http(&deregister, "").await, (200, ok.into()));
            assert_eq!(get("instance/list?serviceName=pay").await["hosts"], json!([]));
        }
    }
}

#[tokio::test]
async fn lists_select_by_scope_cluster_and_state() {
    let server = Server::start();
    for extra in [
        "port=1&clusterName=east",
        "port=2&cluster=west&healthy=False",
        "port=3&clusterName=east&enable=false",
        "port=4&groupName=shop",
        "port=5&namespaceId=dev",
    ] {
        register(&server, &format!("serviceName=pay&ip=127.0.0.2&{extra}")).await;
    }
    for (query, ports) in [
        ("serviceName=pay", &[1, 2][..]),
        ("serviceName=pay&namespaceId=public&clusters=west,north", &[2]),
        ("serviceName=pay&healthyOnly=true", &[1]),
        ("serviceName=shop@@pay&groupName=other", &[4]),
        ("serviceName=pay&namespaceId=dev", &[5]),
        ("serviceName=Pay", &[]),
    ] {
        let listed: Vec<_> =
            hosts(&server, query).await.iter().map(|host| host["port"].clone()).collect();
        assert_eq!(listed, ports, "{query}");
    }
    let v2 = server.json("GET /v2/ns/instance/list?serviceName=pay&clusterName=west", "").await;
    assert_eq!(
        (&v2["data"]["clusters"], &v2["data"]["hosts"][0]["port"]),
        (&json!("west"), &json!(2))
    );
}

#[tokio::test]
async fn a_request_as_people_type_it_is_the_same_request() {
    let server = Server::start();
    register(
        &server,
        &format!("{PAY}&weight=2&metadata=%7B%22a%22%3A1.10,%22b%22:%22x%3Dy%22,%22c%22:null%7D"),
    )
    .await;
    let clean = hosts(&server, "serviceName=pay").await;
    assert_eq!(clean[0]["metadata"], json!({ "a": "1.10", "b": "x=y" }));

    let typed = " servicename = pay &IP=127.0.0.2&&groupName=&enabled=TRUE\r\n&metadata=a=1.10, b = x=y,&weight=9&port=80\r\n\r\n";
    assert_eq!(server.http("POST //v1/ns//instance/?weight=2.0", typed).await.0, 200);
    assert_eq!(hosts(&server, "serviceName=pay").await, clean);
}

#[tokio::test]
async fn text_stays_text() {
    let server = Server::start();
    register(
        &server,
        "serviceName=a%22%5C%01&ip=%22h%5C&port=1&metadata=%22%3D%E9%9B%AA%0A%F0%9F%8E%89%22",
    )
    .await;
    let host = &hosts(&server, "serviceName=a%22%5C%01").await[0];
    assert_eq!(host["instanceId"], "\"h\\#1#DEFAULT#DEFAULT_GROUP@@a\"\\\u{1}");
    assert_eq!(host["metadata"], json!({ "\"": "雪\n🎉\"" }));
}

#[tokio::test]
async fn beats_renew_heal_and_register() {
    let server = Server::start();
    let answer = |interval, code| json!({ "clientBeatInterval": interval, "code": code, "lightBeatEnabled": true });
    for version in ["v1", "v2"] {
        let beat = format!("PUT /{version}/ns/instance/beat?serviceName={version}&groupName=shop");
        let listed = format!("serviceName=shop@@{version}");
        assert_eq!(server.json(&beat, "ip=127.0.0.2&port=80").await, answer(5000, 20404));

        let full = r#"beat={"ip":"127.0.0.2","port":80,"cluster":"east","metadata":{"preserved.heart.beat.interval":"700"}}"#;
        assert_eq!(server.json(&beat, full).await, answer(700, 10200));
        let host = &hosts(&server, &listed).await[0];
        assert_eq!((&host["clusterName"], &host["weight"]), (&json!("east"), &json!(1.0)));

        register(&server, &format!("{listed}&ip=127.0.0.2&port=80&healthy=false")).await;
        assert_eq!(server.json(&beat, "ip=127.0.0.2&port=80").await, answer(5000, 10200));
        assert_eq!(hosts(&server, &listed).await[0]["healthy"], true);
    }
}

#[tokio::test]
async fn services_are_paged_in_order_across_shards() {
    let server = Server::start_with(&["--shards", "4"]);
    for name in ["e", "c", "a", "d", "b", "shop@@z"] {
        register(&server, &format!("serviceName={name}&ip=127.0.0.2&port=80")).await;
    }
    let page = async |query| server.json(&format!("GET /v1/ns/service/list?{query}"), "").await;
    assert_eq!(page("pageNo=2&pageSize=2").await, json!({ "count": 5, "doms": ["c", "d"] }));
    assert_eq!(
        page("pageNo=2147483647&pageSize=2147483647").await,
        json!({ "count": 5, "doms": [] })
    );
    let v2 = server.json("GET /v2/ns/service/list?groupName=shop", "").await;
    assert_eq!(v2["data"], json!({ "count": 1, "services": ["z"] }));
}

/// Where Nacos answers 500, or does not name the parameter, the wording is Rollcall's.
#[tokio::test]
async fn bad_input_names_the_parameter_and_changes_nothing() {
    let server = Server::start();
    let long = format!("metadata=k={}", "v".repeat(70_000));
    for (bad, v2_code, text) in [
        ("port=http", None, "Param 'port' is illegal, the value should be between 0 and 65535."),
        ("port=65536", None, "Param 'port' is illegal, the value should be between 0 and 65535."),
        (
            "serviceName=a+b",
            None,
            "Param 'serviceName' is illegal, illegal characters should not appear in the param. \
             It may have any but white space, Chinese characters, @@ and a leading @.",
        ),
        (&long, None, "Param 'Metadata' is illegal, the param length should not exceed 65536."),
        (
            "weight=-1",
            Some(21001),
            "instance format invalid: The weights range from 0.0 to 10000.0",
        ),
        (
            "weight=NaN",
            Some(21001),
            "instance format invalid: The weights range from 0.0 to 10000.0",
        ),
        ("weight=heavy", Some(20002), "Param 'weight' is illegal, the value should be a number."),
        (
            "healthy=maybe",
            Some(20002),
            "Param 'healthy' is illegal, the value should be true or false.",
        ),
        (
            "metadata={\"a\":{}}",
            Some(20002),
            "Param 'metadata' is illegal, each value must be a string, a number or a boolean.",
        ),
        (
            "clusterName=a_b",
            Some(21004),
            "Instance 'clusterName' should be characters with only 0-9a-zA-Z-. (current: a_b)",
        ),
    ] {
        let form = format!("{bad}&{PAY}");
        assert_eq!(server.http("POST /v1/ns/instance", &form).await, (400, text.into()));
        let (status, body) = server.http("POST /v2/ns/instance", &form).await;
        let body = serde_json::from_str(&body).unwrap_or(json!({ "data": body }));
        assert_eq!((status, body["code"].as_i64(), &body["data"]), (400, v2_code, &json!(text)));
    }
    let missing = server.http("POST /v1/ns/instance", "serviceName=pay&ip=+&port=80").await;
    assert_eq!(missing, (400, "Param 'ip' is required.".into()));
    for oversize in ["x".repeat(BODY_BYTES_MAX), "x&".repeat(256)] {
        assert_eq!(server.http("POST /v1/ns/instance", &format!("{PAY}&{oversize}")).await.0, 413);
    }

    let services = server.json("GET /v1/ns/service/list?pageNo=1&pageSize=9", "").await;
    assert_eq!(services["count"], 0);
}

#[tokio::test]
async fn absent_things_and_health() {
    let server = Server::start();
    register(&server, PAY).await;
    for (request, status, text) in [
        (&*format!("GET /v1/ns/instance?clusterName=east&{PAY}"), 404, "no matched ip found!"),
        (
            &format!("GET /v1/ns/instance?serviceName=x&{PAY}"),
            404,
            "no ips found for cluster DEFAULT in service DEFAULT_GROUP@@x",
        ),
        (&format!("GET /v2/ns/instance?port=81&{PAY}"), 404, r#""code":20004"#),
        ("GET /v1/ns/service/list", 400, "Param 'pageNo' is required."),
        ("POST /v1/ns/instance/list", 501, "no such api:POST:/nacos/v1/ns/instance/list"),
        ("GET /v2/ns/nothing", 404, r#""error":"Not Found""#),
        ("GET /v1/console/health/readiness", 200, "OK"),
        ("GET /v1/console/health/liveness", 200, "OK"),
        ("GET /v2/console/health/readiness", 200, r#"{"code":0,"message":"success","data":"ok"}"#),
    ] {
        let answer = server.http(request, "").await;
        assert!(answer.0 == status && answer.1.contains(text), "{request}: {answer:?}");
    }
}

#[tokio::test]
async fn a_browser_reaches_the_api_only_from_the_nodes_own_pages() {
    let server = Server::start();
    let api = "/nacos/rollcall/history";
    for (path, headers, status) in [
        ("/", "Host: localhost", 302),
        ("/nacos/", "Host: rebound.example\r\nSec-Fetch-Site: cross-site", 200),
        (api, "Host: localhost\r\nSec-Fetch-Site: same-site", 403),
        (api, "Host: localhost:1\r\nOrigin: http://localhost:2", 403),
        (api, "Host: localhost:1\r\nOrigin: null", 403),
        (api, "Host: localhost:1\r\nOrigin: http://localhost:1", 200),
        (api, "Host: localhost:1\r\nOrigin: http://proxy:2\r\nX-Rollcall-Console: 1", 200),
        (api, "Sec-Fetch-Site: cross-site\r\nX-Rollcall-Console: 1", 403),
        (api, "Sec-Fetch-Site: same-origin\r\nOrigin: https://proxy", 200),
        (api, "Host: rebound.example\r\nOrigin: http://rebound.example", 403),
        (api, "Host: rebound.example\r\nUser-Agent: Mozilla/5.0", 403),
        (api, "Host: registry.example\r\nUser-Agent: curl", 200),
        (api, "Host: LocalHost:1\r\nUser-Agent: Mozilla/5.0", 200),
        (api, "Host: [::1]\r\nUser-Agent: Mozilla/5.0", 200),
    ] {
        let request = format!("GET {path} HTTP/1.0\r\n{headers}\r\n\r\n");
        let answer = server.raw(request.as_bytes()).await;
        assert!(answer.starts_with(&format!("HTTP/1.0 {status}")), "{request}{answer}");
    }
}
