//! Nacos's HTTP API. Each operation is written once; a [`Dialect`] spells it for a version.
//!
//! This module serves the connections, and has the operations on services, instances and
//! namespaces, which [`OPERATIONS`] lists. A node adds its own, such as logins and metrics, with
//! [`Router::add`]. A request passes its operation's [`Access`] check, and reaches the handler as a
//! [`Call`].

mod access;
mod admin_queue;
mod body;
mod browsers;
mod call;
mod catalog;
mod connection;
mod discovery;
mod health;
mod instances;
mod json_stream;
mod multipart;
mod namespaces;
mod operation;
mod overlays;
mod paging;
mod params;
mod refusal;
pub mod reply;
mod router;
mod secrets;
mod services;
mod table;
mod tracked_socket;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use access::{Access, Scope};
use admin_queue::AdminQueue;
pub use body::{Body, Output};
pub use call::Call;
use futures_util::future::LocalBoxFuture;
pub use http::Method;
pub use json_stream::JsonStream;
pub use operation::{Audience, Handler, Operation, Policy, Purpose, Route};
pub use paging::Paging;
pub use params::{Number, Params};
pub use refusal::{Code, Refusal};
pub use reply::{Dialect, Outcome, Response};
use rollcall_wire::ContextPath;
pub use router::Router;
pub use table::OPERATIONS;
pub(super) use tracked_socket::refuse_and_close;

use super::udp::Udp;
use crate::listener::{Front, Port, Protocol, Setup, SetupError, Socket, Transport, TurnedAway};

/// The largest request body: Nacos's limit for forms.
pub const BODY_BYTES_MAX: usize = 2 * 1024 * 1024;
/// Room for the longest URL and its headers.
const HEAD_BYTES_MAX: usize = 96 * 1024;
const PARAMS_MAX: usize = 256;

/// The HTTP transport.
#[derive(Debug)]
pub struct Http {
    port: u16,
    context_path: ContextPath,
    /// Pushes to the clients that name a UDP port when they list a service.
    udp: Arc<Udp>,
    /// The router is set after the other fields, because the port is bound before the node opens
    /// the data that some operations need.
    router: OnceLock<Router>,
    admin_queue: AdminQueue,
}

impl Http {
    /// Makes the transport for `port`, with all routes under `context_path`. It has no routes until
    /// [`route`](Self::route) is called. `udp` pushes to the clients that ask for that.
    pub fn new(port: u16, context_path: ContextPath, udp: Arc<Udp>) -> Self {
        Self { port, context_path, udp, router: OnceLock::new(), admin_queue: AdminQueue::new() }
    }

    /// Serves this module's [`OPERATIONS`] and those of `router`. Call it once, before the node's
    /// threads start.
    pub fn route(&self, mut router: Router) {
        router.add(OPERATIONS, &self.udp);
        self.router.get_or_init(|| router);
    }

    /// Runs operators' requests on the calling thread. The future never completes.
    pub async fn serve_operators(&self, front: &Front) {
        self.admin_queue.serve(front).await;
    }
}

impl Transport for Http {
    fn set_up(self: Arc<Self>, setup: &mut Setup) -> Result<(), SetupError> {
        setup.listen(Port { number: self.port, purpose: "HTTP", flag: "--port" }, self)
    }
}

impl Protocol for Http {
    fn serve(
        self: Arc<Self>,
        socket: Socket,
        peer: SocketAddr,
        front: Front,
    ) -> LocalBoxFuture<'static, ()> {
        Box::pin(connection::serve(self, socket, peer, front, None))
    }

    fn refuse(
        self: Arc<Self>,
        socket: Socket,
        peer: SocketAddr,
        front: Front,
        reason: TurnedAway,
    ) -> LocalBoxFuture<'static, ()> {
        Box::pin(connection::serve(self, socket, peer, front, Some(reason)))
    }

    fn alpn(&self) -> Option<&'static [u8]> {
        Some(b"http/1.1")
    }

    fn carries_beats(&self) -> bool {
        true
    }

    fn stall_timeout(&self) -> Option<Duration> {
        Some(connection::IDLE_TIMEOUT)
    }
}
