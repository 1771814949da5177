//! Why a node does not start, or has to stop. Each message is one line that says what to do.

use std::io;
use std::net::{IpAddr, SocketAddr};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "--bind {0} lets other hosts change the registry: add --auth off if the network is trusted"
    )]
    AuthUndecided(IpAddr),
    #[error("this version does not support {0}")]
    Unsupported(&'static str),
    #[error("cannot listen for {protocol} on {address}: {source}; see --bind and --port")]
    Listen { protocol: &'static str, address: SocketAddr, source: io::Error },
    #[error("cannot start: {0}")]
    Start(#[from] io::Error),
    #[error("a thread has died, so the node stops rather than serve part of the registry")]
    ThreadDied,
}
