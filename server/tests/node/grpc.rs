//! Nacos's gRPC messages, sent by hand as each SDK spells them.

use rollcall_client::{Connection, Message, ServerRequests};
use rollcall_model::Filter;
use serde_json::{Value, json};

use crate::support::proxy::Proxy;
use crate::support::{Server, eventually, instance, pushed, service, soon};

fn read(message: &Message) -> (String, Value) {
    let json = String::from_utf8_lossy(&message.json);
    assert!(!json.contains("null"), "{json}");
    (String::from_utf8_lossy(&message.kind).into(), serde_json::from_str(&json).unwrap())
}

async fn call(connection: &Connection, kind: &'static str, request: Value) -> (String, Value) {
    read(&soon(connection.call(kind, &request.to_string())).await.unwrap())
}

async fn next(stream: &mut ServerRequests) -> (String, Value) {
    read(&soon(stream.next()).await.unwrap())
}

#[tokio::test]
async fn the_handshake_negotiates_only_with_clients_that_offer_to() {
    let server = Server::start();
    for (setup, first_request) in [
        (r#"{"abilityTable":{}}"#, "SetupAckRequest"),
        (r#"{"abilityTable":null}"#, "NotifySubscriberRequest"),
    ] {
        let connection = Connection::dial(&server.endpoint()).await.unwrap();
        let (kind, check) =
            call(&connection, "ServerCheckRequest", json!({ "requestId": "7" })).await;
        assert_eq!((&*kind, &check["requestId"]), ("ServerCheckResponse", &json!("7")));
        assert_eq!(check["supportAbilityNegotiation"], true);
        assert_eq!(check["connectionId"].as_str().unwrap().split('_').count(), 3);

        let mut stream = connection.set_up(setup).await.unwrap();
        call(
            &connection,
            "SubscribeServiceRequest",
            json!({ "serviceName": "pay", "subscribe": true }),
        )
        .await;
        let (kind, request) = next(&mut stream).await;
        assert_eq!((&*kind, &request["headers"]), (first_request, &json!({})));
    }
}

#[tokio::test]
async fn a_call_waits_for_a_setup_that_it_overtook_but_not_forever() {
    let server = Server::start();
    let connection = Connection::dial(&server.endpoint()).await.unwrap();
    let (kind, refusal) = call(&connection, "HealthCheckRequest", json!({})).await;
    assert_eq!((&*kind, &refusal["errorCode"]), ("ErrorResponse", &json!(301)));

    let set_up_later = async {
        call(&connection, "ServerCheckRequest", json!({})).await;
        connection.set_up("{}").await.unwrap()
    };
    let (answer, _stream) =
        tokio::join!(biased; call(&connection, "HealthCheckRequest", json!({})), set_up_later);
    let healthy = json!({ "resultCode": 200, "errorCode": 0, "success": true });
    assert_eq!(answer, ("HealthCheckResponse".into(), healthy));
}

#[tokio::test]
async fn each_sdks_spelling_is_understood() {
    let server = Server::start();
    let (connection, _stream) = Connection::open(&server.endpoint()).await.unwrap();
    let csharp_batch = json!({
        "requestId": null, "namespace": null, "groupName": "", "serviceName": "pay",
        "type": "batchRegisterInstance", "headers": { "accessToken": "x" },
        "instances": [
            { "ip": "127.0.0.2", "port": 1, "clusterName": "east", "metadata": null, "instanceId": "mine" },
            { "ip": "127.0.0.2", "port": 2, "clusterName": null, "metadata": { "n": 7, "b": true }, "healthy": false },
        ],
    });
    let (kind, done) = call(&connection, "SubscribeServiceRequest", csharp_batch).await;
    assert_eq!((&*kind, &done["type"]), ("BatchInstanceResponse", &json!("batchRegisterInstance")));

    for (field, value, expected, pointer) in [
        ("cluster", json!("east"), json!("mine"), "/instanceId"),
        ("clusters", json!("DEFAULT"), json!({ "n": "7", "b": "true" }), "/metadata"),
        ("healthyOnly", json!(true), json!(1), "/port"),
        ("healthOnly", json!(true), json!(1), "/port"),
    ] {
        let query = json!({ "namespace": "public", "serviceName": "pay", field: value });
        let (kind, answer) = call(&connection, "ServiceQueryRequest", query).await;
        let list = &answer["serviceInfo"];
        assert_eq!((&*kind, &list["name"]), ("QueryServiceResponse", &json!("pay")));
        let [host] = &list["hosts"].as_array().unwrap()[..] else { panic!("{field}: {list}") };
        assert_eq!(host.pointer(pointer), Some(&expected));
    }

    let (kind, page) = call(
        &connection,
        "ServiceListRequest",
        json!({ "pageNo": 1, "pageSize": i32::MAX, "selector": null }),
    )
    .await;
    assert_eq!(
        (&*kind, &page["count"], &page["serviceNames"]),
        ("ServiceListResponse", &json!(1), &json!(["pay"]))
    );
}

#[tokio::test]
async fn refusals_name_their_cause_and_change_nothing() {
    let server = Server::start();
    let (connection, _stream) = Connection::open(&server.endpoint()).await.unwrap();
    let good = json!({ "ip": "127.0.0.2", "port": 80 });
    let register = |instance| json!({ "serviceName": "pay", "type": "registerInstance", "instance": instance });
    let batch = json!({ "serviceName": "pay", "type": "batchRegisterInstance", "instances": [good, { "port": 1 }] });
    for (kind, request, response, code, cause) in [
        ("NoSuchRequest", json!({}), "ErrorResponse", 302, "NoSuchRequest"),
        (
            "InstanceRequest",
            register(json!({ "port": "x" })),
            "ErrorResponse",
            502,
            "instance.port",
        ),
        (
            "BatchInstanceRequest",
            json!({ "instances": vec![json!({}); 50_001] }),
            "ErrorResponse",
            502,
            "at most 50000 items",
        ),
        ("InstanceRequest", json!({ "type": "update" }), "ErrorResponse", 400, "'type'"),
        ("InstanceRequest", register(Value::Null), "InstanceResponse", 400, "'instance'"),
        (
            "InstanceRequest",
            register(json!({ "ip": "h", "port": 70000 })),
            "InstanceResponse",
            400,
            "'port'",
        ),
        ("BatchInstanceRequest", batch, "BatchInstanceResponse", 400, "'ip'"),
        (
            "SubscribeServiceRequest",
            json!({ "serviceName": "g@@pay" }),
            "SubscribeServiceResponse",
            400,
            "'serviceName'",
        ),
        (
            "ServiceListRequest",
            json!({ "groupName": "a b" }),
            "ServiceListResponse",
            400,
            "'group'",
        ),
    ] {
        let (kind, refusal) = call(&connection, kind, request).await;
        assert_eq!(
            (&*kind, &refusal["errorCode"], &refusal["success"]),
            (response, &json!(code), &json!(false))
        );
        assert!(refusal["message"].as_str().unwrap().contains(cause), "{refusal}");
        assert_eq!(refusal["serviceInfo"].is_object(), response == "SubscribeServiceResponse");
    }
    assert_eq!(call(&connection, "ServiceListRequest", json!({})).await.1["count"], 0);
}

#[tokio::test]
async fn a_push_waits_for_the_last_ones_ack_and_then_carries_the_latest_list() {
    let server = Server::start();
    let publisher = server.client().await;
    let pay = service("pay");
    let (connection, mut stream) = Connection::open(&server.endpoint()).await.unwrap();
    let subscribe = json!({ "serviceName": "pay", "clusters": "DEFAULT,east", "subscribe": true });
    let reply = call(&connection, "SubscribeServiceRequest", subscribe).await.1;
    let first = next(&mut stream).await.1;

    let mut witness =
        publisher.subscribe(&pay, &Filter::new("DEFAULT,east", false).unwrap()).await.unwrap();
    for weight in 1..=20 {
        publisher.register(&pay, instance(80, weight.into())).await.unwrap();
    }
    pushed(&mut witness, &[instance(80, 20.0)]).await;
    stream.acknowledge("NotifySubscriberResponse", first["requestId"].as_str().unwrap()).unwrap();

    let second = next(&mut stream).await.1;
    assert_eq!(second["serviceInfo"]["hosts"][0]["weight"], 20.0);
    assert_eq!(second["serviceInfo"]["clusters"], "DEFAULT,east");
    let stamps = [reply, first, second]
        .map(|message| message["serviceInfo"]["lastRefTime"].as_u64().unwrap());
    assert!(stamps.is_sorted_by(|a, b| a < b), "{stamps:?}");
}

#[tokio::test]
async fn a_client_that_reconnects_and_deregisters_leaves_nothing_on_its_old_connection() {
    let server = Server::start();
    let pay = service("pay");
    let proxy = Proxy::to(server.ip).await;
    let old = rollcall_client::Client::connect(&proxy.endpoint).await.unwrap();
    old.register(&pay, instance(80, 1.0)).await.unwrap();
    proxy.to_server.send_replace(false);

    let new = server.client().await;
    new.register(&pay, instance(80, 1.0)).await.unwrap();
    new.deregister(&pay).await.unwrap();
    eventually(async || server.list(&pay).await.is_empty()).await;

    // The old connection is still open, and its instance returns if it answers after all.
    let clients = server.json("GET /v2/ns/client/list", "").await["data"].take();
    assert_eq!(clients.as_array().unwrap().len(), 2);
    proxy.to_server.send_replace(true);
    eventually(async || server.list(&pay).await == [instance(80, 1.0)]).await;
}
