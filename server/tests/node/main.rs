//! One real server process, through real sockets.

#![allow(clippy::unwrap_used, clippy::panic)]

mod client;
mod command_line;
mod grpc;
mod grpc_framing;
mod http;
mod restart;
mod soak;
#[path = "../support/mod.rs"]
mod support;
