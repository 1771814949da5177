//! The body of a response: whole, or in chunks that are made as the client reads them.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use hyper::body::{Frame, SizeHint};
use rollcall_core::Unavailable;
use rollcall_wire::json::Writer;
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use super::Refusal;
use super::tracked_socket::Exchange;
use crate::budget::Account;
use crate::budget::outgoing::{Charged, OutgoingBytes, unshared};

/// A chunk is sent once it has this much.
const CHUNK_BYTES: usize = 64 * 1024;

/// The body of a [`Response`](super::Response). The functions in [`reply`](super::reply) make one.
#[derive(Debug)]
pub struct Body {
    /// What is ready to go out.
    first: Option<OutgoingBytes>,
    /// The chunks that follow, or `None` if the body is whole.
    rest: Option<mpsc::Receiver<Chunk>>,
}

#[derive(Debug)]
enum Chunk {
    More(Bytes),
    Last(Bytes),
    Failed(Refusal),
}

/// Where a streamed body is written.
#[derive(Debug)]
pub struct Output {
    /// The chunk that is being made.
    pub buffer: Writer,
    /// The account to charge for whatever the handler keeps while it waits for the client.
    pub account: Account,
    chunks: mpsc::Sender<Chunk>,
}

impl Body {
    pub(super) fn whole(message: OutgoingBytes) -> Self {
        Self { first: Some(message).filter(Buf::has_remaining), rest: None }
    }

    /// Runs `write` as a task of this thread, which ends as soon as the client has gone.
    ///
    /// This completes with the first chunk. So a short answer goes out whole, and an early failure
    /// gets its own status. A later failure breaks the connection off.
    pub(super) async fn streamed(
        write: impl AsyncFnOnce(&mut Output) -> Result<(), Refusal> + 'static,
    ) -> Result<Self, Refusal> {
        let (chunks, mut rest) = mpsc::channel(1);
        spawn_local(async move {
            let account = Account::default();
            let writing = pin!(Output::fill(write, account.clone(), chunks.clone()));
            tokio::select! {
                () = chunks.closed() => {}
                _ = account.supervise(writing) => {}
            }
        });
        match next(rest.recv().await) {
            Chunk::More(first) => Ok(Self { first: Some(unshared(first)), rest: Some(rest) }),
            Chunk::Last(all) => Ok(Self::whole(unshared(all))),
            Chunk::Failed(refusal) => Err(refusal),
        }
    }

    fn poll_next(&mut self, cx: &mut Context) -> Poll<Option<Result<OutgoingBytes, Refusal>>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        Poll::Ready(Some(match next(ready!(rest.poll_recv(cx))) {
            Chunk::More(bytes) => Ok(unshared(bytes)),
            Chunk::Last(bytes) => {
                self.rest = None;
                Ok(unshared(bytes))
            }
            Chunk::Failed(refusal) => Err(refusal),
        }))
    }
}

/// Interprets what the channel gave. If it closed before the last chunk, the memory budget has
/// evicted the writer.
fn next(received: Option<Chunk>) -> Chunk {
    received.unwrap_or(Chunk::Failed(Unavailable::Overloaded.into()))
}

impl Output {
    async fn fill(
        write: impl AsyncFnOnce(&mut Self) -> Result<(), Refusal>,
        account: Account,
        chunks: mpsc::Sender<Chunk>,
    ) {
        // One chunk waits in the channel, and the next is here.
        let _charge = account.charge(2 * CHUNK_BYTES);
        let mut output = Self { buffer: Writer::default(), account, chunks };
        let last = match write(&mut output).await {
            Ok(()) => Chunk::Last(output.buffer.finish()),
            Err(refusal) => Chunk::Failed(refusal),
        };
        output.send(last).await;
    }

    /// Sends the buffer if it holds a whole chunk, and waits while the client is slow. Call it
    /// after each small part of the body.
    pub async fn flush_if_full(&mut self) {
        if self.buffer.as_bytes().len() >= CHUNK_BYTES {
            self.flush().await;
        }
    }

    /// Sends the buffer now, and waits while the client is slow.
    pub async fn flush(&mut self) {
        let chunk = self.buffer.finish();
        let bytes = chunk.len();
        self.send(Chunk::More(chunk)).await;
        self.account.note_moved(bytes);
    }

    async fn send(&self, chunk: Chunk) {
        if self.chunks.send(chunk).await.is_err() {
            // The client has gone, and the task ends as soon as it is polled again.
            std::future::pending().await
        }
    }
}

/// A body that hyper is sending. The connection's account is charged for each part until that part
/// has been written.
#[derive(Debug)]
pub(super) struct Sending {
    pub(super) body: Body,
    pub(super) exchange: Exchange,
}

impl hyper::body::Body for Sending {
    type Data = Charged;
    type Error = Refusal;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Charged>, Refusal>>> {
        let next = self.body.poll_next(cx);
        next.map_ok(|part| Frame::data(Charged::new(part, &self.exchange.0.account)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.first.is_none() && self.body.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match &self.body {
            Body { rest: Some(_), .. } => SizeHint::default(),
            Body { first, .. } => {
                SizeHint::with_exact(first.as_ref().map_or(0, Buf::remaining) as u64)
            }
        }
    }
}
