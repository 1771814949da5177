//! The flags by which a command reaches a server, logs in to it, and trusts it.

use std::path::PathBuf;

use rollcall_wire::tls::{Certified, TlsError};
use rollcall_wire::{ContextPath, Endpoint, tls};

use super::Servers;

/// Flags for the context path, gRPC port, login and TLS, to flatten into a command's own.
///
/// The password comes from `ROLLCALL_PASSWORD`. It has no flag, because every user of a host can
/// read a command line.
#[derive(Clone, Debug, clap::Args)]
pub struct ConnectOptions {
    /// The server's --context-path
    #[arg(long, env = "ROLLCALL_CONTEXT_PATH", value_name = "PATH", default_value_t)]
    context_path: ContextPath,

    /// The server's --grpc-port-offset
    #[arg(long, env = "ROLLCALL_GRPC_PORT_OFFSET", value_name = "OFFSET")]
    #[arg(default_value_t = Endpoint::GRPC_OFFSET.into(), allow_negative_numbers = true)]
    grpc_port_offset: i32,

    /// Log in as this user, with the password in `ROLLCALL_PASSWORD` [default: nacos, if that is set]
    #[arg(long, env = "ROLLCALL_USER", value_name = "NAME")]
    user: Option<String>,

    /// Connect with TLS, and trust the certificates in this PEM file
    #[arg(long, env = "ROLLCALL_CA", value_name = "FILE")]
    ca: Option<PathBuf>,

    /// A client certificate, for a server that asks for one
    #[arg(long, env = "ROLLCALL_CERT", value_name = "FILE", requires_all = ["ca", "key"])]
    cert: Option<PathBuf>,

    /// That certificate's key
    #[arg(long, env = "ROLLCALL_KEY", value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

/// Why [`ConnectOptions`] cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OptionsError {
    /// A user was named, but `ROLLCALL_PASSWORD` is not set.
    #[error("--user needs a password in ROLLCALL_PASSWORD")]
    NoPassword,
    /// A certificate or key cannot be used.
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl ConnectOptions {
    /// The user to log in as, if there is a password.
    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or(rollcall_model::ADMIN)
    }
    /// Applies the options to `endpoints`. It reads the password and the TLS files.
    pub fn servers(&self, endpoints: Vec<Endpoint>) -> Result<Servers, OptionsError> {
        let mut servers = Servers::from(endpoints)
            .with_context_path(self.context_path.clone())
            .with_grpc_offset(self.grpc_port_offset);
        let password = std::env::var("ROLLCALL_PASSWORD").ok().filter(|text| !text.is_empty());
        match (&self.user, password) {
            (None, None) => {}
            (Some(_), None) => return Err(OptionsError::NoPassword),
            (_, Some(password)) => {
                servers = servers.with_login(self.user(), &password);
            }
        }
        if let Some(authority) = &self.ca {
            let own = self
                .cert
                .clone()
                .zip(self.key.clone())
                .map(|(certificate, key)| Certified { certificate, key });
            servers = servers.with_tls(tls::client_config(authority, own.as_ref())?);
        }
        Ok(servers)
    }
}
