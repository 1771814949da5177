//! What to run, and against what.

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, ValueEnum};
use rollcall_transport::Endpoint;
use rollcall_transport::client::{ConnectOptions, OptionsError, Servers};
use serde::Serialize;

use crate::fleet::Shape;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// A server, as NAME=ADDRESS or just ADDRESS. Repeat it to compare others with the first.
    /// Append ",ADDRESS" to read from another node than is written to, and "@PID" for CPU figures
    #[arg(long = "server", value_name = "SERVER", default_value = "127.0.0.1:8848")]
    servers: Vec<Target>,

    /// A running `rollcall-bench floor`, in the same form. What it answers is not checked
    #[arg(long, value_name = "SERVER")]
    floor: Option<Target>,

    /// How long each round is measured, after a warm-up of a fifth as long
    #[arg(long, default_value = "10", value_parser = seconds)]
    pub(crate) seconds: Duration,

    /// How often each server runs each workload
    #[arg(long, default_value = "3")]
    pub(crate) rounds: NonZeroU32,

    #[command(flatten)]
    pub(crate) shape: Shape,

    /// Services in the register and query workloads
    #[arg(long, default_value = "640")]
    pub(crate) services: NonZeroUsize,

    /// Connections in the register and query workloads, each with one request in flight
    #[arg(long, default_value = "64")]
    pub(crate) connections: NonZeroUsize,

    /// Connections that watch the service in the push workload
    #[arg(long, default_value = "100")]
    pub(crate) subscribers: NonZeroUsize,

    /// Changes a second in the push workload
    #[arg(long, default_value = "20")]
    pub(crate) rate: NonZeroU32,

    /// First measure CPU at rest, and memory for each connection and instance. It needs newly
    /// started servers, and their PIDs
    #[arg(long)]
    pub(crate) footprint: bool,

    /// The connections that the footprint is measured with
    #[arg(long, default_value = "2000")]
    pub(crate) idle_connections: NonZeroUsize,

    /// The services that the footprint is measured with
    #[arg(long, default_value = "50000")]
    pub(crate) held_services: NonZeroUsize,

    /// A directory on the servers' disk. Its rate of syncs is shown beside persistent registrations
    #[arg(long, value_name = "DIRECTORY")]
    pub(crate) disk: Option<PathBuf>,

    /// Threads that make the load
    #[arg(long, default_value = "1")]
    pub(crate) threads: NonZeroUsize,

    /// Decides the timing of changes and the order of queries
    #[arg(long, default_value = "1")]
    pub(crate) seed: u64,

    #[command(flatten)]
    connect: ConnectOptions,
}

impl Options {
    /// Gives each server a login of its own.
    pub(crate) fn prepare(mut self) -> Result<Self, OptionsError> {
        for target in &mut self.servers {
            target.way_in = self.connect.servers(Vec::new())?;
        }
        self.floor.iter_mut().for_each(|floor| floor.is_floor = true);
        Ok(self)
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Target> {
        self.servers.iter().chain(&self.floor)
    }

    pub(crate) fn warm_up(&self) -> Duration {
        self.seconds / 5
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.1 to 86400")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// The time from sending a change to each subscriber's receipt of it
    Push,
    /// The same with ten times the subscribers
    WidePush,
    /// The same as push, while a service with ten times the subscribers churns
    QuietPush,
    /// Registrations over gRPC, each with a new weight
    GrpcRegister,
    /// Queries over gRPC
    GrpcQuery,
    /// Registrations over HTTP, each with a new weight
    HttpRegister,
    /// Instance lists over HTTP
    HttpQuery,
    /// Registrations of persistent instances over gRPC, each with a new weight
    PersistentRegister,
}

impl Workload {
    pub(crate) const USUAL: [Self; 6] = [
        Self::Push,
        Self::GrpcRegister,
        Self::GrpcQuery,
        Self::HttpRegister,
        Self::HttpQuery,
        Self::PersistentRegister,
    ];
    /// Registering over HTTP comes last, because its instances go on expiring for a while.
    pub(crate) const COMPARED: [Self; 7] = [
        Self::Push,
        Self::WidePush,
        Self::QuietPush,
        Self::GrpcRegister,
        Self::GrpcQuery,
        Self::HttpQuery,
        Self::HttpRegister,
    ];

    pub(crate) fn is_push(self) -> bool {
        matches!(self, Self::Push | Self::WidePush | Self::QuietPush)
    }

    /// The floor knows one service at a time, and keeps nothing.
    pub(crate) fn has_floor(self) -> bool {
        !matches!(self, Self::QuietPush | Self::PersistentRegister)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// A server under test.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) pid: Option<u32>,
    pub(crate) is_floor: bool,
    writes: Endpoint,
    reads: Endpoint,
    way_in: Servers,
}

impl Target {
    pub(crate) fn writes(&self) -> Servers {
        self.way_in.at(&self.writes)
    }

    pub(crate) fn reads(&self) -> Servers {
        self.way_in.at(&self.reads)
    }
}

impl FromStr for Target {
    type Err = Box<dyn std::error::Error + Send + Sync>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (text, pid) =
            text.split_once('@').map_or((text, None), |(text, pid)| (text, Some(pid)));
        let (name, nodes) = text.split_once('=').unwrap_or((text, text));
        let (writes, reads) = nodes.split_once(',').unwrap_or((nodes, nodes));
        let pid = pid.map(|pid| pid.trim().parse()).transpose()?;
        let (writes, reads) = (writes.parse()?, reads.parse()?);
        Ok(Self {
            name: name.trim().into(),
            pid,
            is_floor: false,
            writes,
            reads,
            way_in: Servers::default(),
        })
    }
}
