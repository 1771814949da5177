//! Makes responses, in the shape that each version of the API gives them.

use bytes::{Buf, Bytes};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode};
use rollcall_core::push::StampedList;
use rollcall_model::Invalid;
use rollcall_wire::ContextPath;
use rollcall_wire::json::Writer;
use serde::Serialize;
use serde_json::json;

use super::body::{Body, Output};
use super::json_stream::JsonStream;
use super::refusal::{Code, Refusal};
use crate::budget::outgoing::{OutgoingBytes, unshared};
use crate::nacos::list_head::{Naming, write_list_head};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const TEXT: HeaderValue = HeaderValue::from_static("text/plain;charset=UTF-8");
/// The start of a successful [`Envelope`], for data that is streamed or already encoded.
const ENVELOPE_HEAD: &str = r#"{"code":0,"message":"success","data":"#;

/// An HTTP response, whose body is whole or streamed.
pub type Response = http::Response<Body>;
/// What a handler returns. The server spells a [`Refusal`] in the route's [`Dialect`].
pub type Outcome = Result<Response, Refusal>;

/// What v2 and v3 wrap their answers in.
#[derive(Serialize)]
struct Envelope<T> {
    code: u32,
    message: Option<&'static str>,
    data: T,
}

/// A version of the API. v1 sends its data bare, and later versions wrap the same data in the
/// envelope `{code, message, data}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The routes under `/v1`, and any other route whose answer has no envelope.
    V1,
    /// The routes under `/v2`.
    V2,
    /// The routes under `/v3`.
    V3,
}

impl Dialect {
    /// Returns `v1` for v1, and `later` for v2 and v3.
    pub fn pick<T>(self, v1: T, later: T) -> T {
        if self == Self::V1 { v1 } else { later }
    }

    /// The answer to a write that has succeeded: the text `ok`, in an envelope from v2 on.
    pub fn ok(self) -> Response {
        match self {
            Self::V1 => text("ok"),
            _ => whole(JSON, r#"{"code":0,"message":"success","data":"ok"}"#.into()),
        }
    }

    /// Answers with `data` as JSON, in an envelope from v2 on.
    pub fn data(self, data: &impl Serialize) -> Response {
        match self {
            Self::V1 => serialize(data),
            _ => serialize(&Envelope { code: 0, message: Some("success"), data }),
        }
    }

    /// As [`data`](Self::data), for data of any length. `write` need not close what it opens.
    pub async fn stream(
        self,
        write: impl AsyncFnOnce(&mut JsonStream) -> Result<(), Refusal> + 'static,
    ) -> Outcome {
        let body = Body::streamed(async move |output| {
            output.buffer.raw(self.pick("", ENVELOPE_HEAD));
            let mut json = JsonStream::new(output);
            write(&mut json).await?;
            json.finish();
            output.buffer.raw(self.pick("", "}"));
            Ok(())
        });
        Ok(with_body(JSON, body.await?))
    }

    /// As [`data`](Self::data), for the routes on which v1 has an envelope of its own.
    pub fn result(self, data: &impl Serialize) -> Response {
        match self {
            Self::V1 => serialize(&Envelope { code: 200, message: None, data }),
            _ => self.data(data),
        }
    }

    /// Answers with a service's list. The instances' JSON is shared with the shard, and not copied.
    pub fn list(self, list: &StampedList) -> Response {
        let mut head = Writer::with_capacity(320);
        head.raw(self.pick("", ENVELOPE_HEAD));
        // v3 has only the instances.
        if self != Self::V3 {
            write_list_head(&mut head, list, Naming::Grouped);
        }
        let tail = if self == Self::V2 { "}}" } else { "}" }.as_bytes();
        respond(JSON, head.finish().chain(list.content.encoded().clone()).chain(tail))
    }

    /// Answers with an error: plain text in v1, and usually an envelope from v2 on.
    pub fn refuse(self, refusal: &Refusal) -> Response {
        let Code(status, code, message) = refusal.code();
        let mut response = if self == Self::V1 || refusal.is_bare() {
            text(refusal.to_string())
        } else {
            let data = match refusal {
                Refusal::Invalid(Invalid::Missing(param)) => {
                    format!("Required parameter '{param}' type String is not present")
                }
                _ => refusal.to_string(),
            };
            serialize(&json!({ "code": code, "message": message, "data": data }))
        };
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        with_status(response, status)
    }
}

fn serialize(body: &impl Serialize) -> Response {
    whole(JSON, Writer::default().value(body).finish())
}

/// Answers a request that matches no route. The status is 501 under `/v1/ns`, as in Nacos. SDKs
/// rely on 404 or 501 to fall back to older routes.
pub(super) fn no_such_route(
    context: &ContextPath,
    method: &Method,
    path: &str,
    now_ms: u64,
) -> Response {
    let missing = || format!("no such api:{method}:{path}");
    let route = context.strip(path).map(|route| Vec::from_iter(route.split('/').skip(1).take(3)));
    let (status, message) = match route.as_deref() {
        None if path.is_empty() => return redirect(&format!("{context}/")),
        None => (StatusCode::NOT_FOUND, format!("{}; the context path is {context}", missing())),
        Some([_, "cs", ..] | ["v3", _, "cs"]) => {
            (StatusCode::NOT_IMPLEMENTED, crate::nacos::no_config::NO_CONFIG_CENTRE.into())
        }
        Some(["v1", "ns", ..]) => (StatusCode::NOT_IMPLEMENTED, missing()),
        Some(_) => (StatusCode::NOT_FOUND, missing()),
    };
    filtered(status, &message, path, now_ms)
}

/// Redirects to `location`, with status 302.
pub fn redirect(location: &str) -> Response {
    let mut response = with_status(text(""), StatusCode::FOUND);
    response.headers_mut().extend(location.try_into().ok().map(|location| (LOCATION, location)));
    response
}

/// An error in Spring's default shape. Nacos answers so when a filter refuses a request before it
/// reaches any version's code.
pub(super) fn filtered(status: StatusCode, message: &str, path: &str, now_ms: u64) -> Response {
    let response = serialize(&json!({
        "timestamp": now_ms,
        "status": status.as_u16(),
        "error": status.canonical_reason(),
        "message": message,
        "path": path,
    }));
    with_status(response, status)
}

/// Replaces the status of `response`.
pub fn with_status(mut response: Response, status: StatusCode) -> Response {
    *response.status_mut() = status;
    response
}

/// Answers with plain text.
pub fn text(text: impl Into<Bytes>) -> Response {
    whole(TEXT, text.into())
}

/// Answers with a body of the given `Content-Type`.
pub fn typed(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    whole(HeaderValue::from_static(content_type), body.into())
}

/// As [`text`], for text of any length.
pub async fn stream_text(
    write: impl AsyncFnOnce(&mut Output) -> Result<(), Refusal> + 'static,
) -> Outcome {
    Ok(with_body(TEXT, Body::streamed(write).await?))
}

/// Answers with server-sent events. `write` has to call [`Output::flush`] to send each of them.
pub async fn stream_events(write: impl AsyncFnOnce(&mut Output) + 'static) -> Outcome {
    let body = Body::streamed(async move |output| {
        // The head goes out at once, however long the first event takes.
        output.flush().await;
        write(output).await;
        Ok(())
    });
    let mut response = with_body(HeaderValue::from_static("text/event-stream"), body.await?);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // nginx would otherwise hold events back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}

fn whole(content_type: HeaderValue, body: Bytes) -> Response {
    respond(content_type, unshared(body))
}

fn respond(content_type: HeaderValue, body: OutgoingBytes) -> Response {
    with_body(content_type, Body::whole(body))
}

fn with_body(content_type: HeaderValue, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
