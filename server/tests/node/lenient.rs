//! Requests that are not in the usual form, and that Nacos serves all the same.

use std::process::Command;

use rollcall_client::Connection;
use rollcall_model::{InstanceSpec, Metadata};
use serde_json::{Value, json};

use crate::support::{ADMIN_PASSWORD, Server, instance, service, soon, spec};

/// Sends each of `fields` as a part of a form, and returns the response's body.
fn curl(server: &Server, method: &str, route: &str, fields: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--request", method]);
    curl.args(fields.iter().flat_map(|field| ["--form-string", field]));
    let output = curl.arg(format!("http://{}/nacos{route}", server.endpoint())).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn every_value_of_a_grpc_request_is_coerced() {
    let server = Server::start();
    let connection = Connection::dial(&server.endpoint()).await.unwrap();
    let mut stream = connection.set_up(r#"{"clientVersion":2.5,"requestId":1}"#).await.unwrap();
    let call = async |kind, request: Value| {
        let response = connection.call(kind, &request.to_string()).await.unwrap();
        let response: Value = serde_json::from_slice(&response.json).unwrap();
        assert_eq!(response["resultCode"], 200, "{response}");
        response
    };

    let instances = json!([
        { "ip": "127.0.0.2", "port": "1", "weight": "2.5", "healthy": "true", "enabled": 1 },
        { "ip": "127.0.0.2", "port": 2.0, "healthy": "False", "clusterName": 7 },
    ]);
    let batch = json!({
        "requestId": 9, "type": "batchRegisterInstance", "serviceName": 404, "instances": instances,
    });
    assert_eq!(call("BatchInstanceRequest", batch).await["requestId"], "9");
    let sick = InstanceSpec { healthy: false, cluster: "7", ..spec(2) }.validate().unwrap();
    assert_eq!(server.list(&service("404")).await, [instance(1, 2.5), sick]);

    let query = json!({ "serviceName": 404, "healthyOnly": "true" });
    let hosts = call("ServiceQueryRequest", query).await["serviceInfo"]["hosts"].take();
    assert_eq!(hosts.as_array().unwrap().len(), 1);
    let page = call("ServiceListRequest", json!({ "pageNo": "0", "pageSize": "10" })).await;
    assert_eq!(page["serviceNames"], json!(["404"]));
    call("SubscribeServiceRequest", json!({ "serviceName": 404, "subscribe": "true" })).await;
    assert_eq!(soon(stream.next()).await.unwrap().kind, "NotifySubscriberRequest");
}

#[tokio::test]
async fn an_sdk_may_register_any_weight() {
    let server = Server::start();
    let client = server.client().await;
    let instances = vec![instance(1, 20_000.0), instance(2, -1.0)];
    client.register_batch(&service("pay"), instances.clone()).await.unwrap();
    assert_eq!(server.list(&service("pay")).await, instances);
}

#[tokio::test]
async fn a_multipart_form_logs_in_and_registers() {
    let server = Server::start_guarded();
    let password = format!("password={ADMIN_PASSWORD}");
    let login = curl(&server, "POST", "/v1/auth/login", &["username=nacos", &password]);
    let login: Value = serde_json::from_str(&login).unwrap();
    let token = format!("accessToken={}", login["accessToken"].as_str().unwrap());

    // Nothing in a part is percent-encoded.
    let fields = [&*token, "ip=127.0.0.2", "port=80", r#"metadata={"区":"a+b&c=%41"}"#];
    let route = "/v1/ns/instance?serviceName=pay";
    assert_eq!(curl(&server, "POST", route, &fields), "ok");
    let metadata = Metadata::new(&mut [("区", "a+b&c=%41")]).unwrap();
    let expected = InstanceSpec { metadata, ..spec(80) }.validate().unwrap();
    assert_eq!(server.list(&service("pay")).await, [expected]);
    assert_eq!(curl(&server, "DELETE", route, &fields), "ok");
    assert_eq!(server.list(&service("pay")).await, []);

    assert!(curl(&server, "POST", route, &["a=1"; 257]).contains("256 parameters"));
    let cut_short = "POST /nacos/v1/ns/instance HTTP/1.0\r\nContent-Length: 5\r\n\
                     Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n";
    let answer = server.raw(cut_short.as_bytes()).await;
    assert!(answer.starts_with("HTTP/1.0 400") && answer.contains("multipart"), "{answer}");
}

#[tokio::test]
async fn the_actuator_needs_no_login_and_follows_readiness() {
    let server = Server::start_guarded();
    let ask = async |group: &str| server.http_as("", &format!("GET /actuator/health{group}")).await;
    let up = (200, r#"{"status":"UP"}"#.to_owned());
    let down = (503, r#"{"status":"DOWN"}"#.to_owned());
    assert_eq!(ask("").await, up);
    server.ok("PUT /v1/ns/operator/switches", "entry=overriddenServerStatus&value=PAUSED").await;
    assert_eq!(ask("").await, down);
    assert_eq!(ask("/readiness").await, down);
    assert_eq!(ask("/liveness").await, up);
}

#[tokio::test]
async fn a_switch_without_an_effect_is_taken_and_logged_once() {
    let mut server = Server::start();
    for form in ["distroThreshold&value=0.5", "distroThreshold&value=0.6", "distro&value=false"] {
        server.ok("PUT /v1/ns/operator/switches", &format!("entry={form}")).await;
    }
    server.wait_for_log(r#"switch="distro""#);
    assert_eq!(server.log.iter().filter(|line| line.contains("distroThreshold")).count(), 1);
}

#[tokio::test]
async fn a_refusal_says_what_is_allowed() {
    let server = Server::start();
    let entries = Value::from_iter((0..16_385).map(|key| (key.to_string(), "")));
    let pairs = "=,".repeat(16_385);
    for (request, bad, allowed) in [
        ("POST /v1/ns/instance", &*format!("metadata={entries}"), "at most 16384 entries"),
        ("POST /v1/ns/instance", &format!("metadata={pairs}"), "at most 16384 entries"),
        ("POST /v1/ns/instance", "groupName=a/b", "It may have A-Z a-z 0-9 _ - : and ."),
        ("POST /v1/ns/instance", "namespaceId=a.b", "It may have A-Z a-z 0-9 _ -."),
        ("PUT /v1/ns/instance/beat", r#"beat={"port":"http"}"#, "port: expected a whole number"),
        ("PUT /v1/ns/instance/metadata/batch", "metadata=a=1&instances={}", "at most 50000 items"),
        ("PUT /v1/ns/cluster", "clusterName=a&checkPort=70000", "between 0 and 65535"),
        ("POST /v1/ns/service", r#"selector={"type":"any"}"#, "none or label"),
        ("GET /v1/ns/service/list", "pageNo=1&pageSize=-1", "0 or more"),
        ("GET /v1/core/cluster/nodes", "state=asleep", "STARTING, UP"),
        ("PUT /v1/ns/operator/switches", "entry=unknown&value=1", "clientBeatInterval"),
    ] {
        let form = format!("{bad}&serviceName=pay&ip=127.0.0.2&port=80");
        let (status, text) = server.http(request, &form).await;
        assert!(status == 400 && text.contains(allowed), "{request}: {status} {text}");
    }
}
