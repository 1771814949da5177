//! gRPC's length-prefixed messages, and Nacos's `Payload` envelope.

use bytes::{BufMut, Bytes};
use http::header::{HeaderName, HeaderValue};
use prost::Message as _;

/// The size of the prefix of each message: one byte that flags compression, and four of length.
pub(super) const PREFIX_BYTES: usize = 5;
pub(super) const METADATA_BYTES_MAX: usize = 64 * 1024;

/// The `Content-Type` of gRPC requests and responses.
pub const GRPC_CONTENT_TYPE: HeaderValue = HeaderValue::from_static("application/grpc");
/// The header or trailer that holds a call's gRPC status code. 0 is success.
pub const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
/// The header or trailer that explains a gRPC status.
pub const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

#[derive(prost::Message)]
struct Payload {
    /// An encoded [`Metadata`]. It is decoded only after its size has been checked, because each
    /// header in it takes memory of its own.
    #[prost(bytes = "bytes", tag = "2")]
    metadata: Bytes,
    #[prost(message, optional, tag = "3")]
    body: Option<Any>,
}

#[derive(prost::Message)]
struct Metadata {
    #[prost(bytes = "bytes", tag = "3")]
    kind: Bytes,
    /// Encoded [`Header`]s, which are decoded only when a header is asked for.
    #[prost(bytes = "bytes", repeated, tag = "7")]
    headers: Vec<Bytes>,
}

#[derive(prost::Message)]
struct Header {
    #[prost(bytes = "bytes", tag = "1")]
    name: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(prost::Message)]
struct Any {
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

/// A request, response or push: the content of Nacos's `Payload` envelope.
#[derive(Clone, Debug)]
pub struct Message {
    /// The type's name, such as `InstanceRequest`.
    pub kind: Bytes,
    /// The body, which is a JSON object.
    pub json: Bytes,
    headers: Vec<Bytes>,
}

impl Message {
    /// Makes a message of the type `kind`, with no headers.
    pub fn new(kind: &'static str, json: Bytes) -> Self {
        Self { kind: kind.into(), json, headers: Vec::new() }
    }

    pub(super) fn decode(payload: Bytes) -> Option<Self> {
        let Payload { metadata, body } = Payload::decode(payload).ok()?;
        if metadata.len() > METADATA_BYTES_MAX {
            return None;
        }
        let Metadata { kind, headers } = Metadata::decode(metadata).ok()?;
        Some(Self { kind, json: body.unwrap_or_default().value, headers })
    }

    /// The value of the envelope's header `name`, which matches in any letter case.
    pub fn header(&self, name: &str) -> Option<Bytes> {
        let mut headers =
            self.headers.iter().filter_map(|header| Header::decode(header.clone()).ok());
        headers
            .find(|header| header.name.eq_ignore_ascii_case(name.as_bytes()))
            .map(|header| header.value)
    }

    /// Encodes the message with its gRPC prefix. A `token` becomes its `accessToken` header.
    pub fn encode(&self, token: Option<Bytes>) -> Bytes {
        let header =
            token.map(|value| Header { name: "accessToken".into(), value }.encode_to_vec());
        frame(&self.kind, header.as_deref(), &self.json, 0)
    }
}

/// Encodes a message of the type `kind`, with its gRPC prefix.
pub fn encode(kind: &str, json: &[u8]) -> Bytes {
    encode_head(kind, json, 0)
}

/// Encodes the start of a message whose JSON is `json` followed by `more` bytes. The caller sends
/// those bytes next, so a large list that many clients share need not be copied.
pub fn encode_head(kind: &str, json: &[u8], more: usize) -> Bytes {
    frame(kind.as_bytes(), None, json, more)
}

/// Writes a [`Payload`] field by field, because prost cannot write a field's length and leave part
/// of its content for later.
fn frame(kind: &[u8], header: Option<&[u8]>, json: &[u8], more: usize) -> Bytes {
    let field_bytes = |content: usize| 1 + prost::length_delimiter_len(content) + content;
    let metadata = field_bytes(kind.len()) + header.map_or(0, |header| field_bytes(header.len()));
    let body = field_bytes(json.len() + more);
    let payload = field_bytes(metadata) + field_bytes(body);

    let mut out = Vec::with_capacity(PREFIX_BYTES + payload - more);
    let open = |out: &mut Vec<u8>, tag: u8, content: usize| {
        out.push(tag << 3 | 2);
        // This fails only for lack of room, and a `Vec` grows.
        let _ = prost::encode_length_delimiter(content, out);
    };
    out.put_u8(0);
    out.put_u32(u32::try_from(payload).unwrap_or(u32::MAX));
    open(&mut out, 2, metadata);
    open(&mut out, 3, kind.len());
    out.put_slice(kind);
    if let Some(header) = header {
        open(&mut out, 7, header.len());
        out.put_slice(header);
    }
    open(&mut out, 3, body);
    open(&mut out, 2, json.len() + more);
    out.put_slice(json);
    out.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_and_its_rest_are_what_prost_would_write() {
        for length in [1, 100, 125, 126, 127, 128, 16_380, 16_384, 3_000_000] {
            let json = Bytes::from(vec![b'x'; length]);
            let payload = Payload {
                metadata: Metadata { kind: "Kind".into(), headers: Vec::new() }
                    .encode_to_vec()
                    .into(),
                body: Some(Any { value: json.clone() }),
            };
            let prefix = [&[0][..], &(payload.encoded_len() as u32).to_be_bytes()].concat();
            let (start, rest) = json.split_at(length / 3);
            let written = [&encode_head("Kind", start, rest.len()), rest].concat();
            assert!(written == [prefix, payload.encode_to_vec()].concat(), "{length}");
        }
    }
}
