//! The flags of a run.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rollcall_client::{ConnectOptions, OptionsError};

use crate::Target;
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

    /// Services in all but the push workloads
    #[arg(long, default_value = "640")]
    pub(crate) services: NonZeroUsize,

    /// Connections in the register and query workloads, each with one request in flight
    #[arg(long, default_value = "64")]
    pub(crate) connections: NonZeroUsize,

    /// Connections that watch the service in the push workloads
    #[arg(long, default_value = "100")]
    pub(crate) subscribers: NonZeroUsize,

    /// Changes a second in the push workloads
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

    /// The servers' port for DNS
    #[arg(long, default_value = "8600")]
    pub(crate) dns_port: u16,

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
            target.credentials = self.connect.servers(Vec::new())?;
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
