//! What the threads that serve clients have in common.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rollcall_core::Unavailable;
use rollcall_core::runtime::Relocation;
use rollcall_wire::ContextPath;
use tokio::sync::watch;
use tracing::Level;

use crate::NodeState;
use crate::auth::Authenticator;
use crate::directory::Directory;
use crate::front::Acceptor;
use crate::host::Host;
use crate::http::PushCounts;
use crate::office::AdminQueue;
use crate::samples::Samples;
use crate::udp::Polls;

/// How many of operators' orders to move clients may wait for the node.
const RELOCATIONS_MAX: usize = 256;

#[derive(Debug)]
pub struct NodeContext {
    pub state: Arc<NodeState>,
    pub acceptor: Acceptor,
    pub authenticator: Authenticator,
    /// What an operator has last asked for.
    pub log_level: watch::Sender<Option<Level>>,
    /// Operators' orders to move clients, which the node passes on to its front threads.
    pub relocations: flume::Receiver<Relocation>,
    relocation_sender: flume::Sender<Relocation>,
    pub(crate) context_path: ContextPath,
    /// Those that DNS answers for. `None` is all.
    pub(crate) dns_namespaces: Option<Vec<String>>,
    /// The switches without an effect that have been set, so that each is logged only once.
    pub(crate) inert_switches_set: Mutex<BTreeSet<&'static str>>,
    /// The counts of pushes when an operator last reset them.
    pub(crate) pushes_at_reset: Mutex<PushCounts>,
    pub(crate) host: Host,
    pub(crate) samples: Samples,
    pub(crate) directory: Directory,
    pub(crate) office: AdminQueue,
    pub(crate) polls: Polls,
}

impl NodeContext {
    pub fn new(
        state: Arc<NodeState>,
        acceptor: Acceptor,
        authenticator: Authenticator,
        context_path: ContextPath,
        dns_namespaces: Option<Vec<String>>,
    ) -> Self {
        let (relocation_sender, relocations) = flume::bounded(RELOCATIONS_MAX);
        Self {
            state,
            acceptor,
            authenticator,
            log_level: watch::Sender::default(),
            relocations,
            relocation_sender,
            context_path,
            dns_namespaces,
            inert_switches_set: Mutex::default(),
            pushes_at_reset: Mutex::default(),
            host: Host::new(),
            samples: Samples::default(),
            directory: Directory::default(),
            office: AdminQueue::new(),
            polls: Polls::new(),
        }
    }

    pub(crate) fn order_relocation(&self, order: Relocation) -> Result<(), Unavailable> {
        self.relocation_sender.try_send(order).map_err(|_| Unavailable::Overloaded)
    }
}
