//! Who is behind each of this node's sessions.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rollcall_model::SessionId;
use serde::{Deserialize, Serialize};

/// What a client says of itself is cut to this many characters.
const LABEL_CHARS_MAX: usize = 128;

/// A gRPC connection, or a subscriber that is pushed to over UDP.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientInfo {
    /// As Nacos makes it.
    pub id: String,
    pub address: SocketAddr,
    pub is_grpc: bool,
    pub app: Box<str>,
    pub agent: Box<str>,
    pub since_ms: u64,
}

/// What to keep of a name that a client gives itself.
pub fn label(text: &str) -> Box<str> {
    if text.is_empty() { "unknown".into() } else { text.chars().take(LABEL_CHARS_MAX).collect() }
}

/// It is written when a client comes or goes, and never on the way of a request.
#[derive(Clone, Debug, Default)]
pub struct Directory(Arc<Mutex<BTreeMap<SessionId, Arc<ClientInfo>>>>);

/// Keeps a client in the directory until it is dropped.
#[derive(Debug)]
pub struct Entry(Directory, SessionId);

impl Directory {
    pub fn enter(&self, session: SessionId, client: ClientInfo) -> Entry {
        self.0.lock().insert(session, client.into());
        Entry(self.clone(), session)
    }

    pub fn get(&self, session: SessionId) -> Option<Arc<ClientInfo>> {
        self.0.lock().get(&session).cloned()
    }

    pub fn all(&self) -> Vec<(SessionId, Arc<ClientInfo>)> {
        self.0.lock().iter().map(|(session, client)| (*session, client.clone())).collect()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
