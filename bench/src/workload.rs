//! The workloads by name.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use crate::push::{self, PushScenario, storm};
use crate::throughput::{Protocol, Write, query, register};
use crate::{Error, Measurement, Options, Target, reconnect};

/// A wide push and a storm have this many times the subscribers of a plain push.
const WIDE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// The time from sending a change to each subscriber's receipt of it
    Push,
    /// The same as push, with ten times the subscribers
    WidePush,
    /// The same as push, while a service with ten times the subscribers churns
    QuietPush,
    /// The same as push, over UDP
    UdpPush,
    /// The same as push, where changes start a new instance and stop an old one in turn
    Deploy,
    /// The time from registering in a new service until each fuzzy watch hears of it
    FuzzyWatch,
    /// Registrations over gRPC, each with a new weight
    GrpcRegister,
    /// Queries over gRPC
    GrpcQuery,
    /// Registrations over HTTP, each with a new weight
    HttpRegister,
    /// Instance lists over HTTP
    HttpQuery,
    /// Beats over HTTP
    HttpBeat,
    /// Queries for addresses in DNS
    DnsQuery,
    /// Registrations of persistent instances over gRPC, each with a new weight
    PersistentRegister,
    /// A client for each instance reconnects at once, registers, and waits for its service's list
    Reconnect,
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
    /// The workloads of `compare`. Registering over HTTP comes last, because its instances go on
    /// expiring for a while.
    pub(crate) const COMPARED: [Self; 7] = [
        Self::Push,
        Self::WidePush,
        Self::QuietPush,
        Self::GrpcRegister,
        Self::GrpcQuery,
        Self::HttpQuery,
        Self::HttpRegister,
    ];

    /// Whether the workload is judged by its latency rather than its rate.
    pub(crate) fn is_push(self) -> bool {
        use Workload::*;
        matches!(self, Push | WidePush | QuietPush | UdpPush | Deploy | FuzzyWatch)
    }

    /// Whether the floor can run this workload. It knows one service at a time, and stores nothing.
    pub(crate) fn has_floor(self) -> bool {
        use Workload::*;
        matches!(
            self,
            Push | WidePush | GrpcRegister | GrpcQuery | HttpRegister | HttpQuery | HttpBeat
        )
    }

    /// Runs one round.
    pub(crate) async fn run(
        self,
        target: &Target,
        options: &Options,
    ) -> Result<Measurement, Error> {
        let subscribers = options.subscribers.get();
        let push = |scenario, subscribers| push::run(scenario, subscribers, target, options);
        match self {
            Self::Push => push(PushScenario::Weights, subscribers).await,
            Self::WidePush => push(PushScenario::Weights, subscribers * WIDE).await,
            Self::QuietPush => {
                let quiet = push(PushScenario::Weights, subscribers);
                storm::during(target, options, subscribers * WIDE, quiet).await
            }
            Self::UdpPush => push(PushScenario::Udp, subscribers).await,
            Self::Deploy => push(PushScenario::Deploy, subscribers).await,
            Self::FuzzyWatch => push(PushScenario::Fuzzy, subscribers).await,
            Self::GrpcRegister => register(Write::Grpc, target, options).await,
            Self::HttpRegister => register(Write::Http, target, options).await,
            Self::HttpBeat => register(Write::Beat, target, options).await,
            Self::PersistentRegister => register(Write::Persistent, target, options).await,
            Self::GrpcQuery => query(Protocol::Grpc, target, options).await,
            Self::HttpQuery => query(Protocol::Http, target, options).await,
            Self::DnsQuery => query(Protocol::Dns, target, options).await,
            Self::Reconnect => reconnect::run(target, options).await,
        }
    }

    /// Describes the workload's size, for the heading of its table.
    pub(crate) fn load(self, options: &Options) -> String {
        let Options { subscribers, rate, connections, services, shape, .. } = options;
        let wide = subscribers.get() * WIDE;
        let churn = storm::CHANGES_PER_SECOND;
        let connections = match self {
            Self::GrpcRegister => Write::Grpc.connections(options),
            Self::HttpRegister | Self::HttpBeat => Write::Http.connections(options),
            Self::PersistentRegister => Write::Persistent.connections(options),
            _ => connections.get(),
        };
        let load = match self {
            Self::FuzzyWatch => return format!("{subscribers} watchers, {rate} new services/s"),
            Self::WidePush => format!("{wide} subscribers, {rate} changes/s"),
            Self::QuietPush => {
                format!("{subscribers} subscribers, beside {wide} at {churn} changes/s")
            }
            _ if self.is_push() => format!("{subscribers} subscribers, {rate} changes/s"),
            Self::Reconnect => format!("{services} services"),
            _ => format!("{connections} connections, {services} services"),
        };
        format!("{load}, {} instances per service", shape.instances)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
