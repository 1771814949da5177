//! DNS, over UDP and TCP. It answers for the zone `rollcall`, and never recurses.

mod answer;
mod name;
mod settings;

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use answer::{Carrier, answer};
use futures_util::future::LocalBoxFuture;
use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use rollcall_wire::tls::Socket;
pub use settings::Dns;
use settings::Zone;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::listener::{Front, Port, Protocol, Setup, SetupError, Transport};

/// How long a connection may take over its next query, and over reading the answer.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_BYTES_MAX: usize = 4096;
/// Queries over UDP that are being answered. Further ones wait in the socket.
const QUERIES_MAX: usize = 1024;
const SOCKET_BUFFER_BYTES: usize = 4 * 1024 * 1024;

impl Transport for Dns {
    /// DNS answers from a thread of its own, so that no push waits for a long answer.
    fn set_up(self: Arc<Self>, setup: &mut Setup) -> Result<(), SetupError> {
        let Some(number) = self.dns_port else { return Ok(()) };
        let zone = self.zone(setup.is_auth_on());
        let zone = Arc::new(zone.map_err(|error| SetupError::Settings(error.into()))?);
        let port = Port { number: number.get(), purpose: "DNS", flag: "--dns-port" };
        let socket = setup.bind(port, std::net::UdpSocket::bind)?;
        let listener = setup.bind_tcp(port, zone.clone())?;
        let state = UdpSocketState::new((&socket).into())?;
        state.set_recv_buffer_size((&socket).into(), SOCKET_BUFFER_BYTES)?;
        setup.spawn("dns", async move |front| {
            spawn_local(listener.serve_here(&front)?);
            let socket = UdpSocket::from_std(socket)?;
            Rc::new(UdpServer { socket, state, zone, front }).serve().await
        });
        Ok(())
    }
}

/// DNS over TCP, where each message follows its length.
impl Protocol for Zone {
    fn serve(
        self: Arc<Self>,
        mut socket: Socket,
        _: SocketAddr,
        front: Front,
    ) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move {
            while let Ok(Some(())) =
                timeout(IDLE_TIMEOUT, exchange(&mut socket, &front, &self)).await
            {}
        })
    }
}

/// Reads one query and answers it. Gives `None` if the connection is to end.
async fn exchange(socket: &mut Socket, front: &Front, zone: &Zone) -> Option<()> {
    let bytes = usize::from(socket.read_u16().await.ok()?);
    let mut query = (bytes <= QUERY_BYTES_MAX).then(|| vec![0; bytes])?;
    socket.read_exact(&mut query).await.ok()?;
    let response = answer(front, zone, &query, Carrier::Tcp).await?;
    let length = u16::try_from(response.len()).ok()?.to_be_bytes();
    socket.write_all(&[&length[..], &response].concat()).await.ok()
}

/// DNS over UDP.
struct UdpServer {
    socket: UdpSocket,
    /// Lets an answer leave from the address that the query was sent to. On a host with several
    /// addresses, a resolver would ignore an answer from any other.
    state: UdpSocketState,
    zone: Arc<Zone>,
    front: Front,
}

impl UdpServer {
    async fn serve(self: Rc<Self>) -> io::Result<()> {
        let mut buffer = vec![0; u16::MAX.into()];
        let room = Arc::new(Semaphore::new(QUERIES_MAX));
        loop {
            let mut meta = [RecvMeta::default()];
            let receive = || {
                self.state.recv(
                    (&self.socket).into(),
                    &mut [IoSliceMut::new(&mut buffer)],
                    &mut meta,
                )
            };
            if self.socket.async_io(Interest::READABLE, receive).await.is_err() {
                continue;
            }
            // The kernel may have joined several datagrams, each of `stride` bytes.
            let [meta] = meta;
            let queries = buffer[..meta.len].chunks(meta.stride.max(1));
            for query in queries.filter(|query| query.len() <= QUERY_BYTES_MAX) {
                let permit = room.clone().acquire_owned().await;
                let query = query.to_vec();
                let server = self.clone();
                spawn_local(async move {
                    server.respond(&query, meta).await;
                    drop(permit);
                });
            }
        }
    }

    async fn respond(&self, query: &[u8], received: RecvMeta) {
        let Some(response) = answer(&self.front, &self.zone, query, Carrier::Udp).await else {
            return;
        };
        let datagram = Transmit {
            destination: received.addr,
            src_ip: received.dst_ip,
            contents: &response,
            ecn: None,
            segment_size: None,
        };
        // An answer that finds the socket full is lost, as any datagram may be.
        let _ = self.state.try_send((&self.socket).into(), &datagram);
    }
}
