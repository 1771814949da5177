//! The headers that start a gRPC response, and the status that ends it.

use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use rollcall_wire::grpc::{
    CALL_PATH, GRPC_CONTENT_TYPE, GRPC_MESSAGE, GRPC_STATUS, ReadError, STREAM_PATH,
};

use crate::budget::Evicted;
use crate::listener::TurnedAway;

/// A fault below Nacos's messages, which ends a stream with a gRPC status.
#[derive(Debug, thiserror::Error)]
pub(super) enum StreamError {
    #[error("no such method: there are {CALL_PATH} and {STREAM_PATH}")]
    Method,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the message did not arrive within {0:?}")]
    Slow(Duration),
    #[error(transparent)]
    Evicted(#[from] Evicted),
    #[error(transparent)]
    TurnedAway(#[from] TurnedAway),
    #[error("the server is closing the connection")]
    Closing,
    #[error(transparent)]
    Http2(#[from] h2::Error),
}

impl StreamError {
    pub(super) fn to_trailers(&self) -> HeaderMap {
        let code: u16 = match self {
            Self::Slow(_) => 4,
            Self::Read(ReadError::TooLarge(_)) => 8,
            Self::Method | Self::Read(ReadError::Compressed) => 12,
            Self::Read(ReadError::Malformed | ReadError::Http2(_)) | Self::Http2(_) => 13,
            Self::Evicted(_) | Self::TurnedAway(_) | Self::Closing => 14,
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
