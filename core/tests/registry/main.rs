//! One node's registry, driven through its public interface.

#![allow(clippy::unwrap_used, clippy::panic)]

mod against_model;
mod durable;
mod harness;
mod history;
mod leases;
mod partings;
mod probes;
mod pushes;
mod threads;
mod window;
