//! One real server process, through real sockets.

#![allow(clippy::unwrap_used, clippy::panic)]

mod accounts;
mod addressing;
mod auth;
mod awkward;
mod client;
mod command_line;
mod commands;
mod connections;
mod dns;
mod durable;
mod foreign;
mod grpc;
mod grpc_framing;
mod http;
mod lenient;
mod limits;
mod logins;
mod memory;
mod metrics;
mod probes;
mod restart;
mod secrets;
mod soak;
mod storage;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod udp;
