//! Real server processes in a cluster.

#![allow(clippy::unwrap_used, clippy::panic)]

mod churn;
mod clients;
mod crashes;
mod durable;
mod faults;
mod forming;
mod harness;
mod history;
mod replication;
#[path = "../support/mod.rs"]
mod support;
