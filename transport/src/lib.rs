//! The ways in and out of Rollcall. Each one decodes, calls the registry's handle and encodes.
//!
//! | Module | Job |
//! |---|---|
//! | [`front`] | The threads that serve connections. |
//! | [`grpc`] | Nacos's gRPC protocol, which SDKs from 2.0 on speak. |
//! | [`http`] | Nacos's HTTP API. v1, v2 and v3 are dialects of one set of operations. |
//! | [`peers`] | The QUIC link between the nodes of a cluster. |
//! | [`probe`] | Health checks of persistent instances. |
//! | [`client`] | A client for gRPC and HTTP, which works with any Nacos-compatible server. |
//!
//! A new transport is a [`front::Serve`] function, given to the fronts with its listener.

pub mod client;
mod endpoint;
pub mod front;
pub mod grpc;
pub mod http;
mod json;
pub mod peers;
pub mod probe;
mod state;
mod worker;

pub use endpoint::{Endpoint, EndpointError};
pub use json::encode_hosts;
pub use state::{Member, NodeState, Phase, Report, Role, Standing};
pub use worker::{Stopped, Worker};
