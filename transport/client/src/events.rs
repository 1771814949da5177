//! Reads server-sent events, as Rollcall writes them.

use std::time::Duration;

use bytes::BytesMut;
use http_body_util::BodyExt;
use hyper::body::Incoming;

/// How long a stream may be silent before it counts as broken. The server writes to a quiet stream
/// several times within this time.
const SILENCE_MAX: Duration = Duration::from_secs(20);

/// One server-sent event. A keep-alive is an event with no data.
#[derive(Debug, Default)]
pub struct SentEvent {
    /// The event's type, from its `event` field.
    pub kind: String,
    /// The event's `data` field.
    pub data: String,
    /// The event's `id` field, from which a broken stream can be resumed.
    pub id: Option<String>,
}

/// A stream of server-sent events, from [`HttpClient::events`](crate::HttpClient::events).
#[derive(Debug)]
pub struct SentEvents {
    body: Incoming,
    unread: BytesMut,
}

impl SentEvents {
    pub(super) fn new(body: Incoming) -> Self {
        Self { body, unread: BytesMut::new() }
    }
    /// Waits for the next event. Returns `None` once the stream has ended, broken or fallen silent.
    pub async fn next(&mut self) -> Option<SentEvent> {
        loop {
            if let Some(end) = memchr::memmem::find(&self.unread, b"\n\n") {
                return Some(read(&String::from_utf8_lossy(&self.unread.split_to(end + 2))));
            }
            let frame = tokio::time::timeout(SILENCE_MAX, self.body.frame()).await.ok()??.ok()?;
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}

fn read(lines: &str) -> SentEvent {
    let field = |name| lines.lines().find_map(|line| line.strip_prefix(name)).map(String::from);
    SentEvent {
        kind: field("event: ").unwrap_or_default(),
        data: field("data: ").unwrap_or_default(),
        id: field("id: "),
    }
}
