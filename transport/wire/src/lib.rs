//! What a Nacos client and a Nacos server must agree on: how a server is addressed, and how
//! messages are written. Rollcall's server and its client both use this crate.

#![warn(missing_docs)]

mod checker;
mod context_path;
mod endpoint;
pub mod grpc;
pub mod json;
pub mod tls;

pub use checker::checker_request;
pub use context_path::{ContextPath, ContextPathError};
pub use endpoint::{Endpoint, EndpointError, authority};
