//! Encodes responses and the server's own requests.
//!
//! No field is ever `null`, and every response has `resultCode`, `errorCode` and `success`: each
//! is something that at least one SDK cannot do without.

use bytes::{Buf, Bytes};
use rollcall_core::Error;
use rollcall_core::durable::Rejection;
use rollcall_core::push::{FuzzyPush, SharedPush, StampedList};
use rollcall_core::runtime::NextPush;
use rollcall_core::store::ServicePage;
use rollcall_model::{Group, ServiceKey};
use rollcall_wire::grpc::{encode, encode_head};
use rollcall_wire::json::Writer;
use serde_json::json;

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
    /// With the group, page number and page size that were asked for.
    Services(ServicePage, Box<(Group, usize, usize)>),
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
    // SDKs retry an `ErrorResponse`, and then doubt a connection that may hold instances. So what
    // would fail again gets the usual type. Only there does Java take a 403 as a cue to log in.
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
    let mut json = start(r#"{"success":false"#, request_id);
    json.raw(r#","resultCode":"#).value(&result_code).raw(r#","errorCode":"#).value(&error_code);
    let message = refusal.to_string();
    json.raw(r#","message":"#).value(&&message[..message.floor_char_boundary(REFUSAL_BYTES_MAX)]);
    // The Rust and Python SDKs parse these fields before they look at the code.
    json.raw(match name {
        "SubscribeServiceResponse" | "QueryServiceResponse" => concat!(
            r#","serviceInfo":{"name":"","groupName":"","clusters":"","cacheMillis":10000,"#,
            r#""lastRefTime":0,"checksum":"","allIPs":false,"reachProtectionThreshold":false,"#,
            r#""valid":true,"hosts":[]}"#
        ),
        "ConfigChangeBatchListenResponse" => r#","changedConfigs":[]"#,
        "ServiceListResponse" => r#","count":0,"serviceNames":[]"#,
        _ => "",
    });
    unshared(encode(name, json.raw("}").as_bytes()))
}

pub(super) fn push(push: &NextPush) -> OutgoingBytes {
    match push {
        NextPush::List(shared_push) => list_push(shared_push),
        NextPush::Fuzzy(push) => fuzzy_push(push),
    }
}

/// It needs no acknowledgement: the stream loses nothing, and a client watches anew on the next.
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
            let json = json!({ "groupKeyPattern": pattern.as_str(), "contexts": contexts, "totalBatch": total, "currentBatch": number });
            (
                SYNC,
                if *is_initial {
                    "FUZZY_WATCH_INIT_NOTIFY"
                } else {
                    "FUZZY_WATCH_DIFF_SYNC_NOTIFY"
                },
                json,
            )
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
    (json["headers"], json["module"]) = (json!({}), "naming".into());
    (json["requestId"], json["syncType"]) = ("0".into(), sync_type.into());
    unshared(encode(name, json.to_string().as_bytes()))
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

pub(super) fn setup_ack() -> OutgoingBytes {
    let json = concat!(
        r#"{"headers":{},"module":"internal","requestId":"0","abilityTable":"#,
        r#"{"supportPersistentInstanceByGrpc":true,"fuzzyWatch":true,"lock":false,"mcp":false}}"#
    );
    unshared(encode("SetupAckRequest", json.as_bytes()))
}

/// Its id is that of no push.
pub(super) fn detection() -> OutgoingBytes {
    unshared(encode(
        "ClientDetectionRequest",
        br#"{"headers":{},"module":"internal","requestId":"0"}"#,
    ))
}

/// Asks the client to reconnect. The Go SDK moves only if it is given somewhere to go.
pub(super) fn reset(to: Option<&(String, u16)>) -> OutgoingBytes {
    let mut json = start(r#"{"headers":{},"module":"internal""#, "0");
    let (host, port) = to.map_or(("", String::new()), |(host, port)| (host, port.to_string()));
    json.raw(r#","serverIp":"#).value(host).raw(r#","serverPort":"#).value(&port);
    unshared(encode("ConnectResetRequest", json.raw("}").as_bytes()))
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
