//! Why a node cannot start, or has to stop. Each message is one line that says what to do.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use rollcall_transport::listener::SetupError;
use rollcall_transport::peer::WeakSecret;
use rollcall_wire::EndpointError;

use super::data_dir::DataDirError;
use super::open_files::TooFewFiles;
use crate::cluster::members::MembersError;

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(
        "--bind {0} lets other hosts change the registry: add --auth on, or --auth off if the network is trusted"
    )]
    AuthUndecided(IpAddr),
    #[error(transparent)]
    Transport(#[from] SetupError),
    #[error("cannot use the data directory {path:?}: {source}; see --data-dir")]
    DataDir { path: PathBuf, source: DataDirError },
    #[error("cannot use {path:?} as --cluster-conf: {source}")]
    Members { path: PathBuf, source: MembersError },
    #[error("--grpc-port-offset must lead from --port to another port, from 1 to 65535")]
    GrpcPort,
    #[error(transparent)]
    OpenFiles(#[from] TooFewFiles),
    #[error("invalid --advertise: {0}")]
    Advertise(#[from] EndpointError),
    #[error(
        "a cluster needs a secret: give every node the same ROLLCALL_CLUSTER_SECRET or \
         --cluster-secret-file, made with `openssl rand -hex 32`"
    )]
    NoSecret,
    #[error(transparent)]
    WeakSecret(#[from] WeakSecret),
    #[error("cannot use {path:?}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Tls(#[from] rollcall_wire::tls::TlsError),
    #[error("cannot make the administrator's account: {0}")]
    Admin(#[from] crate::auth::PasswordError),
    #[error(transparent)]
    Invalid(#[from] rollcall_model::Invalid),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a thread has died, so the node stops rather than serve part of the registry")]
    ThreadDied,
}
