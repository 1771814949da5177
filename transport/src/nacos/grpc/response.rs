//! Encodes responses and the server's own requests.
//!
//! No field is ever `null`, and every response has `resultCode`, `errorCode` and `success`. For
//! each of these rules, at least one SDK fails without it.
//!
//! Successful responses and pushes are the hot path, and are put together from fixed pieces of JSON
//! around the list that the shard has encoded. All other messages are written by serde.

use bytes::{Buf, Bytes};
use rollcall_core::Error;
use rollcall_core::durable::Rejection;
use rollcall_core::push::{FuzzyPush, SharedPush, StampedList};
use rollcall_core::runtime::NextPush;
use rollcall_core::store::ServicePage;
use rollcall_model::{Group, ServiceKey};
use rollcall_wire::grpc::{encode, encode_head};
use rollcall_wire::json::Writer;
use serde::Serialize;
use serde_json::{Map, json};

use super::request::{Refusal, RequestKind};
use crate::budget::outgoing::{OutgoingBytes, unshared};
use crate::nacos::list_head::{Naming, write_list_head};

/// A refusal may quote its request, which may be megabytes long.
const REFUSAL_BYTES_MAX: usize = 1024;

/// Closes `serviceInfo` and the message around it.
const LIST_TAIL: &[u8] = b"}}";
/// Room for all that a message usually has besides its instances.
const HEAD_BYTES_TYPICAL: usize = 384;

/// What a successful call returns.
#[derive(Debug)]
pub(super) enum Answer {
    Done,
    Connection(String),
    List(StampedList),
    /// A page of service names, with the group, page number and page size that were asked for.
    Services(ServicePage, Box<(Group, usize, usize)>),
}

/// The response to a call that has failed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure<'a> {
    success: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    request_id: &'a str,
    result_code: u32,
    error_code: u32,
    message: &'a str,
    #[serde(flatten)]
    payload: Option<EmptyPayload>,
}

/// The fields of a successful response, with nothing in them. A failure has them too, because the
/// Rust and Python SDKs parse them before they look at the result code.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum EmptyPayload {
    List { service_info: EmptyServiceInfo },
    ChangedConfigs { changed_configs: [(); 0] },
    ServiceNames { count: usize, service_names: [(); 0] },
}

/// Nacos's `ServiceInfo` for no service.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct EmptyServiceInfo {
    name: &'static str,
    group_name: &'static str,
    clusters: &'static str,
    cache_millis: u32,
    last_ref_time: u64,
    checksum: &'static str,
    #[serde(rename = "allIPs")]
    all_ips: bool,
    reach_protection_threshold: bool,
    valid: bool,
    hosts: [(); 0],
}

impl EmptyPayload {
    /// The payload for a response of the type `name`, if that type has one.
    fn of(name: &str) -> Option<Self> {
        match name {
            "SubscribeServiceResponse" | "QueryServiceResponse" => Some(Self::List {
                service_info: EmptyServiceInfo {
                    cache_millis: 10_000,
                    valid: true,
                    ..EmptyServiceInfo::default()
                },
            }),
            "ConfigChangeBatchListenResponse" => Some(Self::ChangedConfigs { changed_configs: [] }),
            "ServiceListResponse" => Some(Self::ServiceNames { count: 0, service_names: [] }),
            _ => None,
        }
    }
}

/// A request of the server's that concerns the connection itself.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InternalRequest<Fields> {
    headers: Map<String, serde_json::Value>,
    module: &'static str,
    request_id: &'static str,
    #[serde(flatten)]
    fields: Fields,
}

pub(super) fn success(kind: RequestKind, request_id: &str, answer: &Answer) -> OutgoingBytes {
    let (name, own_fields) = response_of(kind);
    let mut json = start(r#"{"resultCode":200,"errorCode":0,"success":true"#, request_id);
    json.raw(own_fields);
    match answer {
        Answer::Done => {}
        Answer::Connection(id) => drop(json.raw(r#","connectionId":"#).value(id)),
        Answer::List(list) => return with_list(list_head(name, json, list), list),
        Answer::Services(page, _) => {
            let names: Vec<_> = page.services.iter().map(|service| service.name()).collect();
            json.raw(r#","count":"#).value(&page.total).raw(r#","serviceNames":"#).value(&names);
        }
    }
    unshared(encode(name, json.raw("}").as_bytes()))
}

pub(super) fn failure(kind: RequestKind, request_id: &str, refusal: &Refusal) -> OutgoingBytes {
    // SDKs retry after an `ErrorResponse`, and then replace the connection, which may hold
    // instances. So a request that would fail again gets its usual type of response. The Java SDK
    // also takes a 403 as a cue to log in only in a response of the usual type.
    let usual = |error_code| (response_of(kind).0, 500, error_code);
    let (name, result_code, error_code) = match refusal {
        Refusal::NoSetup => ("ErrorResponse", 500, 301),
        Refusal::UnknownType(_) => ("ErrorResponse", 500, 302),
        Refusal::Malformed(_) => ("ErrorResponse", 500, 502),
        Refusal::Failed(Error::Rejected(Rejection::TooMany { .. })) => {
            usual(if kind == RequestKind::FuzzyWatch { 50310 } else { 400 })
        }
        Refusal::UnknownAction { .. } | Refusal::Failed(Error::Rejected(_)) => {
            ("ErrorResponse", 400, 400)
        }
        Refusal::Failed(Error::Unavailable(cause)) if cause.is_durable_only() => usual(500),
        Refusal::Failed(Error::Unavailable(_)) => ("ErrorResponse", 503, 503),
        Refusal::Invalid(_) => usual(400),
        Refusal::Denied(_) => usual(403),
        Refusal::Config => usual(501),
    };
    let message = refusal.to_string();
    let failure = Failure {
        success: false,
        request_id,
        result_code,
        error_code,
        message: &message[..message.floor_char_boundary(REFUSAL_BYTES_MAX)],
        payload: EmptyPayload::of(name),
    };
    serialize(name, &failure)
}

pub(super) fn push(push: &NextPush) -> OutgoingBytes {
    match push {
        NextPush::List(shared_push) => list_push(shared_push),
        NextPush::Fuzzy(push) => fuzzy_push(push),
    }
}

/// Encodes news for a fuzzy watch. No acknowledgement is awaited: a stream loses no message, and a
/// client whose stream breaks renews its watch on the next one.
fn fuzzy_push(push: &FuzzyPush) -> OutgoingBytes {
    const SYNC: &str = "NamingFuzzyWatchSyncRequest";
    let change = |service: &ServiceKey, is_populated| {
        json!({
            "serviceKey": format!("{}@@{}", service.namespace(), service.grouped_name()),
            "changedType": if is_populated { "ADD_SERVICE" } else { "DELETE_SERVICE" },
        })
    };
    let (name, sync_type, mut json) = match push {
        FuzzyPush::Found { pattern, is_initial, number, total, services } => {
            let contexts = Vec::from_iter(services.iter().map(|service| change(service, true)));
            let json = json!({
                "groupKeyPattern": pattern.as_str(),
                "contexts": contexts,
                "totalBatch": total,
                "currentBatch": number,
            });
            let sync_type = if *is_initial {
                "FUZZY_WATCH_INIT_NOTIFY"
            } else {
                "FUZZY_WATCH_DIFF_SYNC_NOTIFY"
            };
            (SYNC, sync_type, json)
        }
        FuzzyPush::Complete(pattern) => {
            (SYNC, "FINISH_FUZZY_WATCH_INIT_NOTIFY", json!({ "groupKeyPattern": pattern.as_str() }))
        }
        FuzzyPush::Changed { service, is_populated } => (
            "NamingFuzzyWatchChangeNotifyRequest",
            "FUZZY_WATCH_RESOURCE_CHANGED",
            change(service, *is_populated),
        ),
    };
    json["headers"] = json!({});
    json["module"] = "naming".into();
    json["requestId"] = "0".into();
    json["syncType"] = sync_type.into();
    serialize(name, &json)
}

fn list_push(shared_push: &SharedPush) -> OutgoingBytes {
    struct GrpcHead;
    let head = shared_push.encoded::<GrpcHead>(|| {
        let json =
            start(r#"{"headers":{},"module":"naming""#, itoa::Buffer::new().format(shared_push.id));
        list_head("NotifySubscriberRequest", json, &shared_push.list)
    });
    with_list(head, &shared_push.list)
}

/// Answers a client's setup with what the server can do.
pub(super) fn setup_ack() -> OutgoingBytes {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct SetupAck {
        ability_table: Abilities,
    }

    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Abilities {
        support_persistent_instance_by_grpc: bool,
        fuzzy_watch: bool,
        lock: bool,
        mcp: bool,
    }

    let ability_table = Abilities {
        support_persistent_instance_by_grpc: true,
        fuzzy_watch: true,
        lock: false,
        mcp: false,
    };
    internal_request("SetupAckRequest", SetupAck { ability_table })
}

/// Pings the client.
pub(super) fn detection() -> OutgoingBytes {
    internal_request("ClientDetectionRequest", Map::new())
}

/// Asks the client to reconnect. The Go SDK moves only if it is given somewhere to go.
pub(super) fn reset(to: Option<&(String, u16)>) -> OutgoingBytes {
    #[derive(Default, Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Target<'a> {
        server_ip: &'a str,
        server_port: String,
    }

    let target = to.map(|(host, port)| Target { server_ip: host, server_port: port.to_string() });
    internal_request("ConnectResetRequest", target.unwrap_or_default())
}

/// No push has the id 0, so the client's answer cannot be taken for an acknowledgement of one.
fn internal_request(name: &str, fields: impl Serialize) -> OutgoingBytes {
    let request =
        InternalRequest { headers: Map::new(), module: "internal", request_id: "0", fields };
    serialize(name, &request)
}

/// Encodes `message` as a gRPC message of the type `name`.
fn serialize(name: &str, message: &impl Serialize) -> OutgoingBytes {
    let mut json = Writer::with_capacity(HEAD_BYTES_TYPICAL);
    unshared(encode(name, json.value(message).as_bytes()))
}

/// The response's type, and the fields that it always has.
fn response_of(kind: RequestKind) -> (&'static str, &'static str) {
    match kind {
        RequestKind::ServerCheck => ("ServerCheckResponse", r#","supportAbilityNegotiation":true"#),
        RequestKind::HealthCheck => ("HealthCheckResponse", ""),
        RequestKind::Register | RequestKind::RegisterPersistent => {
            ("InstanceResponse", r#","type":"registerInstance""#)
        }
        RequestKind::Deregister | RequestKind::DeregisterPersistent => {
            ("InstanceResponse", r#","type":"deregisterInstance""#)
        }
        RequestKind::Batch => ("BatchInstanceResponse", r#","type":"batchRegisterInstance""#),
        RequestKind::Subscribe => ("SubscribeServiceResponse", ""),
        RequestKind::Query => ("QueryServiceResponse", ""),
        RequestKind::ListServices => ("ServiceListResponse", ""),
        RequestKind::FuzzyWatch => ("NamingFuzzyWatchResponse", ""),
        RequestKind::Config(name) => (name, ""),
        RequestKind::Unknown => ("ErrorResponse", ""),
    }
}

fn start(opening: &str, request_id: &str) -> Writer {
    let mut json = Writer::with_capacity(HEAD_BYTES_TYPICAL);
    json.raw(opening);
    if !request_id.is_empty() {
        json.raw(r#","requestId":"#).value(request_id);
    }
    json
}

fn list_head(name: &str, mut json: Writer, list: &StampedList) -> Bytes {
    write_list_head(json.raw(r#","serviceInfo":"#), list, Naming::Bare);
    encode_head(name, json.as_bytes(), list.content.encoded().len() + LIST_TAIL.len())
}

fn with_list(head: Bytes, list: &StampedList) -> OutgoingBytes {
    head.chain(list.content.encoded().clone()).chain(LIST_TAIL)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::Denied;

    #[track_caller]
    fn assert_message(mut message: OutgoingBytes, name: &str, json: &str) {
        assert_eq!(message.copy_to_bytes(message.remaining()), encode(name, json.as_bytes()));
    }

    #[test]
    fn a_failure_has_the_empty_payload_of_its_type() {
        let list = concat!(
            r#","serviceInfo":{"name":"","groupName":"","clusters":"","cacheMillis":10000,"#,
            r#""lastRefTime":0,"checksum":"","allIPs":false,"reachProtectionThreshold":false,"#,
            r#""valid":true,"hosts":[]}"#
        );
        let head = concat!(
            r#"{"success":false,"requestId":"7","resultCode":500,"errorCode":403,"#,
            r#""message":"token expired!""#
        );
        for (kind, payload) in [
            (RequestKind::Register, ""),
            (RequestKind::Query, list),
            (RequestKind::ListServices, r#","count":0,"serviceNames":[]"#),
            (RequestKind::Config("ConfigChangeBatchListenResponse"), r#","changedConfigs":[]"#),
        ] {
            let message = failure(kind, "7", &Denied::ExpiredToken.into());
            assert_message(message, response_of(kind).0, &[head, payload, "}"].concat());
        }
    }

    #[test]
    fn the_servers_own_requests_have_no_null_field() {
        let head = r#"{"headers":{},"module":"internal","requestId":"0""#;
        let abilities = concat!(
            r#","abilityTable":{"supportPersistentInstanceByGrpc":true,"fuzzyWatch":true,"#,
            r#""lock":false,"mcp":false}"#
        );
        for (message, name, fields) in [
            (detection(), "ClientDetectionRequest", ""),
            (reset(None), "ConnectResetRequest", r#","serverIp":"","serverPort":"""#),
            (setup_ack(), "SetupAckRequest", abilities),
        ] {
            assert_message(message, name, &[head, fields, "}"].concat());
        }
    }
}
