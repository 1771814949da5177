//! Nacos's gRPC protocol: JSON messages in a protobuf envelope, over HTTP/2.
//!
//! A client makes unary calls, and opens one stream on which the server sends it requests. Only
//! the TCP connection ties the two together, so a connection is one task and one session.

mod call;
mod calls;
mod charged_reader;
mod connection;
mod cork;
mod grants;
mod pacing;
mod push_stream;
mod request;
mod response;
mod status;
mod wake_filter;

pub use connection::TRANSPORT;
pub use cork::Corked;

/// The largest message that the server reads, as in Nacos.
pub const MESSAGE_BYTES_MAX: usize = 10 * 1024 * 1024;
