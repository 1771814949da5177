//! One node's registry, driven through its public interface.

#![allow(clippy::unwrap_used, clippy::panic)]

mod against_model;
mod harness;
mod leases;
mod pushes;
mod threads;
mod window;
