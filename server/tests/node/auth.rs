//! Who may do what, on every route and every transport.

use http::Method;
use rollcall_client::{Client, Connection, HttpClient, Params, Servers};
use rollcall_model::{Filter, ServiceKey};
use serde_json::{Value, json};

use crate::support::{Server, eventually, instance, pushed, soon};

/// All that answers without a login. A route that is not here must refuse a stranger.
const OPEN: [&str; 30] = [
    "/",
    "/actuator",
    "/actuator/health",
    "/actuator/health/liveness",
    "/actuator/health/readiness",
    "/index.html",
    "/rollcall/console/{consoleFile}",
    "/v1/auth/login",
    "/v1/auth/users/admin",
    "/v1/auth/users/login",
    "/v1/console/health/liveness",
    "/v1/console/health/readiness",
    "/v1/console/server/announcement",
    "/v1/console/server/guide",
    "/v1/console/server/state",
    "/v1/core/cluster/health",
    "/v1/ns/operator/metrics",
    "/v1/ns/ops/metrics",
    "/v2/console/health/liveness",
    "/v2/console/health/readiness",
    "/v2/core/cluster/node/self/health",
    "/v2/ns/operator/metrics",
    "/v2/ns/ops/metrics",
    "/v3/admin/core/cluster/node/self/health",
    "/v3/admin/core/state",
    "/v3/admin/core/state/liveness",
    "/v3/admin/core/state/readiness",
    "/v3/admin/ns/ops/metrics",
    "/v3/auth/user/admin",
    "/v3/auth/user/login",
];

/// The ends of the routes that any user may read. They say nothing of another's namespace.
const FOR_ANY_USER: [&str; 9] = [
    "/cmdb/ops/label",
    "/actuator/prometheus",
    "/selector/types",
    "/checkers",
    "/switches",
    "/namespaces",
    "/namespace",
    "/namespace/list",
    "/namespace/check",
];

fn in_dev(name: &str) -> ServiceKey {
    ServiceKey::new("dev", "", name).unwrap()
}

/// A server with something in `dev`, and the token of a user who may do anything in `test`.
async fn with_outsider() -> (Server, String) {
    let server = Server::start_guarded();
    server
        .ok("POST /v1/ns/instance", "namespaceId=dev&serviceName=hidden&ip=127.0.0.2&port=80")
        .await;
    server.ok("POST /v2/console/namespace", "namespaceId=dev&namespaceName=hidden").await;
    server.add_user("outsider", &[("test:*:*", "rw")]).await;
    let token = server.token_of("outsider").await;
    (server, token)
}

#[tokio::test]
async fn every_route_refuses_a_stranger_a_forger_and_an_outsider() {
    let (server, outsider) = with_outsider().await;
    let before = server.http("GET /rollcall/backup", "").await;
    let about = "namespaceId=dev&serviceName=hidden&ip=127.0.0.2&port=80&key=dev%23%23DEFAULT_GROUP@@hidden\
                 &username=nacos&newPassword=x&onlyStatus=true";
    let forged = format!("{}A", &server.token_of("nacos").await[..60]);
    for route in rollcall::http_routes() {
        let path = route.path.replace("{key}", "dev%23%23DEFAULT_GROUP@@hidden");
        let path = path.replace("{namespaceId}", "dev").replace("{service}", "hidden");
        let path = path.replace("{consoleFile}", "icon.svg");
        for token in ["", &forged, &outsider] {
            let target = format!("//nacos/{path}/?{about}&accessToken={token}");
            let client = HttpClient::new(&server.endpoint());
            let (status, body) = client.request(route.method.clone(), &target, "").await.unwrap();
            let is_allowed = OPEN.contains(&route.path)
                || token == outsider
                    && route.method == Method::GET
                    && FOR_ANY_USER.iter().any(|end| path.ends_with(end));
            assert!(is_allowed || status == 403, "{} {target}: {status}", route.method);
            assert!(
                status == 403 || !String::from_utf8_lossy(&body).contains("hidden"),
                "{target}"
            );
        }
    }
    assert_eq!(
        server.http_as(&outsider, "GET /v1/ns/operator/metrics?onlyStatus=false").await.0,
        403
    );
    assert_eq!(server.http("GET /rollcall/backup", "").await, before);
    assert_eq!(server.list(&in_dev("hidden")).await, [instance(80, 1.0)]);
}

#[tokio::test]
async fn every_grpc_request_refuses_a_stranger_a_forger_and_an_outsider() {
    let (server, outsider) = with_outsider().await;
    let admin = server.token_of("nacos").await;
    let requests = [
        ("InstanceRequest", "registerInstance"),
        ("InstanceRequest", "deregisterInstance"),
        ("BatchInstanceRequest", "batchRegisterInstance"),
        ("SubscribeServiceRequest", "batchRegisterInstance"),
        ("PersistentInstanceRequest", "registerInstance"),
        ("PersistentInstanceRequest", "deregisterInstance"),
        ("SubscribeServiceRequest", "WATCH"),
        ("SubscribeServiceRequest", "CANCEL_WATCH"),
        ("ServiceQueryRequest", ""),
        ("ServiceListRequest", ""),
        ("NamingFuzzyWatchRequest", "WATCH"),
        ("NamingFuzzyWatchRequest", "CANCEL_WATCH"),
    ];
    for (token, refusal) in [
        ("", Some("user not found!")),
        ("a.b.c", Some("token invalid!")),
        (&outsider, Some("authorization failed!")),
        (&admin, None),
    ] {
        let servers = Servers::from(&server.endpoint()).with_token(token);
        let (connection, _stream) = Connection::open(servers).await.unwrap();
        for (kind, action) in requests {
            let request = json!({
                "namespace": "dev", "serviceName": "other", "type": action, "watchType": action,
                "subscribe": action == "WATCH", "groupKeyPattern": "dev>>*>>*",
                "instance": { "ip": "127.0.0.2", "port": 1 }, "instances": [],
            });
            let response = connection.call(kind, &request.to_string()).await.unwrap();
            let json: Value = serde_json::from_slice(&response.json).unwrap();
            assert_ne!(response.kind, "ErrorResponse", "{kind}: {json}");
            assert_eq!(
                (&json["errorCode"], json["message"].as_str()),
                (&json!(refusal.map_or(0, |_| 403)), refusal),
                "{kind}"
            );
        }
    }
}

#[tokio::test]
async fn the_check_is_on_the_service_as_it_was_resolved() {
    let server = Server::start_guarded();
    server.add_user("ann", &[(":mine:*", "rw"), ("dev:*:naming/pay*", "w")]).await;
    let token = server.token_of("ann").await;
    for (request, status) in [
        ("GET /v1/ns/instance/list?groupName=mine&serviceName=pay", 200),
        ("GET /v1/ns/instance/list?groupName=other&serviceName=mine@@pay&namespaceId=public", 200),
        ("GET /v1/ns/instance/list?groupName=mine&serviceName=other@@pay", 403),
        ("GET /v1/ns/instance/statuses?groupName=mine&serviceName=pay&key=other@@pay", 403),
        ("GET /v1/ns/service/list?pageNo=1&pageSize=1&groupName=mine", 200),
        ("GET /v1/ns/catalog/services?pageNo=1&pageSize=1&groupName=mine", 403),
        ("POST /v1/ns/instance?namespaceId=dev&serviceName=payroll&ip=127.0.0.2&port=1", 200),
        ("GET /v1/ns/instance/list?namespaceId=dev&serviceName=payroll", 403),
        (
            "POST /v1/ns/instance?namespaceId=test&NAMESPACEID=dev&serviceName=pay&ip=127.0.0.2&port=1",
            403,
        ),
    ] {
        assert_eq!(server.http_as(&token, request).await.0, status, "{request}");
    }
}

#[tokio::test]
async fn a_subscription_follows_its_permission() {
    let server = Server::start_guarded();
    let [pay, cart] = ["pay", "cart"].map(in_dev);
    server.add_user("ann", &[("dev:*:naming/pay", "r"), ("dev:*:naming/cart", "r")]).await;
    let ann = Client::connect(Servers::from(&server.endpoint()).with_login("ann", "ann's"))
        .await
        .unwrap();
    let mut pays = ann.subscribe(&pay, &Filter::default()).await.unwrap();
    let mut carts = ann.subscribe(&cart, &Filter::default()).await.unwrap();
    let provider = server.client().await;
    let permission = "role=ann&resource=dev:*:naming/pay&action=r";
    server.ok("DELETE /v1/auth/permissions", permission).await;
    for service in [&pay, &cart] {
        provider.register(service, instance(1, 1.0)).await.unwrap();
    }
    // Pushes keep their order, so the first would be here by now.
    pushed(&mut carts, &[instance(1, 1.0)]).await;
    assert_eq!(pays.next().await.unwrap().instances().unwrap(), []);
    assert_eq!(
        server.json("GET /v1/ns/service/subscribers?namespaceId=dev&serviceName=pay", "").await["count"],
        0
    );

    server.ok("POST /v1/auth/permissions", permission).await;
    pushed(&mut pays, &[instance(1, 1.0)]).await;
}

#[tokio::test]
async fn more_subscriptions_resume_than_calls_may_wait() {
    const COUNT: usize = 34_000;
    let server = Server::start_guarded();
    server.add_user("ann", &[(":*:*", "r")]).await;
    let servers = Servers::from(&server.endpoint()).with_login("ann", "ann's");
    // Without pushes, so that the test need not read them.
    server.ok("PUT /v1/ns/operator/switches", "entry=pushEnabled&value=false").await;
    let (connection, _stream) = Connection::open(servers).await.unwrap();
    let subscribe = async |n: usize, subscribe: bool| {
        let request = json!({ "serviceName": format!("s{n}"), "subscribe": subscribe });
        connection.call("SubscribeServiceRequest", &request.to_string()).await.unwrap();
    };
    for first in (0..COUNT).step_by(500) {
        futures_util::future::join_all((first..first + 500).map(|n| subscribe(n, true))).await;
    }
    let becomes = async |count: usize| {
        let metrics = "GET /v1/ns/operator/metrics?onlyStatus=false";
        eventually(async || server.json(metrics, "").await["subscribeCount"] == count).await;
    };
    let permission = "role=ann&resource=:*:*&action=r";
    server.ok("DELETE /v1/auth/permissions", permission).await;
    becomes(0).await;
    subscribe(0, false).await;
    server.ok("POST /v1/auth/permissions", permission).await;
    becomes(COUNT - 1).await;
}

#[tokio::test]
async fn the_history_names_the_user_and_its_stream_ends_with_the_permission() {
    let server = Server::start_guarded();
    server.add_user("ann", &[("dev:*:naming/pay", "r")]).await;
    let token = server.token_of("ann").await;
    for query in ["", "namespaceId=dev", "serviceName=pay", "namespaceId=dev&serviceName=cart"] {
        assert_eq!(server.http_as(&token, &format!("GET /rollcall/history?{query}")).await.0, 403);
    }
    let client = HttpClient::new(server.servers.clone().with_token(&token));
    let params = Params::of(&in_dev("pay"));
    let mut events = client.events("/rollcall/history/follow", &params).await.unwrap();
    let provider = server.client().await;
    for name in ["cart", "pay"] {
        provider.register(&in_dev(name), instance(1, 1.0)).await.unwrap();
    }
    let mut next_data = async || loop {
        match soon(events.next()).await {
            Some(event) if event.data.is_empty() => {}
            event => return event.map(|event| serde_json::from_str::<Value>(&event.data).unwrap()),
        }
    };
    let event = next_data().await.unwrap();
    assert_eq!(
        [&event["serviceName"], &event["user"], &event["clientIp"]],
        ["pay", "nacos", "127.0.0.1"]
    );
    server.ok("DELETE /v1/auth/roles", "role=ann").await;
    drop(provider);
    assert_eq!(next_data().await, None);
}
