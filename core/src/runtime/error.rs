//! Why a call to the registry fails.

use serde::{Deserialize, Serialize};

use crate::durable::Rejection;
use crate::shard::PersistentService;

/// A change was not made, or not confirmed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl From<PersistentService> for Error {
    fn from(PersistentService(service): PersistentService) -> Self {
        Rejection::PersistentService(service).into()
    }
}

/// Why the node cannot serve a call at present. The caller may try again. Except after
/// [`Unconfirmed`](Self::Unconfirmed), nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Unavailable {
    #[error("the server is overloaded; try again")]
    Overloaded,
    #[error("the server is still catching up with its cluster; try another")]
    Starting,
    #[error("the server is behind its cluster, because {0}; try another")]
    Behind(Lag),
    #[error("the server is stopping; try another")]
    Stopping,
    #[error("no quorum: a durable write needs a majority of the cluster's nodes")]
    NoQuorum,
    #[error("no quorum yet: durable writes begin once all listed nodes have met")]
    NotFormed,
    #[error("this node's durable data belongs to another cluster than that of its peers")]
    Foreign,
    #[error("the server's disk is full")]
    DiskFull,
    #[error("no quorum confirmed the write to disk in time; it may or may not take effect")]
    Unconfirmed,
}

impl Unavailable {
    /// Whether only durable writes are affected.
    pub fn is_durable_only(self) -> bool {
        !matches!(self, Self::Overloaded | Self::Starting | Self::Behind(_) | Self::Stopping)
    }
}

/// Why a node lacks data that its cluster has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Lag {
    #[error("it has been paused")]
    Paused,
    #[error("its disk is full")]
    DiskFull,
    #[error("its data directory belongs to another cluster, and has to be emptied")]
    Foreign,
    #[error("it and a peer hold the data of two clusters; empty the directory of the unwanted one")]
    Rivalry,
    #[error(
        "it lacks durable writes and hears no leader; if most disks are lost, see `rollcall recover`"
    )]
    NoLeader,
    /// The node is merely behind. A reason that only a later release knows is also read as this
    /// one.
    #[error("it has not received the latest durable writes")]
    #[serde(other)]
    Slow,
}
