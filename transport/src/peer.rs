//! The link between nodes: QUIC, with both ends proving that they know the cluster's secret.
//!
//! A node dials every member, and also accepts any node that dials it with the secret, so lists of
//! members may differ while they are being edited. Each end of a connection writes one stream,
//! which carries the replication frames. The link does not retry: the shards repair what is lost
//! with a connection. All other traffic goes as calls of [`PeerRpc`], which are routed around cut
//! links.

mod dial;
mod membership;
mod mesh;
mod rpc;
mod rpc_streams;
mod secret;
mod stream;

use std::future::poll_fn;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use membership::{Membership, PeerStatus, REVIEW_INTERVAL, STATUS_INTERVAL};
use mesh::Mesh;
use quinn::{EndpointConfig, TokioRuntime};
use rollcall_core::runtime::LinkPort;
use rollcall_wire::Endpoint;
pub use rpc::{CallError, Incoming, Link, PeerRoute, PeerRpc, Topic};
pub use secret::{ClusterSecret, WeakSecret};
use tokio::sync::watch;
use tokio::task::spawn_local;

use crate::worker::Worker;

/// Room in the kernel for a burst of catch-up, where the system allows so much.
const SOCKET_BUFFER_BYTES: usize = 4 * 1024 * 1024;
/// How long a stopping node waits for its peers to take its last frames.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// A node's bound peer port, before it runs.
#[derive(Debug)]
pub struct Peers {
    socket: UdpSocket,
    secret: ClusterSecret,
    members: watch::Receiver<Vec<Endpoint>>,
}

impl Peers {
    /// Binds the peer port. `members` are the other nodes.
    pub fn bind(
        address: SocketAddr,
        secret: ClusterSecret,
        members: watch::Receiver<Vec<Endpoint>>,
    ) -> io::Result<Self> {
        let socket = UdpSocket::bind(address)?;
        let options = socket2::SockRef::from(&socket);
        options.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
        options.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
        Ok(Self { socket, secret, members })
    }

    /// Carries frames between `port` and the peers, on a thread of its own.
    pub fn start(
        self,
        port: LinkPort,
        membership: impl Membership + Send,
        rpc: Arc<PeerRpc>,
        on_death: impl FnOnce() + Send + 'static,
    ) -> io::Result<Worker> {
        Worker::spawn("peers", on_death, async move |stopped| {
            let (server, client) = self.secret.quic_configs().map_err(io::Error::other)?;
            let endpoint = quinn::Endpoint::new(
                EndpointConfig::default(),
                Some(server),
                self.socket,
                Arc::new(TokioRuntime),
            )?;
            let mesh = Rc::new(Mesh::new(port, membership, rpc));
            // The driver runs as a task, so it is polled after the connections' readers, and passes
            // their frames to the shards in one batch.
            let driver = spawn_local({
                let mesh = mesh.clone();
                poll_fn(move |cx| mesh.poll_turn(cx))
            });
            tokio::select! {
                _ = stopped => {}
                died = driver => return died.map_err(io::Error::other),
                () = mesh.watch_links() => {}
                () = dial::accept(&endpoint, &mesh) => {}
                () = dial::keep_members(self.members, &endpoint, &client, &mesh) => {}
            }
            let _ = tokio::time::timeout(FAREWELL_TIMEOUT, mesh.finish()).await;
            endpoint.close(0u8.into(), b"the node has stopped");
            let _ = tokio::time::timeout(FAREWELL_TIMEOUT / 4, endpoint.wait_idle()).await;
            Ok(())
        })
    }
}
