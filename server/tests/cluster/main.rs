//! Real server processes in a cluster.

#![allow(clippy::unwrap_used, clippy::panic)]

mod aliases;
mod behind;
mod churn;
mod clients;
mod clocks;
mod crashes;
mod cuts;
mod durable;
mod faults;
mod forming;
mod harness;
mod history;
mod loader;
mod replication;
#[path = "../support/mod.rs"]
mod support;
