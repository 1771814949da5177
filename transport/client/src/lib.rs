//! A client for any Nacos-compatible server.
//!
//! [`Client`] speaks gRPC and [`HttpClient`] speaks HTTP. Both fail over among their servers and
//! keep their registrations alive until they are dropped. [`Connection`] is one gRPC connection
//! with none of that, for sending messages by hand.
//!
//! ```no_run
//! # async fn watch() -> Result<(), Box<dyn std::error::Error>> {
//! use rollcall_model::{Filter, ServiceKey};
//! use rollcall_client::Client;
//!
//! let client = Client::connect(vec!["127.0.0.1:8848".parse()?]).await?;
//! let pay = ServiceKey::new("", "", "pay")?;
//! let mut subscription = client.subscribe(&pay, &Filter::default()).await?;
//! while let Some(list) = subscription.next().await {
//!     println!("{} instances", list.instances()?.len());
//! }
//! # Ok(()) }
//! ```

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

pub use ::http::Method;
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
pub use rollcall_wire::{ContextPath, Endpoint, tls};
pub use servers::Servers;
pub use subscription::Subscription;

/// How long an operation may take, reconnecting included.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The wait after a refusal that may pass.
pub const RETRY_WAIT: Duration = Duration::from_millis(50);
/// How long one server has to accept a connection or answer a health check.
const SERVER_TIMEOUT: Duration = Duration::from_secs(3);

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no server was given")]
    NoServers,
    #[error("the gRPC port offset {0} leads to no port from 1 to 65535")]
    GrpcOffset(i32),
    #[error("the server refused with code {code}: {message}")]
    Refused { code: i64, message: String },
    #[error("the server did not answer in time")]
    Timeout,
    #[error("cannot read the server's answer: {0}")]
    Malformed(#[from] Malformed),
    #[error("the server sent a value that is not valid: {0}")]
    Invalid(#[from] rollcall_model::Invalid),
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
        matches!(self, Self::Refused { code: 403, message } if !message.contains("authorization failed"))
    }

    /// Whether another connection, or a later try, may do better.
    pub fn is_transient(&self) -> bool {
        /// gRPC's status. The other codes are Nacos's, which says -401 just after a setup.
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
