//! The flags of the DNS transport.

use std::num::NonZeroU16;

use rollcall_model::{Invalid, Namespace};

/// The DNS transport, as its flags describe it. Without a port it is off.
#[derive(Clone, Debug, clap::Args)]
pub struct Dns {
    /// The port for DNS queries, over UDP and TCP [default: no DNS]
    #[arg(long, env = "ROLLCALL_DNS_PORT", value_name = "PORT")]
    pub(super) dns_port: Option<NonZeroU16>,

    /// The namespaces that DNS answers for, with commas [default: all, if auth is off]
    #[arg(long, env = "ROLLCALL_DNS_NAMESPACES", value_name = "ID", requires = "dns_port")]
    #[arg(value_delimiter = ',')]
    dns_namespaces: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SettingsError {
    #[error(
        "DNS has no login, so with --auth on it needs --dns-namespaces to say what anyone may see"
    )]
    Undecided,
    #[error(transparent)]
    Namespace(#[from] Invalid),
}

/// The namespaces that DNS answers for.
#[derive(Debug)]
pub(super) struct Zone {
    /// `None` stands for all namespaces.
    pub(super) namespaces: Option<Vec<String>>,
}

impl Dns {
    pub(super) fn zone(&self, is_auth_on: bool) -> Result<Zone, SettingsError> {
        let ids = self.dns_namespaces.iter().map(|id| id.trim()).filter(|id| !id.is_empty());
        let ids = ids.map(|id| Namespace::check_id(id).map(String::from));
        match ids.collect::<Result<Vec<_>, _>>()? {
            ids if !ids.is_empty() => Ok(Zone { namespaces: Some(ids) }),
            _ if is_auth_on => Err(SettingsError::Undecided),
            _ => Ok(Zone { namespaces: None }),
        }
    }
}
