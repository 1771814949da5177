//! What operators see and do: the routes about the node and its cluster, and the console.
//!
//! `routes` lists the operations. Most run on the admin thread, so that a long listing delays no
//! push. Operations about the whole cluster ask every node through `scatter_gather`.

mod actuator;
mod backup;
mod clients;
mod cluster;
mod console;
mod history;
mod host;
mod internals;
mod loader;
mod metrics;
mod operator;
mod routes;
mod samples;
mod scatter_gather;
mod switches;
mod upkeep;
mod vitals;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use host::Host;
use operator::PushCounts;
use parking_lot::Mutex;
use rollcall_core::Unavailable;
use rollcall_core::runtime::{Connector, Leaving, Relocation};
use rollcall_model::SessionId;
use rollcall_transport::listener::{self, Front, NodeContext};
use rollcall_transport::nacos::http::Http;
use rollcall_transport::nacos::udp::Udp;
use rollcall_transport::worker::Worker;
pub(crate) use routes::OPERATIONS;
use samples::Samples;
use tokio::sync::watch;
use tracing::Level;

use crate::cluster::NodeState;

/// How many orders to move clients may be queued. Further orders are refused as an overload.
const RELOCATIONS_MAX: usize = 256;

/// The state that the admin operations share.
#[derive(Debug)]
pub(crate) struct Admin {
    /// The level of logging that an operator has last asked for.
    pub(crate) log_level: watch::Sender<Option<Level>>,
    /// Operators' orders to move clients, which the node passes on to its front threads.
    pub(crate) relocations: flume::Receiver<Relocation>,
    relocation_sender: flume::Sender<Relocation>,
    state: Arc<NodeState>,
    udp: Arc<Udp>,
    /// The switches without an effect that have been set, so that each is logged only once.
    inert_switches_set: Mutex<BTreeSet<&'static str>>,
    /// The counts of pushes when an operator last reset them.
    pushes_at_reset: Mutex<PushCounts>,
    host: Host,
    samples: Samples,
}

impl Admin {
    pub(crate) fn new(state: Arc<NodeState>, udp: Arc<Udp>) -> Self {
        let (relocation_sender, relocations) = flume::bounded(RELOCATIONS_MAX);
        Self {
            log_level: watch::Sender::default(),
            relocations,
            relocation_sender,
            state,
            udp,
            inert_switches_set: Mutex::default(),
            pushes_at_reset: Mutex::default(),
            host: Host::new(),
            samples: Samples::default(),
        }
    }

    /// Starts the admin thread.
    pub(crate) fn spawn(
        self: Arc<Self>,
        http: Arc<Http>,
        connector: Connector,
        context: Arc<NodeContext>,
        on_death: impl FnOnce() + Send + 'static,
    ) -> io::Result<Worker> {
        listener::spawn("admin", connector, context, on_death, async move |front| {
            tokio::join!(
                http.serve_operators(&front),
                scatter_gather::serve(&front, &self),
                samples::record(&front, &self),
                upkeep::excuse_shedding(&front, &self),
                upkeep::look_after_memory(&front)
            );
            Ok(())
        })
    }

    /// Asks `count` of the node's clients to reconnect to one of `targets`. If `session` is given,
    /// only that client is asked.
    fn ask_to_move(
        &self,
        front: &Front,
        count: usize,
        session: Option<SessionId>,
        targets: Vec<(String, u16)>,
    ) -> Result<(), Unavailable> {
        let opened_before = front.registry.clock().now().moment;
        let who = session.map_or(Leaving::Some { count, opened_before }, Leaving::One);
        let order = Relocation { who, targets };
        self.relocation_sender.try_send(order).map_err(|_| Unavailable::Overloaded)
    }
}
