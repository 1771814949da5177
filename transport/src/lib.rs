//! The ways in and out of Rollcall. Each transport decodes a request, calls the registry and
//! encodes the answer.
//!
//! | Module | Job |
//! |---|---|
//! | [`nacos`] | Nacos's three protocols: gRPC, HTTP, and pushes over UDP. |
//! | [`dns`] | Services as names in DNS. |
//! | [`peer`] | The QUIC link between the nodes of a cluster. |
//! | [`listener`] | What every transport stands on: ports, TLS, limits and threads. |
//! | [`auth`] | How a transport asks who a client is, and what it may do. |
//! | [`budget`] | The bound on the memory that a node holds for its clients. |
//! | [`worker`] | A thread with an event loop of its own. |
//!
//! A module imports only from modules below it in this table.
//!
//! A new transport implements [`listener::Transport`]. `examples/lines` is a whole one.

pub mod auth;
pub mod budget;
pub mod dns;
pub mod listener;
pub mod nacos;
pub mod peer;
pub mod worker;
