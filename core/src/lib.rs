//! Rollcall's registry, without sockets or files.
//!
//! | Module | Job |
//! |---|---|
//! | [`shard`] | One partition of the registry: commands and time in, replies and pushes out. |
//! | [`replication`] | How a shard's data reaches other nodes, and the node's own next run. |
//! | [`durable`] | What must survive any crash, as a state machine that a log drives. |
//! | [`history`] | Who changed what, and why. |
//! | [`client`] | What is tracked for one connected client: its pushes and its silence. |
//! | [`runtime`] | The threads that run shards, and the [`Registry`] handle that calls them. |
//!
//! Only [`runtime`] reads a clock or starts a thread. The rest is told the time, so tests replay
//! it exactly.

pub mod date;
pub mod durable;
pub mod health_check;
pub mod history;
pub mod layout;
pub mod liveness;
pub mod metrics;
pub mod push;
pub mod replication;
pub mod runtime;
pub mod shard;
mod shrink;
pub mod store;
pub mod time;

pub use runtime::{Error, Registry, Session, Unavailable};
