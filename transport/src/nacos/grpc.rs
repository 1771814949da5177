//! Nacos's gRPC protocol: JSON messages in a protobuf envelope, over HTTP/2.
//!
//! A client makes unary calls, and opens one stream on which the server sends it requests. Only
//! the TCP connection ties the two together, so a connection is one task and one session.

mod call;
mod calls;
mod charged_reader;
mod connection;
mod cork;
mod grants;
mod pacing;
mod push_stream;
mod request;
mod response;
mod status;
mod wake_filter;

use std::net::SocketAddr;
use std::sync::Arc;

pub use cork::Corked;
use futures_util::future::LocalBoxFuture;

use crate::listener::{Front, Port, Protocol, Setup, SetupError, Socket, Transport, TurnedAway};

/// The largest message that the server reads, as in Nacos.
pub const MESSAGE_BYTES_MAX: usize = 10 * 1024 * 1024;

/// The gRPC transport.
#[derive(Debug)]
pub struct Grpc {
    /// The TCP port to listen on.
    pub port: u16,
}

impl Transport for Grpc {
    fn set_up(self: Arc<Self>, setup: &mut Setup) -> Result<(), SetupError> {
        setup.listen(Port { number: self.port, purpose: "gRPC", flag: "--port" }, self)
    }
}

impl Protocol for Grpc {
    fn serve(
        self: Arc<Self>,
        socket: Socket,
        peer: SocketAddr,
        front: Front,
    ) -> LocalBoxFuture<'static, ()> {
        connection::serve(socket, peer, front)
    }

    fn refuse(
        self: Arc<Self>,
        socket: Socket,
        _: SocketAddr,
        _: Front,
        reason: TurnedAway,
    ) -> LocalBoxFuture<'static, ()> {
        connection::refuse(socket, reason)
    }

    fn alpn(&self) -> Option<&'static [u8]> {
        Some(b"h2")
    }
}
