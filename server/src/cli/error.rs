//! Why a command fails. Each message is one line that says what to do.

use std::io;
use std::path::PathBuf;

use rollcall_model::{Address, ServiceKey};

use super::printable;
use crate::node::NodeError;

/// Why a command has failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Node(#[from] NodeError),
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
    #[error(transparent)]
    Invalid(#[from] rollcall_model::Invalid),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Describes `error`, and points to the `address` or `login` flags if they could be the cause.
fn explain(error: &rollcall_client::Error, address: &str, login: &str) -> String {
    printable(&match error {
        rollcall_client::Error::Refused { code: 403, .. } => format!("{error}; see {login}"),
        rollcall_client::Error::Refused { .. } | rollcall_client::Error::Invalid(_) => {
            error.to_string()
        }
        _ => format!("{error}; see {address}"),
    })
}
