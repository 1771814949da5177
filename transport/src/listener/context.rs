//! What a transport has to work with while it serves.

use std::sync::Arc;

use rollcall_core::Registry;
use rollcall_wire::Endpoint;

use super::directory::Directory;
use super::{Acceptor, ServingState};
use crate::auth::Authenticator;

/// One thread's access to the node. It is cheap to clone, and stays on its thread.
#[derive(Clone, Debug)]
pub struct Front {
    /// This thread's handle to the shards and the durable data.
    pub registry: Registry,
    /// What this thread shares with all others.
    pub context: Arc<NodeContext>,
}

/// What all threads that serve clients share.
#[derive(Debug)]
pub struct NodeContext {
    /// Where clients and peers reach this node.
    pub address: Endpoint,
    /// Whether the node may serve clients now.
    pub serving: Arc<ServingState>,
    /// The limits, TLS settings and trusted proxies of all ports.
    pub acceptor: Acceptor,
    /// Verifies clients' tokens and passwords.
    pub authenticator: Arc<dyn Authenticator>,
    /// The clients that have a session on this node.
    pub directory: Directory,
}
