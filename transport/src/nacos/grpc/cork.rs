//! Gathers what one turn of a connection writes into one system call.
//!
//! h2 flushes after every frame of more than a few hundred bytes. A list's reply would take two
//! writes, and a write is most of what a request costs. Measured side by side, gathering gives 1.4
//! times the queries a second, on lists of ten instances.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use rollcall_wire::tls::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// With this much gathered, further writes wait for the socket.
const GATHER_BYTES_MAX: usize = 64 * 1024;
/// Room for a small message, so that its frames need one allocation.
const SPARE_BYTES: usize = 256;

/// A socket that ignores flushes. Its owner keeps a clone, and calls [`poll_uncork`] each turn.
///
/// [`poll_uncork`]: Self::poll_uncork
#[derive(Debug)]
pub struct Corked<S = Socket>(Rc<RefCell<Inner<S>>>);

#[derive(Debug)]
struct Inner<S> {
    socket: S,
    gathered: BytesMut,
    read_bytes: usize,
}

impl<S> Clone for Corked<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    /// Wraps `socket`, with nothing gathered yet.
    pub fn new(socket: S) -> Self {
        Self(Rc::new(RefCell::new(Inner { socket, gathered: BytesMut::new(), read_bytes: 0 })))
    }

    /// The memory that holds what the socket has not taken yet.
    pub(super) fn buffer_bytes(&self) -> usize {
        self.0.borrow().gathered.capacity()
    }

    /// How much has been read since the last call.
    pub(super) fn take_read_bytes(&self) -> usize {
        std::mem::take(&mut self.0.borrow_mut().read_bytes)
    }

    /// Returns the socket, and discards what has been gathered. Returns `None` while another clone
    /// exists.
    pub(super) fn into_socket(self) -> Option<S> {
        Some(Rc::into_inner(self.0)?.into_inner().socket)
    }

    /// Writes all that has been gathered to the socket, and flushes the socket.
    pub fn poll_uncork(&self, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_write_out(cx))?;
        let Inner { socket, gathered, .. } = &mut *self.0.borrow_mut();
        // An idle connection keeps no buffer.
        *gathered = BytesMut::new();
        // The TLS layer may still hold some of the bytes.
        Pin::new(socket).poll_flush(cx)
    }

    fn poll_write_out(&self, cx: &mut Context) -> Poll<io::Result<()>> {
        let Inner { socket, gathered, .. } = &mut *self.0.borrow_mut();
        while !gathered.is_empty() {
            match ready!(Pin::new(&mut *socket).poll_write(cx, gathered))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                all if all == gathered.len() => gathered.clear(),
                some => gathered.advance(some),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let Inner { socket, read_bytes, .. } = &mut *self.0.borrow_mut();
        let filled_before = buf.filled().len();
        ready!(Pin::new(socket).poll_read(cx, buf))?;
        *read_bytes = read_bytes.saturating_add(buf.filled().len() - filled_before);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.0.borrow().gathered.len() >= GATHER_BYTES_MAX {
            ready!(self.poll_write_out(cx))?;
        }
        let gathered = &mut self.0.borrow_mut().gathered;
        let bytes = bufs.iter().map(|buf| buf.len()).sum();
        gathered.reserve(if gathered.is_empty() { bytes + SPARE_BYTES } else { bytes });
        bufs.iter().for_each(|buf| gathered.extend_from_slice(buf));
        Poll::Ready(Ok(bytes))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_uncork(cx))?;
        Pin::new(&mut self.0.borrow_mut().socket).poll_shutdown(cx)
    }
}
