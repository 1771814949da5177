//! The ways in and out of Rollcall. Each one decodes, calls the registry's handle and encodes.
//!
//! | Module | Job |
//! |---|---|
//! | [`front`] | The threads that serve connections. |
//! | [`office`] | The thread that answers operators. |
//! | [`auth`], [`tls`] | Who a client is, and what it may do. |
//! | [`grpc`] | Nacos's gRPC protocol, which SDKs from 2.0 on speak. |
//! | [`http`] | Nacos's HTTP API. v1, v2 and v3 are dialects of one set of operations. |
//! | [`udp`] | Pushes to 1.x SDKs. |
//! | [`dns`] | Services as names in DNS. |
//! | [`peers`] | The QUIC link between the nodes of a cluster. |
//! | [`probe`] | Health checks of persistent instances. |
//! | [`client`] | A client for gRPC and HTTP, which works with any Nacos-compatible server. |
//!
//! A new transport is a [`front::Transport`], given to the fronts with its listener.

pub mod auth;
mod budget;
mod context;
mod directory;
pub mod dns;
pub mod front;
pub mod grpc;
mod host;
pub mod http;
mod lazy_timeout;
mod list_head;
pub mod office;
mod outgoing;
pub mod peers;
pub mod probe;
mod samples;
mod scatter_gather;
mod state;
pub mod udp;
mod weights;
mod worker;

pub use context::NodeContext;
pub use state::{Member, NodeState, Phase, RaftStatus, Report, Role, targets};
pub use worker::{Stopped, Worker};

/// The answer to any request for configuration.
const NO_CONFIG_CENTRE: &str =
    "Rollcall is a service registry only: it has no configuration centre";
