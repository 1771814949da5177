//! What every connection passes before its transport gets it: the limit on their number, and TLS.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::future::LocalBoxFuture;
use ipnet::IpNet;
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::either::Either;

use super::Front;
use crate::tls::Socket;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The TLS handshakes that a thread signs between two looks at its sockets. When a fleet connects at
/// once, pushes and the clients that are already in go on meanwhile.
pub(super) const HANDSHAKES_PER_TURN: usize = 16;
/// Connections over the limit that are told so. Further ones are just closed.
const REFUSALS_MAX: usize = 256;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);

/// A protocol on a TCP port.
#[derive(Debug)]
pub struct Transport {
    /// Serves one connection, from the given address, until it ends.
    pub serve: fn(Socket, SocketAddr, Front) -> LocalBoxFuture<'static, ()>,
    /// Tells a client that the node is too busy for it.
    pub refuse: fn(Socket) -> LocalBoxFuture<'static, ()>,
    /// Its name in a TLS handshake. `None` is a protocol that never has TLS.
    pub alpn: Option<&'static [u8]>,
    /// Whether a client that is turned away may have come to keep an instance alive.
    pub carries_beats: bool,
    /// How long a client may leave what it is sent unread, if its transport does not see to that.
    pub stall_timeout: Option<Duration>,
}

#[derive(Debug)]
pub struct Door {
    /// On each port.
    connections_max: usize,
    proxies: Vec<IpNet>,
    tls: ArcSwapOption<ServerConfig>,
}

/// One open connection, counted until it is dropped.
pub(super) struct Ticket {
    open: Arc<AtomicUsize>,
    /// How many were open before it.
    number: usize,
}

impl Ticket {
    pub(super) fn new(open: &Arc<AtomicUsize>) -> Self {
        Self { number: open.fetch_add(1, Ordering::Relaxed), open: open.clone() }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.open.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Door {
    /// `proxies` are trusted to say which client they speak for.
    pub fn new(connections_max: usize, proxies: Vec<IpNet>) -> Self {
        Self { connections_max, proxies, tls: ArcSwapOption::empty() }
    }

    /// Applies to the connections that come from now on.
    pub fn set_tls(&self, config: ServerConfig) {
        self.tls.store(Some(config.into()));
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.load().is_some()
    }

    /// Whether `peer` is a proxy that may speak for its clients.
    pub(crate) fn trusts(&self, peer: IpAddr) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(&peer.to_canonical()))
    }

    /// The client behind `peer`. `forwarded` are the addresses that proxies have added, in order.
    pub(crate) fn client_of<'a>(
        &self,
        peer: IpAddr,
        forwarded: impl DoubleEndedIterator<Item = &'a str>,
    ) -> IpAddr {
        let mut client = peer.to_canonical();
        for hop in forwarded.rev().map(str::trim) {
            let claimed =
                hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()));
            match claimed {
                Ok(claimed) if self.trusts(client) => client = claimed.to_canonical(),
                _ => break,
            }
        }
        client
    }
}

pub(super) async fn admit(
    socket: TcpStream,
    transport: &Transport,
    ticket: Ticket,
    handshakes: Rc<Semaphore>,
    front: Front,
) -> Option<()> {
    let (door, peer) = (&front.site.door, socket.peer_addr().ok()?);
    let excess = ticket.number.checked_sub(door.connections_max);
    if excess.is_some() && transport.carries_beats {
        front.site.state.note_shedding();
    }
    let socket = match (transport.alpn, door.tls.load_full()) {
        _ if excess >= Some(REFUSALS_MAX) => return None,
        (Some(alpn), Some(config)) => {
            let securing = secure(socket, alpn, &config, &handshakes);
            Box::pin(timeout(HANDSHAKE_TIMEOUT, securing)).await.ok()??
        }
        _ => Either::Left(socket),
    };
    match excess {
        None => (transport.serve)(socket, peer, front).await,
        Some(_) => timeout(REFUSAL_TIMEOUT, (transport.refuse)(socket)).await.ok()?,
    }
    Some(())
}

async fn secure(
    socket: TcpStream,
    alpn: &[u8],
    config: &ServerConfig,
    handshakes: &Semaphore,
) -> Option<Socket> {
    let handshake = async {
        let hello = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), socket).await?;
        // The place is not held while the client is waited for, so a slow one holds nobody up.
        let place = handshakes.acquire().await;
        yield_now().await;
        drop(place);
        let mut config = config.clone();
        config.alpn_protocols = vec![alpn.into()];
        hello.into_stream(config.into()).await
    };
    let stream =
        handshake.await.inspect_err(|error| tracing::debug!(%error, "a TLS handshake has failed"));
    Some(Either::Right(Box::new(stream.ok()?.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_speaks_for_a_client() {
        let door = Door::new(1, vec!["127.1.0.0/16".parse().unwrap()]);
        for (peer, forwarded, client) in [
            ("127.0.0.5", "127.0.0.9", "127.0.0.5"),
            ("::ffff:127.1.0.1", "127.0.0.9", "127.0.0.9"),
            ("127.1.0.1", "127.0.0.8, 127.0.0.9:80 ,127.1.0.2", "127.0.0.9"),
            ("127.1.0.1", "127.0.0.8, unknown", "127.1.0.1"),
        ] {
            assert_eq!(
                door.client_of(peer.parse().unwrap(), forwarded.split(',')).to_string(),
                client
            );
        }
    }
}
