//! The state of the whole cluster, for the console and `rollcall status`.

use std::collections::BTreeMap;

use rollcall_core::metrics::Tally;
use rollcall_transport::nacos::http::{Call, Outcome};
use serde_json::{Value, json};

use super::cluster::state_of;
use crate::admin::Admin;
use crate::admin::samples::{SAMPLE_MS, SAMPLES_MAX, last_minute};
use crate::admin::scatter_gather::{Vitals, VitalsReport, ask_all};
use crate::cluster::Member;

pub(super) async fn get(call: &Call<'_>, admin: &Admin) -> Outcome {
    let nodes = ask_all(call.front, admin, &Vitals).await?;
    let clock = call.registry.clock();
    let system_ms = |epoch_ms: u64| clock.to_system_us(epoch_ms.saturating_mul(1000)) / 1000;
    let mut pushes = BTreeMap::<_, Vec<_>>::new();
    for sample in nodes.iter().flat_map(|(_, report)| report).flat_map(|report| &report.samples) {
        pushes.entry(sample.time_ms).or_default().push(sample.push_delays_us.clone());
    }
    let points = pushes.into_iter().filter_map(|(time_ms, parts)| {
        let mut point = percentiles(&parts.into_iter().sum())?;
        point["time"] = system_ms(time_ms).into();
        Some(point)
    });
    let now_ms = system_ms(clock.now().epoch_ms());
    Ok(call.dialect.data(&json!({
        "nodes": Vec::from_iter(nodes.iter().map(|(member, report)| node(member, report.as_ref()))),
        "pushDelays": {
            "from": now_ms.saturating_sub(SAMPLE_MS * SAMPLES_MAX as u64),
            "to": now_ms,
            "step": SAMPLE_MS,
            "points": Vec::from_iter(points),
        },
    })))
}

fn node(member: &Member, vitals: Option<&VitalsReport>) -> Value {
    let recent = |part| percentiles(&last_minute(&vitals?.samples, part));
    json!({
        "address": member.address.to_string(),
        "state": state_of(member),
        "behindBecause": member.report.and_then(|report| report.lag).map(|lag| lag.to_string()),
        "role": member.report.map(|report| report.raft.role),
        "connections": member.report.map(|report| report.connections),
        "version": vitals.map(|vitals| &vitals.version),
        "services": vitals.map(|vitals| vitals.services),
        "instances": vitals.map(|vitals| vitals.instances),
        "subscriptions": vitals.map(|vitals| vitals.subscriptions),
        "logIndex": vitals.map(|vitals| vitals.log_index),
        "pushDelay": recent(|sample| &sample.push_delays_us),
        "replicationLag": recent(|sample| &sample.replication_lags_us),
    })
}

/// Returns the count and the percentiles of `micros`, in milliseconds, or `None` if it is empty.
fn percentiles(micros: &Tally) -> Option<Value> {
    let at = |share| micros.quantile(share).map(|micros| micros.round() / 1000.0);
    Some(json!({ "count": micros.count(), "p50": at(0.5)?, "p90": at(0.9)?, "p99": at(0.99)? }))
}
