//! What every transport stands on: ports, TLS, limits on connections, and threads.
//!
//! A [`Transport`] says in [`Setup`] which ports and threads it needs. Each connection to one of
//! its TCP ports passes the [`Acceptor`], and is then served by the port's [`Protocol`] on one of
//! the front threads. There, a [`Front`] gives the protocol the registry and the [`NodeContext`].

mod acceptor;
mod admission;
mod context;
pub mod directory;
mod fronts;
mod protocol;
mod serving;
mod setup;

pub use acceptor::Acceptor;
pub use admission::ConnectionLimits;
pub use context::{Front, NodeContext};
pub use fronts::{Fronts, Listener, SHRINK_INTERVAL, spawn, wake_after_io};
pub use protocol::{Protocol, TurnedAway};
pub use rollcall_wire::tls::Socket;
pub use serving::{Phase, ServingState};
pub use setup::{ConnectedSetup, Port, Setup, SetupError, Transport};
