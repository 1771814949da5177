//! A wrapper around a connection's socket, which follows what hyper reads and writes.
//!
//! hyper does not tell what it has buffered, does not watch the socket while a request is being
//! served, and answers a request that it cannot parse with an empty body. So the wrapper charges
//! what is read to the memory budget, notices a client that hangs up, and withholds the empty
//! answer so that one with a reason can be sent.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::StatusCode;
use rollcall_wire::tls::Socket;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{sleep, timeout};

use super::{BODY_BYTES_MAX, HEAD_BYTES_MAX};
use crate::budget::{Account, Charge};

/// A client that has closed its sending half may have gone, or may be waiting for its answer. It is
/// taken to be waiting for this long.
const HALF_CLOSED_WAIT: Duration = Duration::from_secs(1);
/// How long a refused client's input is read and dropped. Closing a socket with unread input resets
/// the connection, and the client may then never see the refusal.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct TrackedSocket {
    socket: RefCell<Socket>,
    pub(super) account: Account,
    /// The charge for the request that is arriving or being served, and for hyper's buffer.
    input: RefCell<Charge>,
    /// What has been read since the last request was answered.
    request_bytes: Cell<usize>,
    /// A byte that was read only to see whether the client is still there.
    read_ahead: Cell<Option<u8>>,
    /// The requests whose responses hyper has not yet taken whole.
    open_exchanges: Cell<usize>,
    /// Whether every response has gone out. If hyper writes now, that is a refusal of its own.
    is_idle: Cell<bool>,
    /// Whether part of a response has gone out, and the rest has not.
    is_mid_response: Cell<bool>,
    withheld_status: Cell<Option<StatusCode>>,
}

/// One request and its response. It must be kept until hyper has taken the response's body.
#[derive(Debug)]
pub(super) struct Exchange(pub(super) Rc<TrackedSocket>);

impl TrackedSocket {
    pub(super) fn new(socket: Socket) -> Rc<Self> {
        let account = Account::default();
        Rc::new(Self {
            socket: RefCell::new(socket),
            input: RefCell::new(account.charge(0)),
            account,
            request_bytes: Cell::new(0),
            read_ahead: Cell::new(None),
            open_exchanges: Cell::new(0),
            is_idle: Cell::new(true),
            is_mid_response: Cell::new(false),
            withheld_status: Cell::new(None),
        })
    }

    pub(super) fn open_exchange(self: &Rc<Self>) -> Exchange {
        self.open_exchanges.update(|open| open + 1);
        self.is_idle.set(false);
        Exchange(self.clone())
    }

    /// Notes that the request has been freed. hyper keeps the buffer that has grown for it.
    pub(super) fn release_request(&self) {
        self.request_bytes.set(0);
        let mut input = self.input.borrow_mut();
        let buffer_bytes = input.bytes().min(HEAD_BYTES_MAX);
        input.resize(buffer_bytes);
    }

    /// The status of the empty refusal that hyper wanted to send.
    pub(super) fn withheld_status(&self) -> Option<StatusCode> {
        self.withheld_status.get()
    }

    /// Whether the client has begun a request, and has been sent no part of a response to it.
    pub(super) fn owes_response(&self) -> bool {
        self.request_bytes.get() > 0 && !self.is_mid_response.get()
    }

    /// Completes when the client has gone. Call it only once the whole request has been read.
    pub(super) async fn hung_up(&self) {
        if self.read_ahead.get().is_some() {
            return pending().await;
        }
        let mut byte = [0];
        let mut buffer = ReadBuf::new(&mut byte);
        let read =
            poll_fn(|cx| Pin::new(&mut *self.socket.borrow_mut()).poll_read(cx, &mut buffer));
        match (read.await, buffer.filled().first()) {
            (Err(_), _) => {}
            (Ok(()), None) => sleep(HALF_CLOSED_WAIT).await,
            (Ok(()), Some(&start_of_next_request)) => {
                self.read_ahead.set(Some(start_of_next_request));
                pending().await
            }
        }
    }

    /// Returns the socket, or `None` if hyper has not yet let go of the connection.
    pub(super) fn into_socket(self: Rc<Self>) -> Option<Socket> {
        Some(Rc::into_inner(self)?.socket.into_inner())
    }

    fn note_read(&self, bytes: usize) {
        self.account.note_moved(bytes);
        // What is sent beyond the limits is dropped as it comes.
        let request_bytes = (self.request_bytes.get() + bytes).min(HEAD_BYTES_MAX + BODY_BYTES_MAX);
        self.request_bytes.set(request_bytes);
        let mut input = self.input.borrow_mut();
        if request_bytes > input.bytes() {
            input.resize(request_bytes);
        }
    }

    /// Notes the status of hyper's own refusal, and returns its length as if it had been written.
    fn withhold(&self, refusal: &[IoSlice]) -> usize {
        let status_line = refusal.first().map_or(&[][..], |head| &**head);
        let code = status_line.split(|byte| *byte == b' ').nth(1).unwrap_or_default();
        let status = StatusCode::from_bytes(code).unwrap_or(StatusCode::BAD_REQUEST);
        self.withheld_status.set(Some(status));
        refusal.iter().map(|part| part.len()).sum()
    }
}

/// Sends a last response on a connection that has no request which could be served.
pub(crate) async fn refuse_and_close(mut socket: Socket, status: StatusCode, reason: &str) {
    let response = format!(
        "HTTP/1.1 {status}\r\n\
         content-type: text/plain;charset=UTF-8\r\n\
         content-length: {}\r\n\
         connection: close\r\n\r\n{reason}",
        reason.len()
    );
    let refusing = async {
        socket.write_all(response.as_bytes()).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    // The connection ends whether or not the client has listened.
    let _ = timeout(LINGER, refusing).await;
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.open_exchanges.update(|open| open - 1);
    }
}

impl AsyncRead for &TrackedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let filled_before = buffer.filled().len();
        if buffer.remaining() > 0
            && let Some(byte) = self.read_ahead.take()
        {
            buffer.put_slice(&[byte]);
        } else {
            ready!(Pin::new(&mut *self.socket.borrow_mut()).poll_read(cx, buffer))?;
        }
        self.note_read(buffer.filled().len() - filled_before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for &TrackedSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.is_idle.get() {
            return Poll::Ready(Ok(self.withhold(slices)));
        }
        self.is_mid_response.set(true);
        Pin::new(&mut *self.socket.borrow_mut()).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes only once it has written all that it had buffered.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.open_exchanges.get() == 0 {
            self.is_idle.set(true);
            self.is_mid_response.set(false);
        }
        Pin::new(&mut *self.socket.borrow_mut()).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.withheld_status.get().is_some() {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut *self.socket.borrow_mut()).poll_shutdown(cx)
    }
}
