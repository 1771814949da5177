//! The routes that describe the node and its cluster.

use http::StatusCode;
use rollcall_transport::listener::Phase;
use rollcall_transport::nacos::http::{Call, Code, Dialect, Outcome, reply};
use serde_json::{Value, json};

use crate::admin::Admin;
use crate::cluster::Member;

const STATES: [&str; 5] = ["STARTING", "UP", "SUSPICIOUS", "DOWN", "ISOLATION"];

pub(super) async fn itself(call: &Call<'_>, admin: &Admin) -> Outcome {
    Ok(call.dialect.result(&describe(&admin.state.as_member())))
}

pub(super) async fn state(call: &Call<'_>, admin: &Admin) -> Outcome {
    Ok(call.dialect.result(&state_of(&admin.state.as_member())))
}

pub(super) async fn addresses(call: &Call<'_>, admin: &Admin) -> Outcome {
    let addresses = admin.state.members().into_iter().map(|member| member.address.to_string());
    Ok(call.dialect.result(&Vec::from_iter(addresses)))
}

pub(super) async fn nodes(Call { dialect, params, .. }: &Call<'_>, admin: &Admin) -> Outcome {
    let prefix = params.text(&[dialect.pick("keyword", "address")]).to_lowercase();
    let state = params.get("state").map(str::to_uppercase);
    if state.as_ref().is_some_and(|state| !STATES.contains(&&**state)) {
        let code = Code(StatusCode::BAD_REQUEST, 23000, "illegal state");
        let given = params.text(&["state"]);
        let allowed = STATES.join(", ");
        return Err(code.saying(format!("Illegal state: {given}. It should be one of {allowed}.")));
    }
    let is_wanted = |member: &&Member| {
        member.address.to_string().starts_with(&prefix)
            && state.as_ref().is_none_or(|state| state == state_of(member))
    };
    let members = admin.state.members();
    let nodes = Vec::from_iter(members.iter().filter(is_wanted).map(describe));
    Ok(dialect.result(&nodes))
}

pub(super) async fn liveness(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.pick(reply::text("OK"), call.dialect.ok()))
}

/// The v2 and v3 routes answer with status 200 even when the node is not ready, as in Nacos. So a
/// load balancer's probe should use v1.
pub(super) async fn readiness(call: &Call<'_>) -> Outcome {
    const NOT_READY: &str = "naming not in readiness";
    if is_ready(call) {
        return liveness(call).await;
    }
    Ok(call.dialect.pick(
        reply::with_status(reply::text(NOT_READY), StatusCode::INTERNAL_SERVER_ERROR),
        Dialect::V1.data(&json!({ "code": 30000, "message": NOT_READY, "data": null })),
    ))
}

/// Lists the nodes in the format of Nacos 1.x.
pub(super) async fn servers(call: &Call<'_>, admin: &Admin) -> Outcome {
    let only_up = call.params.flag("healthy")? == Some(true);
    let members =
        admin.state.members().into_iter().filter(|member| !only_up || state_of(member) == "UP");
    let servers = Vec::from_iter(members.map(|member| describe(&member)));
    Ok(call.dialect.data(&json!({ "servers": servers })))
}

pub(super) fn is_ready(call: &Call) -> bool {
    call.context.serving.phase() == Phase::Ready && !call.registry.durable().switches().reports_down
}

fn describe(member: &Member) -> Value {
    let (ip, port) = member.address.http();
    let details = member.report.map(|report| {
        json!({
            "nodeId": report.origin.node,
            "connections": report.connections,
            "raftRole": report.raft.role,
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

/// Returns Nacos's name for the state of `member`. A node that is behind is `SUSPICIOUS`.
pub(super) fn state_of(member: &Member) -> &'static str {
    match member.report.map(|report| report.phase) {
        _ if member.report.is_some_and(|report| report.lag.is_some()) => "SUSPICIOUS",
        Some(Phase::Starting) => "STARTING",
        Some(Phase::Ready) => "UP",
        Some(Phase::Draining) | None => "DOWN",
    }
}
