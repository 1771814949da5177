//! Cuts an HTTP/2 stream into gRPC messages.

use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::RecvStream;

use super::framing::{Message, PREFIX_BYTES, StreamError};
use crate::budget::{Account, Charge};

/// Flow-control credit is returned only for whole messages, so the connection's window bounds
/// what a peer can make this buffer, however many streams it opens.
#[derive(Debug)]
pub(crate) struct Reader {
    stream: RecvStream,
    bytes_max: usize,
    /// The rest of the last frame. A message that lies within it is not copied.
    frame: Bytes,
    /// The start of a message that spans frames.
    partial: BytesMut,
}

/// A server's reader. Its client is charged for the message that is arriving, or else the last one.
#[derive(Debug)]
pub(super) struct ChargedReader {
    reader: Reader,
    charge: Charge,
}

impl ChargedReader {
    pub(super) fn new(stream: RecvStream, bytes_max: usize, account: &Account) -> Self {
        Self { reader: Reader::new(stream, bytes_max), charge: account.charge(0) }
    }

    pub(super) fn poll_next(
        &mut self,
        cx: &mut Context,
    ) -> Poll<Result<Option<Message>, StreamError>> {
        let bytes_before = self.reader.partial.len();
        let next = self.reader.poll_next(cx);
        let bytes = match &next {
            Poll::Ready(Ok(Some(message))) => message.json.len(),
            _ => self.reader.partial.len(),
        };
        self.charge.account().note_moved(bytes.saturating_sub(bytes_before));
        self.charge.resize(bytes);
        next
    }

    /// The charge for the last message, to be kept with what was decoded from it.
    pub(super) fn into_charge(self) -> Charge {
        self.charge
    }
}

impl Reader {
    pub(crate) fn new(stream: RecvStream, bytes_max: usize) -> Self {
        Self { stream, bytes_max, frame: Bytes::new(), partial: BytesMut::new() }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Message>, StreamError> {
        std::future::poll_fn(|cx| self.poll_next(cx)).await
    }

    pub(crate) fn poll_next(
        &mut self,
        cx: &mut Context,
    ) -> Poll<Result<Option<Message>, StreamError>> {
        loop {
            if let Some(mut framed) = self.take_whole()? {
                self.stream.flow_control().release_capacity(framed.len())?;
                framed.advance(PREFIX_BYTES);
                return Poll::Ready(
                    Message::decode(framed).map(Some).ok_or(StreamError::Malformed),
                );
            }
            match ready!(self.stream.poll_data(cx)) {
                Some(frame) => self.frame = frame?,
                None if self.partial.is_empty() => return Poll::Ready(Ok(None)),
                None => return Poll::Ready(Err(StreamError::Malformed)),
            }
        }
    }

    /// The next message with its prefix, or `None` once the frame is used up.
    fn take_whole(&mut self) -> Result<Option<Bytes>, StreamError> {
        if self.partial.is_empty() {
            let needed = self.bytes_needed(&self.frame)?;
            if needed <= self.frame.len() {
                return Ok(Some(self.frame.split_to(needed)));
            }
        }
        loop {
            let missing = self.bytes_needed(&self.partial)? - self.partial.len();
            if missing == 0 {
                return Ok(Some(std::mem::take(&mut self.partial).freeze()));
            }
            if self.frame.is_empty() {
                return Ok(None);
            }
            self.partial.put(self.frame.split_to(missing.min(self.frame.len())));
        }
    }

    /// The size of the message that `start` begins, as far as that is known.
    fn bytes_needed(&self, start: &[u8]) -> Result<usize, StreamError> {
        match start.first_chunk::<PREFIX_BYTES>() {
            None => Ok(PREFIX_BYTES),
            Some([0, length @ ..]) => match u32::from_be_bytes(*length) as usize {
                length if length > self.bytes_max => Err(StreamError::TooLarge(self.bytes_max)),
                length => Ok(PREFIX_BYTES + length),
            },
            Some(_) => Err(StreamError::Compressed),
        }
    }
}
