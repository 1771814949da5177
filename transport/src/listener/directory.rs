//! The clients behind this node's sessions, as operators see them listed.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rollcall_model::SessionId;
use serde::{Deserialize, Serialize};

/// The names that a client gives for its application and its SDK are cut to this many characters.
const LABEL_CHARS_MAX: usize = 128;

/// A gRPC connection, or a subscriber that is pushed to over UDP.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientInfo {
    /// The client's id in Nacos's form, such as `<time>_<ip>_<port>` for a gRPC connection.
    pub id: String,
    /// Where the connection comes from, or where datagrams are sent.
    pub address: SocketAddr,
    /// Whether the client is connected over gRPC.
    pub is_grpc: bool,
    /// The name of the client's application, after [`label`].
    pub app: Box<str>,
    /// The name and version of the client's SDK, after [`label`].
    pub agent: Box<str>,
    /// When the session began, in milliseconds since 1970.
    pub since_ms: u64,
}

/// Shortens a name that a client gives itself. An empty name becomes `unknown`.
pub fn label(text: &str) -> Box<str> {
    if text.is_empty() { "unknown".into() } else { text.chars().take(LABEL_CHARS_MAX).collect() }
}

/// The client of each session. Clones share one table. Its lock is taken when a client comes or
/// goes and when an operator asks, but never for a client's request.
#[derive(Clone, Debug, Default)]
pub struct Directory(Arc<Mutex<BTreeMap<SessionId, Arc<ClientInfo>>>>);

/// Keeps a client in the directory until it is dropped.
#[derive(Debug)]
pub struct Entry(Directory, SessionId);

impl Directory {
    /// Lists `client` under `session` until the result is dropped.
    pub fn enter(&self, session: SessionId, client: ClientInfo) -> Entry {
        self.0.lock().insert(session, client.into());
        Entry(self.clone(), session)
    }

    /// The client of `session`, if it is listed.
    pub fn get(&self, session: SessionId) -> Option<Arc<ClientInfo>> {
        self.0.lock().get(&session).cloned()
    }

    /// All listed clients, in the order of their sessions' ids.
    pub fn all(&self) -> Vec<(SessionId, Arc<ClientInfo>)> {
        self.0.lock().iter().map(|(session, client)| (*session, client.clone())).collect()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
