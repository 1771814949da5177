//! What monitoring sees.

use std::process::{Command, Stdio};

use rollcall_client::{HttpClient, Method, Params};
use rollcall_model::Filter;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_PASSWORD, Child, PORT, Server, endpoint, eventually, instance, pushed, service, unused_ip,
};

#[tokio::test]
async fn metrics_count_what_has_happened_and_hold_no_name() {
    let server = Server::start();
    let secret = service("secret");
    let client = server.client().await;
    let mut subscription = client.subscribe(&secret, &Filter::default()).await.unwrap();
    client.register_batch(&secret, vec![instance(1, 1.0), instance(2, 1.0)]).await.unwrap();
    pushed(&mut subscription, &[instance(1, 1.0), instance(2, 1.0)]).await;
    server.ok("POST /v1/ns/instance", "serviceName=secret2&ip=127.0.0.2&port=1").await;
    server.http("POST /v2/ns/instance", "").await;

    let (_, text) = server.http("GET /actuator/prometheus", "").await;
    for line in [
        r#"nacos_monitor{module="naming",name="serviceCount"} 2.0"#,
        r#"nacos_monitor{module="naming",name="ipCount"} 3.0"#,
        r#"nacos_monitor{module="core",name="longConnection"} 1.0"#,
        r#"nacos_naming_publisher{version="v1"} 1.0"#,
        r#"nacos_naming_publisher{version="v2"} 2.0"#,
        r#"nacos_naming_subscriber{version="v2"} 1.0"#,
        r#"rollcall_push_delay_seconds_bucket{le="+Inf"} 1"#,
        r#"rollcall_request_duration_seconds_count{protocol="grpc",operation="register"} 1"#,
        r#"rollcall_request_duration_seconds_count{protocol="http",operation="register"} 2"#,
        r#"rollcall_requests_refused_total{protocol="http",operation="register"} 1"#,
    ] {
        assert!(text.lines().any(|other| other == line), "{line} in {text}");
    }
    assert!(!text.contains("secret") && !text.contains("rollcall_queue_depth_count 0"));
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn prometheus_scrapes_the_metrics_and_discovers_targets() {
    let server = Server::start_guarded();
    let ip = unused_ip();
    let form = format!("serviceName=pay&ip={}&port={PORT}&metadata=app.zone=\"东\"", server.ip);
    server.ok("POST /v1/ns/instance", &form).await;
    let address = server.endpoint().to_string();
    let login = json!({ "username": "nacos", "password": ADMIN_PASSWORD });
    let config = json!({
        "global": { "scrape_interval": "1s" },
        "scrape_configs": [{
            "job_name": "discovered",
            "metrics_path": "/nacos/actuator/prometheus",
            "basic_auth": login,
            "http_sd_configs": [{ "url": format!("http://{address}/nacos/prometheus"), "basic_auth": login }],
        }],
    });
    std::fs::write(server.home.path().join("config.yml"), config.to_string()).unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=config.yml",
        "--storage.tsdb.path=tsdb",
        "--web.route-prefix=/nacos",
    ]);
    prometheus.arg(format!("--web.listen-address={ip}:{PORT}")).current_dir(&*server.home);
    let _running = Child::spawn(prometheus.stderr(Stdio::null()));

    let client = HttpClient::new(&endpoint(ip));
    for query in [
        r#"nacos_monitor{name="ipCount", app_zone="\"东\""} == 1"#,
        "histogram_quantile(0.99, sum by (le) (rate(rollcall_request_duration_seconds_bucket[1m]))) > 0",
    ] {
        eventually(async || {
            let answer = client
                .json::<Value>(
                    Method::GET,
                    "/api/v1/query",
                    &Params::default().with("query", query),
                )
                .await;
            answer.is_ok_and(|answer| answer["data"]["result"][0].is_object())
        })
        .await;
    }
}
