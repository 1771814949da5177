//! One connection to a peer. Each end writes its status first and then at intervals, with the
//! shards' frames in between.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use futures_util::StreamExt;
use quinn::{Connection, RecvStream, SendStream};
use rollcall_core::replication::FRAME_BYTES_MAX;
use rollcall_model::Origin;
use rollcall_wire::Endpoint;
use tokio::sync::mpsc;

use super::mesh::Mesh;
use super::{Link, Membership, PeerStatus, STATUS_INTERVAL, rpc_streams};

/// Frames for a peer that is this far behind are dropped. The peer repairs the gap when it
/// recovers.
const QUEUED_BYTES_MAX: usize = 64 * 1024 * 1024;

// A message is one of these bytes, a 32-bit length, and that many bytes.
const FRAME: u8 = 0;
const STATUS: u8 = 1;

/// Why a connection failed or ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum LinkError {
    #[error("it has a different cluster secret")]
    WrongSecret,
    #[error("it does not answer")]
    Timeout,
    #[error("it is this node under another name")]
    Itself,
    #[error("it runs on a copy of this node's data directory; give it an empty one")]
    Twin,
    #[error("it sent a message that this node cannot read")]
    Malformed,
    /// Any other cause. The text is printed in quotes, because it may come from the other end.
    #[error("{0:?}")]
    Other(String),
}

impl From<quinn::ConnectionError> for LinkError {
    fn from(error: quinn::ConnectionError) -> Self {
        use quinn::ConnectionError::{ConnectionClosed, TimedOut, TransportError};
        // QUIC carries TLS alerts in this range of codes.
        let is_tls = |code: quinn::TransportErrorCode| (0x100..0x200).contains(&u64::from(code));
        match error {
            TransportError(failure) if is_tls(failure.code) => Self::WrongSecret,
            ConnectionClosed(close) if is_tls(close.error_code) => Self::WrongSecret,
            TimedOut => Self::Timeout,
            other => Self::other(other),
        }
    }
}

impl LinkError {
    pub(super) fn other(cause: impl std::error::Error) -> Self {
        Self::Other(cause.source().map_or_else(|| cause.to_string(), ToString::to_string))
    }
}

/// Queues frames for one connection. Dropping it ends the connection once they are written.
#[derive(Debug)]
pub(super) struct Outlet {
    frames: mpsc::UnboundedSender<Bytes>,
    queued_bytes: Rc<Cell<usize>>,
    /// The same connection, for calls.
    pub(super) link: Arc<dyn Link>,
}

impl Outlet {
    pub(super) fn send(&self, frame: Bytes) {
        let queued = self.queued_bytes.get() + frame.len();
        if queued <= QUEUED_BYTES_MAX
            && frame.len() <= FRAME_BYTES_MAX
            && self.frames.send(frame).is_ok()
        {
            self.queued_bytes.set(queued);
        }
    }
}

/// Serves an authenticated connection until it ends. `dialed` is the member that this node dialed,
/// or `None` if the peer dialed.
pub(super) async fn run(
    connection: Connection,
    dialed: Option<&Endpoint>,
    mesh: &Mesh<impl Membership>,
) -> LinkError {
    let (frames, queue) = mpsc::unbounded_channel();
    let queued_bytes = Rc::<Cell<usize>>::default();
    let link = Arc::new(connection.clone());
    let outlet = Outlet { frames, queued_bytes: queued_bytes.clone(), link };
    let id = connection.stable_id();
    // Who is at the other end, once its first status has said so.
    let peer = Cell::new(None);
    let reading =
        async { read(connection.accept_uni().await?, id, dialed, outlet, &peer, mesh).await };
    let writing =
        async { write(connection.open_uni().await?, queue, &queued_bytes, &peer, mesh).await };
    let ended = tokio::select! {
        Err(error) = reading => error,
        error = rpc_streams::serve(&connection, &mesh.rpc) => error.into(),
        written = writing => written.err().unwrap_or(LinkError::Other("this node is stopping".into())),
    };
    mesh.remove(id, &ended);
    ended
}

/// Returns `Ok` at the stream's end. The peer then closes the connection, which ends the writer.
async fn read<M: Membership>(
    mut stream: RecvStream,
    id: usize,
    dialed: Option<&Endpoint>,
    outlet: Outlet,
    peer: &Cell<Option<Origin>>,
    mesh: &Mesh<M>,
) -> Result<(), LinkError> {
    let mut outlet = Some(outlet);
    loop {
        let mut head = [0; 5];
        match stream.read_exact(&mut head).await {
            Err(quinn::ReadExactError::FinishedEarly(0)) => return Ok(()),
            read => read.map_err(LinkError::other)?,
        }
        let [kind, length @ ..] = head;
        let length = u32::from_le_bytes(length) as usize;
        if length > FRAME_BYTES_MAX {
            return Err(LinkError::Malformed);
        }
        let mut body = vec![0; length];
        stream.read_exact(&mut body).await.map_err(LinkError::other)?;
        match (kind, peer.get()) {
            (FRAME, Some(from)) => mesh.deliver_frame(from, body.into()),
            (STATUS, _) => {
                let status: M::Status =
                    serde_json::from_slice(&body).map_err(|_| LinkError::Malformed)?;
                if let Some(outlet) = outlet.take() {
                    peer.set(Some(status.origin()));
                    mesh.add(id, dialed, &status, outlet)?;
                }
                mesh.handle_status(status);
            }
            _ => return Err(LinkError::Malformed),
        }
    }
}

async fn write(
    mut stream: SendStream,
    mut queue: mpsc::UnboundedReceiver<Bytes>,
    queued_bytes: &Cell<usize>,
    peer: &Cell<Option<Origin>>,
    mesh: &Mesh<impl Membership>,
) -> Result<(), LinkError> {
    let status = || {
        let status = mesh.membership.borrow().status_for(peer.get());
        serde_json::to_vec(&status).map(Bytes::from).map_err(LinkError::other)
    };
    let mut ticks = tokio::time::interval(STATUS_INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    // The first tick may take a millisecond, but the first change comes at once. So no frame goes
    // before the first status.
    let mut changes = mesh.membership.borrow().status_changes();
    loop {
        let (kind, body) = tokio::select! {
            biased;
            _ = ticks.tick() => (STATUS, status()?),
            _ = changes.next() => (STATUS, status()?),
            frame = queue.recv() => match frame {
                Some(frame) => (FRAME, frame),
                None => break,
            },
        };
        queued_bytes.update(|queued| if kind == FRAME { queued - body.len() } else { queued });
        let mut head = vec![kind];
        head.put_u32_le(body.len() as u32);
        stream.write_all_chunks(&mut [head.into(), body]).await.map_err(LinkError::other)?;
    }
    stream.finish().map_err(LinkError::other)?;
    stream.stopped().await.map(drop).map_err(LinkError::other)
}
