//! The flags of `rollcall serve`.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;

use clap::builder::TypedValueParser;
use clap::{Parser, ValueEnum, value_parser};
use rollcall_core::shard::Layout;
use rollcall_transport::Endpoint;

use crate::Error;

/// How a node runs.
#[derive(Clone, Debug, Parser)]
pub struct Settings {
    /// The address to listen on. Any but loopback also needs --auth
    #[arg(long, env = "ROLLCALL_BIND", value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    pub bind: IpAddr,

    /// The HTTP port, which SDKs are given. gRPC is on this port + 1000
    #[arg(long, env = "ROLLCALL_PORT", default_value_t = Endpoint::DEFAULT_PORT)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(Endpoint::PORT_MAX)))]
    pub port: u16,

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
