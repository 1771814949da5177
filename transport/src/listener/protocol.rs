//! What a transport does with the connections to one of its TCP ports.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{ConnectionLimits, Front, Socket};

/// A protocol on a TCP port. Only [`serve`](Self::serve) has no default.
pub trait Protocol: Debug + Send + Sync + 'static {
    /// Serves one connection, which comes from `peer`, until it ends.
    fn serve(
        self: Arc<Self>,
        socket: Socket,
        peer: SocketAddr,
        front: Front,
    ) -> LocalBoxFuture<'static, ()>;

    /// Tells a client why it is not served. By default the connection is only closed.
    fn refuse(
        self: Arc<Self>,
        _socket: Socket,
        _peer: SocketAddr,
        _front: Front,
        _reason: TurnedAway,
    ) -> LocalBoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// The protocol's name in a TLS handshake. With `None`, the port never has TLS.
    fn alpn(&self) -> Option<&'static [u8]> {
        None
    }

    /// Whether a client that is turned away may have come to keep an instance alive. If so, the
    /// cluster lets no instance expire for missed beats while this port is full.
    fn carries_beats(&self) -> bool {
        false
    }

    /// How long a client may leave what it is sent unread before the kernel drops its connection.
    /// `None` is for a protocol that detects stalled clients itself.
    fn stall_timeout(&self) -> Option<Duration> {
        None
    }
}

/// Why a connection is not served.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum TurnedAway {
    /// The port or the node has as many connections as these limits allow.
    #[error(
        "the server is overloaded: it takes {} connections on a port and {} on all; try again", .0.per_port, .0.total
    )]
    Full(ConnectionLimits),
    /// The port has TLS, and the client did not start a handshake.
    #[error("this port takes only TLS")]
    Unencrypted,
}
