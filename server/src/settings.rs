//! The flags of `rollcall serve`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use clap::builder::TypedValueParser;
use clap::{Parser, ValueEnum, value_parser};
use rollcall_core::layout::Layout;
use rollcall_transport::Endpoint;
use rollcall_transport::peers::ClusterSecret;

use crate::Error;

/// How a node runs.
#[derive(Clone, Debug, Parser)]
pub struct Settings {
    /// The address to listen on. Any but loopback also needs --auth
    #[arg(long, env = "ROLLCALL_BIND", value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    pub bind: IpAddr,

    /// The HTTP port, which SDKs are given. gRPC is on this port + 1000, and peers on UDP + 1001
    #[arg(long, env = "ROLLCALL_PORT", default_value_t = Endpoint::DEFAULT_PORT)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(Endpoint::PORT_MAX)))]
    pub port: u16,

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

    /// Whether clients must log in. This version supports only "off"
    #[arg(
        long,
        env = "ROLLCALL_AUTH",
        value_name = "on|off",
        ignore_case = true,
        hide_possible_values = true
    )]
    auth: Option<Switch>,

    /// The port for DNS queries. This version refuses it
    #[arg(long, env = "ROLLCALL_DNS_PORT", value_name = "PORT")]
    dns_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.auth {
            Some(Switch::On) => Err(Error::Unsupported("--auth on")),
            None if !self.bind.to_canonical().is_loopback() => Err(Error::AuthUndecided(self.bind)),
            _ if self.dns_port.is_some() => Err(Error::Unsupported("--dns-port")),
            _ => Ok(()),
        }
    }

    /// The address of the port that is `offset` above the HTTP port.
    pub(crate) fn socket(&self, offset: u16) -> SocketAddr {
        SocketAddr::new(self.bind, self.port + offset)
    }

    /// Calls `bind` on that address, and names it if that fails.
    pub(crate) fn listen<T>(
        &self,
        protocol: &'static str,
        offset: u16,
        bind: impl FnOnce(SocketAddr) -> io::Result<T>,
    ) -> Result<T, Error> {
        let address = self.socket(offset);
        bind(address).map_err(|source| Error::Listen { protocol, address, source })
    }

    /// The port is part of the default, so that several nodes can start in one directory.
    pub(crate) fn data_dir(&self) -> PathBuf {
        self.data_dir
            .clone()
            .unwrap_or_else(|| Path::new("rollcall-data").join(self.port.to_string()))
    }

    pub(crate) fn advertised(&self) -> Result<Option<Endpoint>, Error> {
        Ok(self.advertise.as_ref().map(|text| Endpoint::parse(text, self.port)).transpose()?)
    }

    /// How a node that is in no list of members names itself.
    pub(crate) fn address(&self) -> Result<Endpoint, Error> {
        self.advertised()?.map_or_else(|| Ok(Endpoint::new(&self.bind.to_string(), self.port)?), Ok)
    }

    /// It has no flag of its own, which every user of the host could read.
    pub(crate) fn cluster_secret(&self) -> Result<ClusterSecret, Error> {
        let text = match &self.cluster_secret_file {
            Some(path) => std::fs::read_to_string(path)
                .map_err(|source| Error::SecretFile { path: path.clone(), source })?,
            None => std::env::var("ROLLCALL_CLUSTER_SECRET").map_err(|_| Error::NoSecret)?,
        };
        Ok(ClusterSecret::new(&text)?)
    }

    pub(crate) fn shards(&self) -> NonZeroU16 {
        self.shards.unwrap_or_else(|| share_of_cores(4))
    }

    /// Serving connections takes most of the CPU, so it gets most of the threads.
    pub(crate) fn front_threads(&self) -> NonZeroU16 {
        self.front_threads.unwrap_or_else(|| share_of_cores(2))
    }
}

fn thread_count() -> impl TypedValueParser<Value = NonZeroU16> {
    value_parser!(u16).range(1..=i64::from(Layout::SLOTS)).try_map(NonZeroU16::try_from)
}

fn share_of_cores(divisor: usize) -> NonZeroU16 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    NonZeroU16::new((cores / divisor).min(Layout::SLOTS.into()) as u16).unwrap_or(NonZeroU16::MIN)
}
