//! Cuts an HTTP/2 stream into gRPC messages.

use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::RecvStream;

use super::framing::{METADATA_BYTES_MAX, Message, PREFIX_BYTES};

/// Why the next message of a stream cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The message has gRPC's compression flag set.
    #[error("compressed messages are not supported")]
    Compressed,
    /// The message is larger than the reader's limit, which is given here in bytes.
    #[error("the message is larger than {0} bytes")]
    TooLarge(usize),
    /// The stream ended within a message, or the message is not a valid `Payload`.
    #[error(
        "the message is not a whole Payload with at most {METADATA_BYTES_MAX} bytes of metadata"
    )]
    Malformed,
    /// The stream or its connection failed.
    #[error(transparent)]
    Http2(#[from] h2::Error),
}

/// Reads the gRPC messages of one HTTP/2 stream.
///
/// The reader returns flow-control credit only for whole messages. So the connection's window
/// bounds how much a peer can make its readers buffer, however many streams it opens.
#[derive(Debug)]
pub struct Reader {
    stream: RecvStream,
    bytes_max: usize,
    /// The rest of the last frame. A message that lies within it is not copied.
    frame: Bytes,
    /// The start of a message that spans frames.
    partial: BytesMut,
}

impl Reader {
    /// Reads from `stream`, and refuses a message of more than `bytes_max` bytes.
    pub fn new(stream: RecvStream, bytes_max: usize) -> Self {
        Self { stream, bytes_max, frame: Bytes::new(), partial: BytesMut::new() }
    }

    /// How much of an unfinished message is buffered.
    pub fn partial_bytes(&self) -> usize {
        self.partial.len()
    }

    /// The memory that the unfinished message takes, with the room that it has to grow.
    pub fn buffer_bytes(&self) -> usize {
        self.partial.capacity()
    }

    /// Waits for the next message. Returns `None` when the stream has ended.
    pub async fn next(&mut self) -> Result<Option<Message>, ReadError> {
        std::future::poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Polls for the next message, which is `None` when the stream has ended.
    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Result<Option<Message>, ReadError>> {
        loop {
            if let Some(mut framed) = self.take_whole()? {
                self.stream.flow_control().release_capacity(framed.len())?;
                framed.advance(PREFIX_BYTES);
                return Poll::Ready(Message::decode(framed).map(Some).ok_or(ReadError::Malformed));
            }
            match ready!(self.stream.poll_data(cx)) {
                Some(frame) => self.frame = frame?,
                None if self.partial.is_empty() => return Poll::Ready(Ok(None)),
                None => return Poll::Ready(Err(ReadError::Malformed)),
            }
        }
    }

    /// The next message with its prefix, or `None` once the frame is used up.
    fn take_whole(&mut self) -> Result<Option<Bytes>, ReadError> {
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

    /// The size, with its prefix, of the message that begins with `start`. While the prefix itself
    /// is incomplete, this is the size of the prefix.
    fn bytes_needed(&self, start: &[u8]) -> Result<usize, ReadError> {
        match start.first_chunk::<PREFIX_BYTES>() {
            None => Ok(PREFIX_BYTES),
            Some([0, length @ ..]) => match u32::from_be_bytes(*length) as usize {
                length if length > self.bytes_max => Err(ReadError::TooLarge(self.bytes_max)),
                length => Ok(PREFIX_BYTES + length),
            },
            Some(_) => Err(ReadError::Compressed),
        }
    }
}
