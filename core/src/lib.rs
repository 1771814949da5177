//! Rollcall's registry, without sockets or files.
//!
//! | Module | Job |
//! |---|---|
//! | [`runtime`] | The threads that run shards, and the [`Registry`] handle that calls them. |
//! | [`shard`] | One partition of the registry: commands and time in, replies and pushes out. |
//! | [`push`] | How a change becomes a list, and when each subscriber is sent it. |
//! | [`replication`] | How a shard's claims reach other nodes, and this node's next run. |
//! | [`store`] | A shard's services and claims, and the rule for which instances are listed. |
//! | [`history`] | Who changed what, and why. |
//! | [`health_check`] | Which node checks each persistent instance, and when. |
//! | [`durable`] | What must survive any crash, as a state machine that the Raft log drives. |
//! | [`liveness`] | When to ping a silent client, and when to give it up. |
//! | [`metrics`] | Each thread's counters and histograms. |
//! | [`date`] | The cluster's own time of day. |
//! | [`layout`] | Which slot and which shard a service belongs to. |
//! | [`time`] | Moments and timers. |
//!
//! A module imports only modules that are below it in this table. Services, instances and the other
//! plain values are in the crate `rollcall-model`. `docs/glossary.md` defines the words.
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
