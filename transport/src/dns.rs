//! DNS, over UDP and TCP. It answers for the zone `rollcall`, and never recurses.

mod answer;
mod name;

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use answer::{Carrier, answer};
use futures_util::future::LocalBoxFuture;
use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use rollcall_core::runtime::Connector;
use rollcall_wire::tls::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::front::{self, Front, Listener, Transport};
use crate::{NodeContext, Worker};

/// How long a connection may take over its next query, and over reading the answer.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_BYTES_MAX: usize = 4096;
/// Queries over UDP that are being answered. Further ones wait in the socket.
const QUERIES_MAX: usize = 1024;
const SOCKET_BUFFER_BYTES: usize = 4 * 1024 * 1024;

/// DNS over TCP.
pub static TRANSPORT: Transport = Transport {
    serve,
    refuse: |_, _, _, _| Box::pin(async {}),
    alpn: None,
    carries_beats: false,
    stall_timeout: None,
};

fn serve(mut socket: Socket, _: SocketAddr, front: Front) -> LocalBoxFuture<'static, ()> {
    Box::pin(async move {
        while let Ok(Some(())) = timeout(IDLE_TIMEOUT, exchange(&mut socket, &front)).await {}
    })
}

async fn exchange(socket: &mut Socket, front: &Front) -> Option<()> {
    let bytes = usize::from(socket.read_u16().await.ok()?);
    let mut query = (bytes <= QUERY_BYTES_MAX).then(|| vec![0; bytes])?;
    socket.read_exact(&mut query).await.ok()?;
    let response = answer(front, &query, Carrier::Tcp).await?;
    let length = u16::try_from(response.len()).ok()?.to_be_bytes();
    socket.write_all(&[&length[..], &response].concat()).await.ok()
}

/// Answers from a thread of its own, so that no push waits for a long answer.
pub fn start(
    (socket, listener): (std::net::UdpSocket, Listener),
    connector: Connector,
    context: Arc<NodeContext>,
    on_death: impl FnOnce() + Send + 'static,
) -> io::Result<Worker> {
    // With this, an answer leaves from the address that was asked, of all that the host has.
    let state = UdpSocketState::new((&socket).into())?;
    state.set_recv_buffer_size((&socket).into(), SOCKET_BUFFER_BYTES)?;
    front::spawn("dns", connector, context, on_death, async move |front| {
        spawn_local(listener.serve_here(&front)?);
        let shared = Rc::new((UdpSocket::from_std(socket)?, state, front));
        let (mut buffer, room) = (vec![0; u16::MAX.into()], Arc::new(Semaphore::new(QUERIES_MAX)));
        loop {
            let ((socket, state, _), mut meta) = (&*shared, [RecvMeta::default()]);
            let receive =
                || state.recv(socket.into(), &mut [IoSliceMut::new(&mut buffer)], &mut meta);
            if socket.async_io(Interest::READABLE, receive).await.is_err() {
                continue;
            }
            // The kernel may have joined several datagrams.
            let [RecvMeta { addr, len, stride, dst_ip, .. }] = meta;
            for query in
                buffer[..len].chunks(stride.max(1)).filter(|it| it.len() <= QUERY_BYTES_MAX)
            {
                let (place, query) = (room.clone().acquire_owned().await, query.to_vec());
                let shared = shared.clone();
                spawn_local(async move {
                    let (_place, (socket, state, front)) = (place, &*shared);
                    let contents = &answer(front, &query, Carrier::Udp).await?;
                    let (destination, src_ip) = (addr, dst_ip);
                    let datagram =
                        Transmit { destination, ecn: None, contents, segment_size: None, src_ip };
                    // One that finds the socket full is lost, as any datagram may be.
                    state.try_send(socket.into(), &datagram).ok()
                });
            }
        }
    })
}
