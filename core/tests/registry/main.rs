//! One node's registry, driven through its public interface.

#![allow(clippy::unwrap_used, clippy::panic)]

mod against_model;
mod closed_sessions;
mod durable;
mod harness;
mod health_checks;
mod history;
mod leases;
mod pushes;
mod threads;
mod window;
