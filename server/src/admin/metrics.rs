//! This node's metrics, for Prometheus. No label holds text that a client has chosen, so clients
//! cannot inflate the number of series.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use rollcall_core::metrics::{
    Counter, Meter, Purpose, Tally, protocols, request_totals, sum, total,
};
use rollcall_transport::budget;
use rollcall_transport::nacos::http::{Call, Outcome, reply};

use crate::admin::Admin;
use crate::admin::samples::last_minute;
use crate::cluster::Role;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const MICROS_PER_SECOND: f64 = 1e6;

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, Value)>,
}

#[derive(Debug)]
enum Value {
    Gauge(f64),
    Counter(u64),
    /// The tally, and the divisor that converts its values to the metric's unit, such as 1e6 from
    /// microseconds to seconds.
    Histogram(Tally, f64),
}

pub(super) async fn scrape(call: &Call<'_>, admin: &Admin) -> Outcome {
    let mut registry = prometheus_client::registry::Registry::default();
    for family in
        nacos_families(call, admin).await?.into_iter().chain(rollcall_families(call, admin))
    {
        registry.register_collector(Box::new(family));
    }
    let mut out = String::new();
    // Writing to a string does not fail.
    let _ = text::encode(&mut out, &registry);
    Ok(reply::typed(CONTENT_TYPE, out))
}

/// Returns the metrics that existing dashboards for Nacos read, under Nacos's names.
async fn nacos_families(
    Call { registry, .. }: &Call<'_>,
    admin: &Admin,
) -> Result<[Family; 3], rollcall_transport::nacos::http::Refusal> {
    let census = registry.census().await?;
    let report = admin.state.report();
    let count = |part: fn(&Meter) -> &Counter| sum(registry.meters(), part) as f64;
    let delays_us = last_minute(&admin.samples.to_vec(), |sample| &sample.push_delays_us);
    let naming = [
        ("serviceCount", census.services as f64),
        ("ipCount", census.instances as f64),
        ("subscriberCount", census.subscriptions as f64),
        ("totalPush", count(|meter| &meter.pushes)),
        ("failedPush", count(|meter| &meter.failed_pushes)),
        ("emptyPush", count(|meter| &meter.empty_pushes)),
        ("avgPushCost", delays_us.sum as f64 / delays_us.count().max(1) as f64 / 1000.0),
        ("maxPushCost", delays_us.quantile(1.0).unwrap_or(0.0) / 1000.0),
        ("pushPendingTaskCount", census.pushes_owed as f64),
        ("tcpHealthCheck", count(|meter| &meter.tcp_checks)),
        ("httpHealthCheck", count(|meter| &meter.http_checks)),
        ("mysqlHealthCheck", count(|meter| &meter.mysql_checks)),
        ("leaderStatus", f64::from(report.raft.role == Role::Leader)),
    ];
    let monitors = (naming.into_iter().map(|(name, value)| ("naming", name, value)))
        .chain([("core", "longConnection", report.connections as f64)])
        .map(|(module, name, value)| {
            (vec![("module", module.into()), ("name", name.into())], Value::Gauge(value))
        });
    let by_version = |v1: usize, v2: usize| {
        [("v1", v1), ("v2", v2)]
            .map(|(version, count)| (vec![("version", version.into())], Value::Gauge(count as f64)))
    };
    let over_udp = admin.udp.subscriptions();
    Ok([
        Family::new("nacos_monitor", "Nacos's gauges", monitors),
        Family::new(
            "nacos_naming_publisher",
            "Ephemeral instances of this node's clients, over HTTP (v1) and gRPC (v2)",
            by_version(census.of_beats, census.of_sessions),
        ),
        Family::new(
            "nacos_naming_subscriber",
            "Subscriptions of this node's clients, over UDP (v1) and gRPC (v2)",
            by_version(over_udp, census.subscriptions.saturating_sub(over_udp)),
        ),
    ])
}

fn rollcall_families(Call { registry, .. }: &Call, admin: &Admin) -> Vec<Family> {
    let meters = registry.meters();
    let report = admin.state.report();
    let mut durations = Vec::new();
    let mut refusals = Vec::new();
    for (protocol, purpose) in
        protocols(meters).into_iter().flat_map(|a| Purpose::ALL.map(|b| (a, b)))
    {
        let totals = request_totals(meters, protocol, purpose);
        if totals.durations_us.count() > 0 {
            let labels = vec![("protocol", protocol.into()), ("operation", label(purpose))];
            durations
                .push((labels.clone(), Value::Histogram(totals.durations_us, MICROS_PER_SECOND)));
            refusals.push((labels, Value::Counter(totals.refused)));
        }
    }
    let unlabelled = |name, help, value| Family::new(name, help, [(Vec::new(), value)]);
    let peers_in_reach = admin.state.peers.borrow().iter().filter(|it| it.report.is_some()).count();
    let buffers = budget::usage();
    vec![
        unlabelled(
            "rollcall_push_delay_seconds",
            "From a change on this node until a subscriber's connection writes it",
            Value::Histogram(total(meters, |meter| &meter.push_delays_us), MICROS_PER_SECOND),
        ),
        Family::new("rollcall_request_duration_seconds", "From a request to its answer", durations),
        Family::new("rollcall_requests_refused", "Requests that got an error", refusals),
        unlabelled(
            "rollcall_replication_lag_seconds",
            "The age of peers' digests, which follow their changes, when they are read",
            Value::Histogram(total(meters, |meter| &meter.replication_lags_us), MICROS_PER_SECOND),
        ),
        unlabelled(
            "rollcall_queue_depth",
            "The calls that a thread has waiting on shards, each time it sends more",
            Value::Histogram(total(meters, |meter| &meter.queue_depths), 1.0),
        ),
        unlabelled(
            "rollcall_client_buffer_bytes",
            "Unfinished requests and unread answers that count against the budget",
            Value::Gauge(buffers.held_bytes as f64),
        ),
        unlabelled(
            "rollcall_client_evictions",
            "Stalled clients that were dropped to keep within the budget",
            Value::Counter(buffers.evictions),
        ),
        unlabelled(
            "rollcall_peers",
            "The other nodes in reach",
            Value::Gauge(peers_in_reach as f64),
        ),
        unlabelled(
            "rollcall_durable_writable",
            "Whether it has a leader, and room on its disk",
            Value::Gauge(report.raft.can_write.into()),
        ),
        unlabelled(
            "rollcall_log_index",
            "The last Raft entry applied",
            Value::Gauge(admin.state.log_index() as f64),
        ),
    ]
}

fn label(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl Family {
    fn new(
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, Value)>,
    ) -> Self {
        Self { name, help, series: series.into_iter().collect() }
    }
}

impl Collector for Family {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let kind = match self.series.first() {
            None => return Ok(()),
            Some((_, Value::Gauge(_))) => MetricType::Gauge,
            Some((_, Value::Counter(_))) => MetricType::Counter,
            Some((_, Value::Histogram(..))) => MetricType::Histogram,
        };
        let mut family = encoder.encode_descriptor(self.name, self.help, None, kind)?;
        self.series.iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => value.encode(&mut family),
            false => value.encode(&mut family.encode_family(labels)?),
        })
    }
}

impl Value {
    fn encode(&self, encoder: &mut MetricEncoder) -> fmt::Result {
        match self {
            Self::Gauge(value) => encoder.encode_gauge(value),
            Self::Counter(value) => encoder.encode_counter::<NoLabelSet, _, u64>(value, None),
            Self::Histogram(tally, unit) => {
                let bound =
                    |highest: Option<u64>| highest.map_or(f64::INFINITY, |it| it as f64 / unit);
                let buckets =
                    Vec::from_iter(tally.buckets().map(|(highest, n)| (bound(highest), n)));
                encoder.encode_histogram::<NoLabelSet>(
                    tally.sum as f64 / unit,
                    tally.count(),
                    &buckets,
                    None,
                )
            }
        }
    }
}
