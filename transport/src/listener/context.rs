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
    pub registry: Registry,
    pub context: Arc<NodeContext>,
}

/// What all threads that serve clients share.
#[derive(Debug)]
pub struct NodeContext {
    /// Where clients and peers reach this node.
    pub address: Endpoint,
    pub serving: Arc<ServingState>,
    pub acceptor: Acceptor,
    pub authenticator: Arc<dyn Authenticator>,
    pub directory: Directory,
}
