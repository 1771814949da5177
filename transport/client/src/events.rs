//! Reads server-sent events, as Rollcall writes them.

use std::time::Duration;

use bytes::BytesMut;
use http_body_util::BodyExt;
use hyper::body::Incoming;

/// The server writes to a quiet stream several times as often.
const SILENCE_MAX: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct SentEvent {
    pub kind: String,
    pub data: String,
    /// Where to resume.
    pub id: Option<String>,
}

#[derive(Debug)]
pub struct SentEvents {
    body: Incoming,
    unread: BytesMut,
}

impl SentEvents {
    pub(super) fn new(body: Incoming) -> Self {
        Self { body, unread: BytesMut::new() }
    }
    /// `None` once the stream has ended, broken or fallen silent.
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
    let [kind, data] = ["event: ", "data: "].map(|name| field(name).unwrap_or_default());
    SentEvent { kind, data, id: field("id: ") }
}
