//! One connection to a peer. Each end writes its status first and every second, and frames between.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use quinn::{Connection, RecvStream, SendStream};
use rollcall_core::model::Origin;
use rollcall_core::replication::FRAME_BYTES_MAX;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::mesh::Mesh;
use crate::{Endpoint, NodeState, Phase, Report, Standing};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// Frames for a peer that is this far behind are dropped. It repairs the gap when it recovers.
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
    /// Quoted, as it may have come from whoever is at that address.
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

#[derive(Serialize, Deserialize)]
struct Status {
    origin: u64,
    address: String,
    phase: Phase,
    connections: usize,
    is_shedding: bool,
    standing: Standing,
}

/// Queues frames for one connection. Dropping it ends the connection once they are written.
#[derive(Debug)]
pub(super) struct Outlet {
    frames: mpsc::UnboundedSender<Bytes>,
    queued_bytes: Rc<Cell<usize>>,
    pub(super) connection: Connection,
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

/// Serves an authenticated connection until it ends. `dialed` is the member that it was made to.
pub(super) async fn run(
    connection: Connection,
    dialed: Option<&Endpoint>,
    mesh: &Mesh,
) -> LinkError {
    let (frames, queue) = mpsc::unbounded_channel();
    let outlet = Outlet { frames, queued_bytes: Rc::default(), connection: connection.clone() };
    let queued_bytes = outlet.queued_bytes.clone();
    let id = connection.stable_id();
    let ended = tokio::select! {
        Err(error) = async { read(connection.accept_uni().await?, id, dialed, outlet, mesh).await } => error,
        error = mesh.state.calls.serve(&connection) => error.into(),
        written = async { write(connection.open_uni().await?, queue, &queued_bytes, &mesh.state).await } => {
            written.err().unwrap_or(LinkError::Other("this node is stopping".into()))
        }
    };
    mesh.remove(id, &ended);
    ended
}

/// Returns `Ok` at the stream's end. The peer then closes the connection, which ends the writer.
async fn read(
    mut stream: RecvStream,
    id: usize,
    dialed: Option<&Endpoint>,
    outlet: Outlet,
    mesh: &Mesh,
) -> Result<(), LinkError> {
    let (mut outlet, mut peer) = (Some(outlet), None);
    loop {
        let mut head = [0; 5];
        match stream.read_exact(&mut head).await {
            Err(quinn::ReadExactError::FinishedEarly(0)) => return Ok(()),
            read => read.map_err(LinkError::other)?,
        }
        let [kind, length @ ..] = head;
        let length =
            Some(u32::from_le_bytes(length) as usize).filter(|&length| length <= FRAME_BYTES_MAX);
        let mut body = vec![0; length.ok_or(LinkError::Malformed)?];
        stream.read_exact(&mut body).await.map_err(LinkError::other)?;
        match (kind, peer) {
            (FRAME, Some(from)) => mesh.deliver_frame(from, body.into()),
            (STATUS, _) => {
                let status: Status =
                    serde_json::from_slice(&body).map_err(|_| LinkError::Malformed)?;
                let origin = *peer.get_or_insert(Origin::from_bits(status.origin));
                let Status { phase, connections, is_shedding, standing, .. } = status;
                let report = Report { origin, phase, connections, is_shedding, standing };
                match outlet.take() {
                    Some(outlet) => {
                        let address = status.address.parse().map_err(|_| LinkError::Malformed)?;
                        mesh.add(id, address, dialed, report, outlet)?;
                    }
                    None => mesh.update(report),
                }
            }
            _ => return Err(LinkError::Malformed),
        }
    }
}

async fn write(
    mut stream: SendStream,
    mut queue: mpsc::UnboundedReceiver<Bytes>,
    queued_bytes: &Cell<usize>,
    state: &NodeState,
) -> Result<(), LinkError> {
    let (mut ticks, mut phases) = (tokio::time::interval(STATUS_INTERVAL), state.phase.subscribe());
    let mut standings = state.standing.subscribe();
    // The first tick may take a millisecond, and no frame may go before the first status.
    phases.mark_changed();
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let (kind, body) = tokio::select! {
            biased;
            _ = ticks.tick() => (STATUS, status(state)?),
            _ = phases.changed() => (STATUS, status(state)?),
            _ = standings.changed() => (STATUS, status(state)?),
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

fn status(state: &NodeState) -> Result<Bytes, LinkError> {
    let Report { origin, phase, connections, is_shedding, standing } = state.report();
    let status = Status {
        origin: origin.to_bits(),
        address: state.address.to_string(),
        phase,
        connections,
        is_shedding,
        standing,
    };
    serde_json::to_vec(&status).map(Bytes::from).map_err(LinkError::other)
}
