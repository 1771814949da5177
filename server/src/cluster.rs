//! The nodes of a cluster: which there are, which are in reach, and how clients are spread over them.

pub(crate) mod balance;
pub(crate) mod members;
mod state;
mod topology;

pub(crate) use state::{Member, NodeState, RaftStatus, Report, Role, targets};
pub(crate) use topology::Topology;
