//! The routes that describe the node and its cluster.

use http::StatusCode;
use rollcall_core::model::Invalid;
use serde_json::{Value, json};

use super::reply::{self, Outcome, Response};
use super::{Dialect, Params};
use crate::{Member, NodeState, Phase};

const STATES: [&str; 5] = ["STARTING", "UP", "SUSPICIOUS", "DOWN", "ISOLATION"];

/// What a request asks about the nodes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Question {
    Itself,
    Health,
    Nodes,
    Addresses,
}

pub(super) fn answer(
    state: &NodeState,
    question: Question,
    dialect: Dialect,
    params: &Params,
) -> Outcome {
    let itself = Member { address: state.address.clone(), report: Some(state.report()) };
    let mut members = state.peers.borrow().clone();
    members.push(itself.clone());
    members.sort_by(|a, b| a.address.cmp(&b.address));

    let data = match question {
        Question::Itself => describe(&itself),
        Question::Health => state_of(&itself).into(),
        Question::Addresses => members.iter().map(|member| member.address.to_string()).collect(),
        Question::Nodes => {
            let prefix = params.text(&[dialect.pick("keyword", "address")]).to_lowercase();
            let state = params.get("state").map(str::to_uppercase);
            if state.as_ref().is_some_and(|state| !STATES.contains(&&**state)) {
                return Err(
                    Invalid::Value { param: "state", expected: "STARTING, UP or DOWN" }.into()
                );
            }
            let is_wanted = |member: &&Member| {
                member.address.to_string().starts_with(&prefix)
                    && state.as_ref().is_none_or(|state| state == state_of(member))
            };
            members.iter().filter(is_wanted).map(describe).collect()
        }
    };
    Ok(match dialect {
        Dialect::V1 => dialect.data(&json!({ "code": 200, "message": null, "data": data })),
        Dialect::V2 => dialect.data(&data),
    })
}

pub(super) fn liveness(dialect: Dialect) -> Response {
    dialect.pick(reply::text("OK"), dialect.ok())
}

/// Nacos's v2 reports a node that is not ready with status 200, so probes should use v1.
pub(super) fn readiness(state: &NodeState, dialect: Dialect) -> Response {
    const NOT_READY: &str = "naming not in readiness";
    match (state.phase(), dialect) {
        (Phase::Ready, _) => liveness(dialect),
        (_, Dialect::V1) => {
            reply::with_status(reply::text(NOT_READY), StatusCode::INTERNAL_SERVER_ERROR)
        }
        (_, Dialect::V2) => {
            Dialect::V1.data(&json!({ "code": 30000, "message": NOT_READY, "data": null }))
        }
    }
}

fn describe(member: &Member) -> Value {
    let (ip, port) = member.address.http();
    let details = member
        .report
        .map(|report| json!({ "nodeId": report.origin.node, "connections": report.connections }));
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
