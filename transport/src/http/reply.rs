//! Responses in each version's shape.

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use http::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode};
use http_body_util::Full;
use rollcall_core::Unavailable;
use rollcall_core::model::Invalid;
use rollcall_core::shard::StampedList;
use serde::Serialize;
use serde_json::json;

use super::{BODY_BYTES_MAX, PARAMS_MAX, routes};
use crate::json::{Naming, Writer, write_list_head};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const TEXT: HeaderValue = HeaderValue::from_static("text/plain;charset=UTF-8");
const ENVELOPE: &str = r#"{"code":0,"message":"success","data":"#;

/// A head of its own, then bytes that it may share, then a fixed tail.
type Body = Chain<Chain<Bytes, Bytes>, &'static [u8]>;
pub(super) type Response = http::Response<Full<Body>>;
pub(super) type Outcome = Result<Response, Refusal>;

/// Why a request is answered with an error. It has changed nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    #[error("Param 'ephemeral' is illegal, this server keeps ephemeral instances only.")]
    Persistent,
    #[error("the request has more than {BODY_BYTES_MAX} bytes or {PARAMS_MAX} parameters")]
    TooLarge,
    #[error("the request body did not arrive whole")]
    Truncated,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// A version of the API. v1 answers bare, and v2 wraps the same in `{code, message, data}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    V1,
    V2,
}

impl Dialect {
    pub(super) fn pick<T>(self, v1: T, v2: T) -> T {
        match self {
            Self::V1 => v1,
            Self::V2 => v2,
        }
    }

    pub(super) fn ok(self) -> Response {
        match self {
            Self::V1 => text("ok"),
            Self::V2 => whole(JSON, r#"{"code":0,"message":"success","data":"ok"}"#.into()),
        }
    }

    pub(super) fn data(self, data: &impl Serialize) -> Response {
        let mut out = Writer::default();
        whole(JSON, out.raw(self.pick("", ENVELOPE)).value(data).raw(self.pick("", "}")).finish())
    }

    pub(super) fn list(self, list: &StampedList) -> Response {
        let mut head = Writer::with_capacity(320);
        write_list_head(head.raw(self.pick("", ENVELOPE)), list, Naming::Grouped);
        let tail = self.pick("}", "}}").as_bytes();
        respond(JSON, head.finish().chain(list.listing.encoded().clone()).chain(tail))
    }

    pub(super) fn refuse(self, refusal: &Refusal) -> Response {
        let (status, code) = classify(refusal);
        let mut response = match code.filter(|_| self == Self::V2) {
            Some((code, message)) => Self::V1
                .data(&json!({ "code": code, "message": message, "data": refusal.to_string() })),
            None => text(refusal.to_string()),
        };
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        with_status(response, status)
    }
}

/// The status, and the code and message for the envelope. Nacos checks names before a request
/// reaches any version's code, so those refusals have no envelope.
fn classify(refusal: &Refusal) -> (StatusCode, Option<(u32, &'static str)>) {
    const INVALID: Option<(u32, &str)> = Some((20002, "parameter validate error"));
    match refusal {
        Refusal::Invalid(invalid) => {
            let code = match invalid {
                Invalid::TooLong { .. } | Invalid::Characters(_) => None,
                _ if *invalid == Invalid::PORT => None,
                Invalid::Missing(_) => Some((10000, "parameter missing")),
                Invalid::Value { .. } => INVALID,
                Invalid::Weight => Some((21001, "weight error")),
                Invalid::InstanceCluster(_) | Invalid::BeatTiming => {
                    Some((21004, "instance error"))
                }
            };
            (StatusCode::BAD_REQUEST, code)
        }
        Refusal::Persistent | Refusal::Truncated => (StatusCode::BAD_REQUEST, INVALID),
        Refusal::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, INVALID),
        Refusal::NotFound(_) => (StatusCode::NOT_FOUND, Some((20004, "resource not found"))),
        Refusal::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, Some((30000, "server error"))),
    }
}

/// Nacos answers 501 under `/v1/ns`, and SDKs rely on 404 or 501 to fall back to older routes.
pub(super) fn no_such_route(method: &Method, path: &str, now_ms: u64) -> Response {
    let status = match routes::segments(path)[..] {
        ["nacos", "v1", "ns", ..] => StatusCode::NOT_IMPLEMENTED,
        _ => StatusCode::NOT_FOUND,
    };
    let response = Dialect::V1.data(&json!({
        "timestamp": now_ms,
        "status": status.as_u16(),
        "error": status.canonical_reason(),
        "message": format!("no such api:{method}:{path}"),
        "path": path,
    }));
    with_status(response, status)
}

pub(super) fn with_status(mut response: Response, status: StatusCode) -> Response {
    *response.status_mut() = status;
    response
}

pub(super) fn text(text: impl Into<Bytes>) -> Response {
    whole(TEXT, text.into())
}

fn whole(content_type: HeaderValue, body: Bytes) -> Response {
    respond(content_type, body.chain(Bytes::new()).chain(&[][..]))
}

fn respond(content_type: HeaderValue, body: Body) -> Response {
    let mut response = Response::new(Full::new(body));
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
