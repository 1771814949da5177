//! gRPC's length-prefixed messages and statuses, and Nacos's `Payload` envelope.

use std::task::{Context, Poll, ready};

use bytes::buf::Chain;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::RecvStream;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use prost::Message as _;

/// A flag for compression, then the length.
const PREFIX_BYTES: usize = 5;

pub(crate) const GRPC_CONTENT_TYPE: HeaderValue = HeaderValue::from_static("application/grpc");
pub(crate) const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

#[derive(prost::Message)]
struct Payload {
    #[prost(message, optional, tag = "2")]
    metadata: Option<Metadata>,
    #[prost(message, optional, tag = "3")]
    body: Option<Any>,
}

#[derive(prost::Message)]
struct Metadata {
    #[prost(bytes = "bytes", tag = "3")]
    kind: Bytes,
}

#[derive(prost::Message)]
struct Any {
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

/// What a `Payload` carries.
#[derive(Clone, Debug)]
pub struct Message {
    /// The type's name, such as `InstanceRequest`.
    pub kind: Bytes,
    pub json: Bytes,
}

/// An outgoing message: a head of its own, then bytes that it may share, then a fixed tail.
pub(crate) type Outgoing = Chain<Chain<Bytes, Bytes>, &'static [u8]>;

/// A whole message with its prefix.
pub(crate) fn encode(kind: &str, json: &[u8]) -> Bytes {
    encode_head(kind, json, 0)
}

/// The start of a message whose JSON is `json` followed by `more` bytes. prost cannot leave a
/// field open, so this writes the four nested lengths of [`Payload`] itself.
pub(super) fn encode_head(kind: &str, json: &[u8], more: usize) -> Bytes {
    let field_bytes = |content: usize| 1 + prost::length_delimiter_len(content) + content;
    let (metadata, body) = (field_bytes(kind.len()), field_bytes(json.len() + more));
    let payload = field_bytes(metadata) + field_bytes(body);

    let mut out = Vec::with_capacity(PREFIX_BYTES + payload - more);
    let open = |out: &mut Vec<u8>, tag: u8, content: usize| {
        out.push(tag << 3 | 2);
        // A `Vec` has room for anything.
        let _ = prost::encode_length_delimiter(content, out);
    };
    out.put_u8(0);
    out.put_u32(u32::try_from(payload).unwrap_or(u32::MAX));
    open(&mut out, 2, metadata);
    open(&mut out, 3, kind.len());
    out.put_slice(kind.as_bytes());
    open(&mut out, 3, body);
    open(&mut out, 2, json.len() + more);
    out.put_slice(json);
    out.into()
}

/// A message that shares nothing.
pub(super) fn whole(message: Bytes) -> Outgoing {
    message.chain(Bytes::new()).chain(&[][..])
}

/// A fault below Nacos's messages, which ends a stream with a gRPC status.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error("no such method")]
    Method,
    #[error("compressed messages are not supported")]
    Compressed,
    #[error("the message is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the message is not a whole Payload")]
    Malformed,
    #[error("the server is closing the connection")]
    Closing,
    #[error(transparent)]
    Http2(#[from] h2::Error),
}

impl StreamError {
    pub(super) fn to_trailers(&self) -> HeaderMap {
        let code: u16 = match self {
            Self::TooLarge(_) => 8,
            Self::Method | Self::Compressed => 12,
            Self::Malformed | Self::Http2(_) => 13,
            Self::Closing => 14,
        };
        let message = HeaderValue::try_from(self.to_string()).ok().map(|text| (GRPC_MESSAGE, text));
        [(GRPC_STATUS, code.into())].into_iter().chain(message).collect()
    }
}

pub(super) fn ok_trailers() -> HeaderMap {
    let mut trailers = HeaderMap::with_capacity(1);
    trailers.insert(GRPC_STATUS, HeaderValue::from_static("0"));
    trailers
}

pub(super) fn response_head() -> http::Response<()> {
    let mut response = http::Response::new(());
    *response.headers_mut() = HeaderMap::with_capacity(1);
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

/// Reads the messages of one HTTP/2 stream.
///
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
                let payload = Payload::decode(framed).map_err(|_| StreamError::Malformed)?;
                return Poll::Ready(Ok(Some(Message {
                    kind: payload.metadata.unwrap_or_default().kind,
                    json: payload.body.unwrap_or_default().value,
                })));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_and_its_rest_are_what_prost_would_write() {
        for length in [1, 100, 125, 126, 127, 128, 16_380, 16_384, 3_000_000] {
            let json = Bytes::from(vec![b'x'; length]);
            let payload = Payload {
                metadata: Some(Metadata { kind: "Kind".into() }),
                body: Some(Any { value: json.clone() }),
            };
            let prefix = [&[0][..], &(payload.encoded_len() as u32).to_be_bytes()].concat();
            let (start, rest) = json.split_at(length / 3);
            let written = [&encode_head("Kind", start, rest.len()), rest].concat();
            assert!(written == [prefix, payload.encode_to_vec()].concat(), "{length}");
        }
    }
}
