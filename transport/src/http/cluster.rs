//! The routes that describe the node and its cluster.

use http::StatusCode;
use rollcall_core::model::Invalid;
use serde_json::{Value, json};

use super::reply::{self, Outcome};
use super::{Call, Dialect};
use crate::{Member, NodeState, Phase};

const STATES: [&str; 5] = ["STARTING", "UP", "SUSPICIOUS", "DOWN", "ISOLATION"];

pub(super) async fn itself(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.result(&describe(&call.state.as_member())))
}

pub(super) async fn state(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.result(&state_of(&call.state.as_member())))
}

pub(super) async fn addresses(call: &Call<'_>) -> Outcome {
    let addresses = members(call.state).into_iter().map(|member| member.address.to_string());
    Ok(call.dialect.result(&Vec::from_iter(addresses)))
}

pub(super) async fn nodes(call @ Call { dialect, params, .. }: &Call<'_>) -> Outcome {
    let prefix = params.text(&[dialect.pick("keyword", "address")]).to_lowercase();
    let state = params.get("state").map(str::to_uppercase);
    if state.as_ref().is_some_and(|state| !STATES.contains(&&**state)) {
        return Err(Invalid::Value { param: "state", expected: "STARTING, UP or DOWN" }.into());
    }
    let is_wanted = |member: &&Member| {
        member.address.to_string().starts_with(&prefix)
            && state.as_ref().is_none_or(|state| state == state_of(member))
    };
    Ok(dialect.result(&Vec::from_iter(members(call.state).iter().filter(is_wanted).map(describe))))
}

pub(super) async fn liveness(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.pick(reply::text("OK"), call.dialect.ok()))
}

/// Later versions report a node that is not ready with status 200, so probes should use v1.
pub(super) async fn readiness(call: &Call<'_>) -> Outcome {
    const NOT_READY: &str = "naming not in readiness";
    if call.state.phase() == Phase::Ready && !call.registry.durable().switches().reports_down {
        return liveness(call).await;
    }
    Ok(call.dialect.pick(
        reply::with_status(reply::text(NOT_READY), StatusCode::INTERNAL_SERVER_ERROR),
        Dialect::V1.data(&json!({ "code": 30000, "message": NOT_READY, "data": null })),
    ))
}

/// In order of address, this node included.
fn members(state: &NodeState) -> Vec<Member> {
    let mut members = state.peers.borrow().clone();
    members.push(state.as_member());
    members.sort_by(|a, b| a.address.cmp(&b.address));
    members
}

fn describe(member: &Member) -> Value {
    let (ip, port) = member.address.http();
    let details = member.report.map(|report| {
        json!({
            "nodeId": report.origin.node,
            "connections": report.connections,
            "raftRole": report.standing.role,
        })
    });
    json!({
        "ip": ip,
        "port": port,
        "state": state_of(member),
        "extendInfo": details.unwrap_or(json!({})),
        "address": member.address.to_string(),
        "failAccessCnt": 0,
        "abilities": {},
        "grpcReportEnabled": false,
    })
}

fn state_of(member: &Member) -> &'static str {
    match member.report.map(|report| report.phase) {
        Some(Phase::Starting) => "STARTING",
        Some(Phase::Ready) => "UP",
        Some(Phase::Draining) | None => "DOWN",
    }
}
