//! What every connection passes before its transport gets it: the limit on their number, and TLS.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use ipnet::IpNet;
use rollcall_wire::tls::Socket;
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::either::Either;

use super::admission::{Admission, ConnectionLimits, ConnectionPermit};
use super::{Front, Protocol, TurnedAway};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many TLS handshakes a thread signs before it polls its sockets again. When a fleet connects
/// at once, this keeps pushes and the clients that are already connected going.
pub(super) const HANDSHAKES_PER_TURN: usize = 16;
/// The first byte of every TLS handshake.
const TLS_HANDSHAKE_RECORD: u8 = 22;

/// The rules for new connections, which all ports share: the limits on their number, the TLS
/// settings, and which proxies are trusted.
#[derive(Debug)]
pub struct Acceptor {
    limits: ConnectionLimits,
    /// A permit for each further connection that the node may serve, on whichever port.
    connections: Arc<Semaphore>,
    proxies: Vec<IpNet>,
    tls: ArcSwapOption<ServerConfig>,
}

impl Acceptor {
    /// Makes an acceptor without TLS. `proxies` are trusted to say which client they speak for.
    pub fn new(limits: ConnectionLimits, proxies: Vec<IpNet>) -> Self {
        let connections = Semaphore::new(limits.total).into();
        Self { limits, connections, proxies, tls: ArcSwapOption::empty() }
    }

    /// Makes the limiter for one port. All ports share the node's total.
    pub(super) fn admission(&self) -> Admission {
        Admission::new(self.limits, self.connections.clone())
    }

    /// Turns TLS on, or replaces its settings. Connections that are already open are not affected.
    pub fn set_tls(&self, config: ServerConfig) {
        self.tls.store(Some(config.into()));
    }

    /// Whether TLS is on.
    pub fn has_tls(&self) -> bool {
        self.tls.load().is_some()
    }

    /// Whether `peer` is a proxy that may speak for its clients.
    pub(crate) fn trusts(&self, peer: IpAddr) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(&peer.to_canonical()))
    }

    /// Finds the client behind `peer`. `forwarded` are the addresses that proxies have added, in
    /// order. They are read from the last one back, for as long as each was added by a trusted
    /// proxy.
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

/// Serves a connection that is within the limits. One that is over them is told so, if it makes its
/// request before its short stay ends.
pub(super) async fn admit(
    socket: TcpStream,
    protocol: Arc<dyn Protocol>,
    mut permit: ConnectionPermit,
    handshakes: Rc<Semaphore>,
    front: Front,
) {
    let ConnectionPermit::Excess(excess) = &mut permit else {
        converse(socket, protocol, None, &handshakes, front).await;
        return;
    };
    if protocol.carries_beats() {
        front.context.serving.note_shedding();
    }
    let full = TurnedAway::Full(front.context.acceptor.limits);
    tokio::select! {
        biased;
        _ = Box::pin(converse(socket, protocol, Some(full), &handshakes, front)) => {}
        () = Box::pin(excess.expired()) => {}
    }
}

/// Sets up TLS if the port has it, and has the transport serve the client or turn it away.
async fn converse(
    socket: TcpStream,
    protocol: Arc<dyn Protocol>,
    mut turned_away: Option<TurnedAway>,
    handshakes: &Semaphore,
    front: Front,
) -> Option<()> {
    let peer = socket.peer_addr().ok()?;
    let socket = match (protocol.alpn(), front.context.acceptor.tls.load_full()) {
        (Some(alpn), Some(config)) => {
            let securing = secure(socket, alpn, &config, handshakes);
            let socket = Box::pin(timeout(HANDSHAKE_TIMEOUT, securing)).await.ok()??;
            if matches!(socket, Either::Left(_)) {
                turned_away = Some(TurnedAway::Unencrypted);
            }
            socket
        }
        _ => Either::Left(socket),
    };
    match turned_away {
        None => protocol.serve(socket, peer, front).await,
        Some(reason) => {
            let refusing = protocol.refuse(socket, peer, front, reason);
            Box::pin(timeout(HANDSHAKE_TIMEOUT, refusing)).await.ok()?;
        }
    }
    Some(())
}

/// Runs the TLS handshake. Returns the socket unchanged if the client does not speak TLS.
async fn secure(
    socket: TcpStream,
    alpn: &[u8],
    config: &ServerConfig,
    handshakes: &Semaphore,
) -> Option<Socket> {
    let mut first_byte = [0];
    socket.peek(&mut first_byte).await.ok()?;
    if first_byte != [TLS_HANDSHAKE_RECORD] {
        return Some(Either::Left(socket));
    }
    let handshake = async {
        let hello = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), socket).await?;
        // The permit is held only until the thread has polled its sockets. It is not held while
        // waiting for the client, so a slow client delays no other.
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
        let limits = ConnectionLimits { per_port: 1, total: 1, excess_per_port: 1 };
        let acceptor = Acceptor::new(limits, vec!["127.1.0.0/16".parse().unwrap()]);
        for (peer, forwarded, client) in [
            ("127.0.0.5", "127.0.0.9", "127.0.0.5"),
            ("::ffff:127.1.0.1", "127.0.0.9", "127.0.0.9"),
            ("127.1.0.1", "127.0.0.8, 127.0.0.9:80 ,127.1.0.2", "127.0.0.9"),
            ("127.1.0.1", "127.0.0.8, unknown", "127.1.0.1"),
        ] {
            assert_eq!(
                acceptor.client_of(peer.parse().unwrap(), forwarded.split(',')).to_string(),
                client
            );
        }
    }
}
