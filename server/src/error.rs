//! Why a command fails, or a node has to stop. Each message is one line that says what to do.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use rollcall_model::{Address, ServiceKey};
use rollcall_transport::peers::WeakSecret;
use rollcall_wire::EndpointError;

use crate::data_dir::DataDirError;
use crate::members::MembersError;
use crate::open_files::TooFewFiles;
use crate::printable;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "--bind {0} lets other hosts change the registry: add --auth on, or --auth off if the network is trusted"
    )]
    AuthUndecided(IpAddr),
    #[error(
        "DNS has no login, so with --auth on it needs --dns-namespaces to say what anyone may see"
    )]
    DnsUndecided,
    #[error("cannot listen for DNS on {address}: {source}; see --bind and --dns-port")]
    ListenForDns { address: SocketAddr, source: io::Error },
    #[error("cannot listen for {protocol} on {address}: {source}; see --bind and --port")]
    Listen { protocol: &'static str, address: SocketAddr, source: io::Error },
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
    #[error("{}", explain(.0, "--server", "--user and ROLLCALL_PASSWORD"))]
    Client(#[from] rollcall_client::Error),
    #[error("cannot read from Nacos: {}", explain(.0, "--from", "--from-user and NACOS_PASSWORD"))]
    Nacos(rollcall_client::Error),
    #[error("{0} items cannot be copied")]
    Skipped(usize),
    #[error("{:?} has no instance at {:?}", .0.as_str(), .1)]
    NoInstance(ServiceKey, Address),
    #[error(transparent)]
    Options(#[from] rollcall_client::OptionsError),
    #[error(transparent)]
    Tls(#[from] rollcall_wire::tls::TlsError),
    #[error("cannot make the administrator's account: {0}")]
    Admin(#[from] rollcall_transport::auth::PasswordError),
    #[error(transparent)]
    Invalid(#[from] rollcall_model::Invalid),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a thread has died, so the node stops rather than serve part of the registry")]
    ThreadDied,
}

/// With the flags that would help, if any would.
fn explain(error: &rollcall_client::Error, address: &str, login: &str) -> String {
    printable(&match error {
        rollcall_client::Error::Refused { code: 403, .. } => format!("{error}; see {login}"),
        rollcall_client::Error::Refused { .. } | rollcall_client::Error::Invalid(_) => {
            error.to_string()
        }
        _ => format!("{error}; see {address}"),
    })
}
