//! A gRPC proxy that can stop carrying bytes while both sockets stay open.

use std::net::{Ipv4Addr, SocketAddr};

use rollcall_wire::Endpoint;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;

use super::{PORT, endpoint, unused_ip};

const OWN_SDK: &[u8; 20] = b"Rollcall-Rust-Client";

pub(crate) struct Proxy {
    pub(crate) endpoint: Endpoint,
    pub(crate) to_server: watch::Sender<bool>,
    pub(crate) to_client: watch::Sender<bool>,
}

impl Proxy {
    pub(crate) async fn to(server: Ipv4Addr) -> Self {
        Self::start(server, OWN_SDK).await
    }

    /// Its clients introduce themselves to the server as the Python SDK does.
    pub(crate) async fn as_python_sdk(server: Ipv4Addr) -> Self {
        Self::start(server, b"Nacos-Python-Client:").await
    }

    async fn start(server: Ipv4Addr, sdk: &'static [u8; 20]) -> Self {
        let grpc = |ip: Ipv4Addr| SocketAddr::from((ip, PORT + Endpoint::GRPC_OFFSET));
        let ip = unused_ip();
        let listener = TcpListener::bind(grpc(ip)).await.unwrap();
        let (to_server, up) = watch::channel(true);
        let (to_client, down) = watch::channel(true);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let socket = TcpSocket::new_v4().unwrap();
                // Small, so that the server soon finds its socket full.
                socket.set_recv_buffer_size(64 * 1024).unwrap();
                socket.set_nodelay(true).unwrap();
                client.set_nodelay(true).unwrap();
                let (from_server, into_server) =
                    socket.connect(grpc(server)).await.unwrap().into_split();
                let (from_client, into_client) = client.into_split();
                tokio::spawn(carry(from_client, into_server, up.clone(), sdk));
                tokio::spawn(carry(from_server, into_client, down.clone(), OWN_SDK));
            }
        });
        Self { endpoint: endpoint(ip), to_server, to_client }
    }
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut open: watch::Receiver<bool>,
    sdk: &[u8; 20],
) {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let count = from.read(&mut buffer).await.unwrap_or(0);
        if sdk != OWN_SDK
            && let Some(at) = buffer[..count].windows(sdk.len()).position(|text| text == OWN_SDK)
        {
            buffer[at..][..sdk.len()].copy_from_slice(sdk);
        }
        let carries = open.wait_for(|&open| open).await.is_ok();
        if !carries || count == 0 || to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}
