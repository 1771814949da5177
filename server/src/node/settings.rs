//! The flags of `rollcall serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::{Parser, ValueEnum, value_parser};
use ipnet::IpNet;
use rollcall_core::layout::Layout;
use rollcall_transport::dns::Dns;
use rollcall_transport::listener::{Acceptor, ConnectionLimits};
use rollcall_transport::peer::ClusterSecret;
use rollcall_wire::tls::Certified;
use rollcall_wire::{ContextPath, Endpoint};

use super::NodeError;
use super::administrator::Administrator;
use super::certificates::Certificates;
use super::open_files::Demand;
use crate::auth::Logins;

/// How a node runs.
#[derive(Clone, Debug, Parser)]
pub struct Settings {
    /// The address to listen on. Any but loopback also needs --auth
    #[arg(long, env = "ROLLCALL_BIND", value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    pub bind: IpAddr,

    /// The HTTP port, which SDKs are given. Peers talk on UDP, on this port + 1001
    #[arg(long, env = "ROLLCALL_PORT", default_value_t = Endpoint::DEFAULT_PORT)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(Endpoint::PORT_MAX)))]
    pub port: u16,

    /// How far the gRPC port is from the HTTP port. SDKs need the same number
    #[arg(long, env = "ROLLCALL_GRPC_PORT_OFFSET", value_name = "OFFSET")]
    #[arg(default_value_t = Endpoint::GRPC_OFFSET.into(), allow_negative_numbers = true)]
    grpc_port_offset: i32,

    /// What the path of every HTTP route starts with, or / for nothing. SDKs need the same path
    #[arg(long, env = "ROLLCALL_CONTEXT_PATH", value_name = "PATH", default_value_t)]
    pub context_path: ContextPath,

    /// Where the node keeps its identity, durable data and journal [default: rollcall-data/PORT]
    #[arg(long, env = "ROLLCALL_DATA_DIR", value_name = "DIRECTORY")]
    data_dir: Option<PathBuf>,

    /// A list of the cluster's nodes, as in Nacos's cluster.conf. Without it, the node stands alone
    #[arg(long, env = "ROLLCALL_CLUSTER_CONF", value_name = "FILE")]
    pub cluster_conf: Option<PathBuf>,

    /// This node's entry in that list, if it cannot tell by its own address and port
    #[arg(long, env = "ROLLCALL_ADVERTISE", value_name = "HOST[:PORT]")]
    advertise: Option<String>,

    /// A file with the secret that all nodes share. Or set `ROLLCALL_CLUSTER_SECRET`
    #[arg(long, env = "ROLLCALL_CLUSTER_SECRET_FILE", value_name = "FILE")]
    cluster_secret_file: Option<PathBuf>,

    /// Threads that hold the registry [default: a quarter of the cores]
    #[arg(long, env = "ROLLCALL_SHARDS", value_name = "COUNT", value_parser = thread_count())]
    shards: Option<NonZeroU16>,

    /// Threads that serve connections [default: half of the cores]
    #[arg(long, env = "ROLLCALL_FRONT_THREADS", value_name = "COUNT", value_parser = thread_count())]
    front_threads: Option<NonZeroU16>,

    /// Whether clients must log in [default: off, on loopback only]
    #[arg(
        long,
        env = "ROLLCALL_AUTH",
        value_name = "on|off",
        ignore_case = true,
        hide_possible_values = true
    )]
    auth: Option<Switch>,

    /// A file with the first password of the administrator, "nacos". Or set
    /// `ROLLCALL_ADMIN_PASSWORD` [default: a random one, written to the data directory]
    #[arg(long, env = "ROLLCALL_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    admin_password_file: Option<PathBuf>,

    /// Set the administrator's password even if the account exists
    #[arg(long)]
    reset_admin_password: bool,

    /// How long a login lasts
    #[arg(long, env = "ROLLCALL_TOKEN_TTL", value_name = "SECONDS", default_value = "18000")]
    token_ttl: NonZeroU32,

    /// The certificate, with its chain, in PEM. With it, HTTP and gRPC take only TLS
    #[arg(long, env = "ROLLCALL_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// That certificate's key
    #[arg(long, env = "ROLLCALL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Let in only clients with a certificate from this authority
    #[arg(long, env = "ROLLCALL_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Proxies whose X-Forwarded-For is believed, as addresses or networks with commas
    #[arg(long, env = "ROLLCALL_TRUSTED_PROXIES", value_name = "IP[/BITS]")]
    #[arg(value_delimiter = ',', value_parser = network)]
    trusted_proxies: Vec<IpNet>,

    /// The most connections on each port [default: 100000, or what the limit on open files allows]
    #[arg(long, env = "ROLLCALL_MAX_CONNECTIONS", value_name = "COUNT")]
    max_connections: Option<NonZeroU32>,

    #[command(flatten)]
    pub(super) dns: Dns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), NodeError> {
        match self.auth {
            None if !self.bind.to_canonical().is_loopback() => {
                Err(NodeError::AuthUndecided(self.bind))
            }

            _ => Ok(()),
        }
    }

    pub(crate) fn logins(&self) -> Logins {
        Logins::new(self.auth == Some(Switch::On), Duration::from_secs(self.token_ttl.get().into()))
    }

    /// Returns the settings for the administrator's account, or `None` if the node needs no such
    /// account.
    pub(crate) fn administrator(&self) -> Result<Option<Administrator>, NodeError> {
        let password = secret(self.admin_password_file.as_deref(), "ROLLCALL_ADMIN_PASSWORD")?;
        let is_wanted =
            self.auth == Some(Switch::On) || password.is_some() || self.reset_admin_password;
        Ok(is_wanted.then_some(Administrator { password, is_reset: self.reset_admin_password }))
    }

    pub(crate) fn demand_for_files(&self, tcp_ports: usize) -> Demand {
        Demand {
            threads: usize::from(self.shards().get() + self.front_threads().get()),
            ports: tcp_ports,
            connections_per_port: self.max_connections.map(|count| count.get() as usize),
        }
    }

    pub(crate) fn acceptor(&self, limits: ConnectionLimits) -> Acceptor {
        Acceptor::new(limits, self.trusted_proxies.clone())
    }

    pub(crate) fn certificates(&self) -> Option<Certificates> {
        let own = Certified { certificate: self.tls_cert.clone()?, key: self.tls_key.clone()? };
        Some(Certificates::new(own, self.tls_client_ca.clone()))
    }

    /// The address of the HTTP port.
    pub(crate) fn socket(&self) -> SocketAddr {
        SocketAddr::new(self.bind, self.port)
    }

    pub(crate) fn grpc_port(&self) -> Result<u16, NodeError> {
        let port = Endpoint::grpc_port(self.port, self.grpc_port_offset);
        port.filter(|port| *port != self.port).ok_or(NodeError::GrpcPort)
    }

    /// Returns the data directory. Its default includes the port, so that several nodes can start
    /// in one working directory.
    pub(crate) fn data_dir(&self) -> PathBuf {
        self.data_dir
            .clone()
            .unwrap_or_else(|| Path::new("rollcall-data").join(self.port.to_string()))
    }

    pub(crate) fn advertised(&self) -> Result<Option<Endpoint>, NodeError> {
        Ok(self.advertise.as_ref().map(|text| Endpoint::parse(text, self.port)).transpose()?)
    }

    /// How a node that is in no list of members names itself.
    pub(crate) fn address(&self) -> Result<Endpoint, NodeError> {
        self.advertised()?.map_or_else(|| Ok(Endpoint::new(&self.bind.to_string(), self.port)?), Ok)
    }

    /// Reads the secret from its file or from the environment. No flag takes the secret itself,
    /// because every user of the host can read a command line.
    pub(crate) fn cluster_secret(&self) -> Result<ClusterSecret, NodeError> {
        let text = secret(self.cluster_secret_file.as_deref(), "ROLLCALL_CLUSTER_SECRET")?;
        Ok(ClusterSecret::new(&text.ok_or(NodeError::NoSecret)?)?)
    }

    pub(crate) fn shards(&self) -> NonZeroU16 {
        self.shards.unwrap_or_else(|| share_of_cores(4))
    }

    /// Serving connections takes most of the CPU, so it gets most of the threads.
    pub(crate) fn front_threads(&self) -> NonZeroU16 {
        self.front_threads.unwrap_or_else(|| share_of_cores(2))
    }
}

/// Reads a secret from `file` if one is given, or else from the environment's `variable`.
fn secret(file: Option<&Path>, variable: &str) -> Result<Option<String>, NodeError> {
    let Some(path) = file else { return Ok(std::env::var(variable).ok()) };
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|source| NodeError::File { path: path.into(), source })?;
    Ok(Some(text.trim_start_matches('\u{feff}').into()))
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "expected an IP address, or one with /BITS")
}

fn thread_count() -> impl TypedValueParser<Value = NonZeroU16> {
    value_parser!(u16).range(1..=i64::from(Layout::SLOTS)).try_map(NonZeroU16::try_from)
}

fn share_of_cores(divisor: usize) -> NonZeroU16 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    NonZeroU16::new((cores / divisor).min(Layout::SLOTS.into()) as u16).unwrap_or(NonZeroU16::MIN)
}
