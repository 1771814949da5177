//! Nacos's gRPC messages: JSON in a protobuf envelope, in gRPC's length-prefixed frames.

mod framing;
mod reader;

pub use framing::{GRPC_CONTENT_TYPE, GRPC_MESSAGE, GRPC_STATUS, Message, encode, encode_head};
pub use reader::{ReadError, Reader};

/// The path of unary calls.
pub const CALL_PATH: &str = "/Request/request";
/// The path of the stream that carries pushes.
pub const STREAM_PATH: &str = "/BiRequestStream/requestBiStream";
