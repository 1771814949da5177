//! Real server processes in a cluster.

#![allow(clippy::unwrap_used, clippy::panic)]

mod aliases;
mod churn;
mod clients;
mod crashes;
mod durable;
mod faults;
mod forming;
mod harness;
mod history;
mod loader;
mod replication;
#[path = "../support/mod.rs"]
mod support;
