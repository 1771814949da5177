//! How the group runs tasks. In tests, the simulation's scheduler takes tokio's place.

#[cfg(not(test))]
pub(super) use {
    openraft::impls::TokioRuntime as Runtime,
    tokio::task::{spawn_blocking, spawn_local},
};

#[cfg(test)]
pub(super) use super::simulation::scheduler::{Runtime, spawn_blocking, spawn_local};
