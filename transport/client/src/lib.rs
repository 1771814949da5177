//! A client for any Nacos-compatible server.
//!
//! [`Client`] speaks gRPC and [`HttpClient`] speaks HTTP. Both fail over among their servers and
//! keep their registrations alive until they are dropped. [`Connection`] is one gRPC connection
//! with none of that, for sending messages by hand. Names and instances are in [`model`].
//!
//! ```no_run
//! # async fn watch() -> Result<(), Box<dyn std::error::Error>> {
//! use rollcall_client::Client;
//! use rollcall_client::model::{Filter, ServiceKey};
//!
//! let client = Client::connect(vec!["127.0.0.1:8848".parse()?]).await?;
//! let pay = ServiceKey::new("", "", "pay")?;
//! let mut subscription = client.subscribe(&pay, &Filter::default()).await?;
//! while let Some(list) = subscription.next().await {
//!     println!("{} instances", list.instances()?.len());
//! }
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod beats;
mod connection;
mod connector;
mod envelope;
mod events;
mod grpc;
mod http;
mod list;
mod login;
mod login_check;
#[cfg(feature = "clap")]
mod options;
mod params;
mod pool;
pub mod requests;
mod servers;
mod session;
mod subscription;
mod supervisor;
mod wanted;

use std::time::Duration;

pub use ::http::{Method, StatusCode};
pub use connection::{Connection, ServerRequests};
pub use events::{SentEvent, SentEvents};
pub use grpc::Client;
pub use http::HttpClient;
pub use list::{Hosts, List, ServiceNames};
#[cfg(feature = "clap")]
pub use options::{ConnectOptions, OptionsError};
pub use params::Params;
pub use rollcall_model as model;
pub use rollcall_wire::grpc::Message;
pub use rollcall_wire::json::Malformed;
pub use rollcall_wire::{ContextPath, ContextPathError, Endpoint, EndpointError, tls};
pub use servers::Servers;
pub use subscription::Subscription;

/// How long an operation may take, reconnecting included.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the client waits before it repeats a call after a [transient](Error::is_transient)
/// error.
pub const RETRY_WAIT: Duration = Duration::from_millis(50);
/// How long one server has to accept a connection or answer a health check.
const SERVER_TIMEOUT: Duration = Duration::from_secs(3);

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The list of servers is empty.
    #[error("no server was given")]
    NoServers,
    /// A server's HTTP port plus this offset is not a port.
    #[error("the gRPC port offset {0} leads to no port from 1 to 65535")]
    GrpcOffset(i32),
    /// A server answered with an error.
    #[error("the server refused with code {code}: {message}")]
    Refused {
        /// The HTTP status, Nacos's `errorCode` or the gRPC status. A failed login or a missing
        /// permission is 403.
        code: i64,
        /// The server's explanation.
        message: String,
    },
    /// No server answered in time. The operation may still have taken effect.
    #[error("the server did not answer in time")]
    Timeout,
    /// A server's answer is not the JSON that was expected.
    #[error("cannot read the server's answer: {0}")]
    Malformed(#[from] Malformed),
    /// A server's answer holds a name or value that is not valid.
    #[error("the server sent a value that is not valid: {0}")]
    Invalid(#[from] rollcall_model::Invalid),
    /// A connection could not be made, or it broke.
    #[error("the connection failed: {0}")]
    Connection(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    fn connection(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Connection(cause.into())
    }

    /// Whether a new login may help. That is so for every 403, but for the one with which Nacos
    /// says that it knows the user, who lacks a permission.
    fn is_token_refusal(&self) -> bool {
        let Self::Refused { code: 403, message } = self else { return false };
        !message.contains("authorization failed")
    }

    /// Whether the operation may succeed on another connection, or a little later.
    pub fn is_transient(&self) -> bool {
        /// gRPC's status for a server that cannot serve. Of Nacos's codes below, 300 is a server
        /// that is starting, 301 a connection that is not set up, and -401 a client that the server
        /// does not know, as happens just after a setup. 503 is HTTP's.
        const UNAVAILABLE: i64 = 14;
        matches!(
            self,
            Self::Connection(_)
                | Self::Timeout
                | Self::Refused { code: UNAVAILABLE | -401 | 300 | 301 | 503, .. }
        )
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Error::Timeout))
}

/// Ends a background task when its owner is dropped.
#[derive(Debug)]
struct Task(tokio::task::AbortHandle);

impl Task {
    fn spawn(work: impl Future<Output: Send> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
