//! Nacos's gRPC protocol: JSON messages in a protobuf envelope, over HTTP/2.
//!
//! A client makes unary calls, and opens one stream on which the server sends it requests. Only
//! the TCP connection ties the two together, so a connection is one task and one session.

mod call;
mod calls;
mod connection;
mod cork;
pub(crate) mod framing;
mod grants;
mod pacing;
mod push_stream;
pub(crate) mod reader;
mod request;
mod response;
mod wake_filter;

pub use connection::TRANSPORT;
pub use cork::Corked;
pub use framing::encode;

/// The path of unary calls.
pub const CALL_PATH: &str = "/Request/request";
/// The path of the stream that carries pushes.
pub const STREAM_PATH: &str = "/BiRequestStream/requestBiStream";
/// The largest message that the server reads, as in Nacos.
pub const MESSAGE_BYTES_MAX: usize = 10 * 1024 * 1024;
