//! Nacos's "server loader": how gRPC connections are spread over the nodes, and moving them by hand.

use rollcall_model::{Invalid, SessionId};
use rollcall_transport::listener::directory::ClientInfo;
use rollcall_transport::nacos::http::{Call, Dialect, Outcome, Response, reply};
use rollcall_wire::Endpoint;
use serde_json::{Value, json};

use crate::admin::scatter_gather::{Load, Shed};
use crate::admin::{Admin, scatter_gather};

/// How far above the mean number of connections a node may stay after a smart reload, unless the
/// request gives its own factor. 0.1 stands for 10%.
const LOADER_FACTOR: f64 = 0.1;

/// Lists this node's gRPC connections, by id.
pub(super) async fn connections(call: &Call<'_>) -> Outcome {
    let clients = call.context.directory.all();
    let answering = envelope(call).stream(async move |json| {
        let _charge = json.charge(size_of_val(&*clients));
        json.open_object();
        for (_, client) in clients.iter().filter(|(_, client)| client.is_grpc) {
            json.key(&client.id).item(&describe(client)).await;
        }
        Ok(())
    });
    answering.await
}

/// Reports how many connections each node has.
pub(super) async fn cluster(call: &Call<'_>, admin: &Admin) -> Outcome {
    let is_v3 = call.dialect == Dialect::V3;
    let nodes = scatter_gather::ask_all(call.front, admin, &Load).await?;
    let mut counts = Vec::new();
    let mut detail = Vec::new();
    for (member, report) in &nodes {
        let Some(report) = report else { continue };
        let count =
            if is_v3 { json!(report.connections) } else { report.connections.to_string().into() };
        let mut metric = json!({
            "conCount": count,
            "sdkConCount": count,
            "cpu": report.host.cpu.to_string(),
            "load": report.host.load.to_string(),
        });
        if !is_v3 {
            metric = json!({ "metric": metric });
        }
        metric["address"] = member.address.to_string().into();
        detail.push(metric);
        counts.push(report.connections);
    }
    let total: usize = counts.iter().sum();
    let mean = total / counts.len().max(1);
    let threshold = json!(mean as f64 * (1.0 + LOADER_FACTOR));
    Ok(envelope(call).data(&json!({
        "detail": detail,
        "memberCount": nodes.len(),
        "metricsCount": counts.len(),
        "completed": counts.len() == nodes.len(),
        "max": counts.iter().max(),
        "min": counts.iter().min(),
        "avg": mean,
        "threshold": if is_v3 { threshold.to_string().into() } else { threshold },
        "total": total,
    })))
}

/// Asks as many of this node's clients to move as it takes to leave `count` of them.
pub(super) async fn reload_current(call: &Call<'_>, admin: &Admin) -> Outcome {
    let kept: usize = call.params.number("count")?.ok_or(Invalid::Missing("count"))?;
    let excess = admin.state.report().connections.saturating_sub(kept);
    relocate(call, admin, excess, None)
}

/// Asks one of this node's clients to move. As in Nacos, an unknown id is no error.
pub(super) async fn reload_client(call: &Call<'_>, admin: &Admin) -> Outcome {
    let id = call.params.required("connectionId")?;
    match call.context.directory.all().into_iter().find(|(_, client)| client.id == id) {
        Some((session, _)) => relocate(call, admin, usize::MAX, Some(session)),
        None => Ok(done(call, "success")),
    }
}

/// Has every node that is well above the mean send its excess to those below it.
pub(super) async fn reload_cluster(call: &Call<'_>, admin: &Admin) -> Outcome {
    let factor = call.params.number("loaderFactor")?.unwrap_or(LOADER_FACTOR);
    if !(0.0..).contains(&factor) {
        return Err(Invalid::Value { param: "loaderFactor", expected: "0 or more" }.into());
    }
    let members = admin.state.members();
    let counts = members.iter().filter_map(|member| Some(member.report?.connections));
    let mean = counts.clone().sum::<usize>().div_ceil(counts.count().max(1));
    let order = Shed { mean, connections_max: (mean as f64 * (1.0 + factor)) as usize };
    scatter_gather::ask_all(call.front, admin, &order).await?;
    Ok(done(call, "Ok"))
}

fn relocate(call: &Call, admin: &Admin, count: usize, session: Option<SessionId>) -> Outcome {
    let targets = match call.params.get("redirectAddress") {
        Some(address) => {
            let invalid = Invalid::Value { param: "redirectAddress", expected: "HOST:PORT" };
            let target = address.parse::<Endpoint>().map_err(|_| invalid)?;
            vec![(target.host().to_owned(), target.http().1)]
        }
        None => admin.state.targets(usize::MAX),
    };
    admin.ask_to_move(call.front, count, session, targets)?;
    Ok(done(call, "success"))
}

/// Returns the dialect in which to answer. Nacos's v2 has no envelope on these routes, like v1.
fn envelope(call: &Call) -> Dialect {
    if call.dialect == Dialect::V3 { Dialect::V3 } else { Dialect::V1 }
}

fn done(call: &Call, v2_text: &'static str) -> Response {
    if call.dialect == Dialect::V3 { Dialect::V3.data(&Value::Null) } else { reply::text(v2_text) }
}

fn describe(client: &ClientInfo) -> Value {
    json!({
        "connected": true,
        "metaInfo": {
            "connectType": "GRPC",
            "connectionId": client.id,
            "clientIp": client.address.ip(),
            "remoteIp": client.address.ip(),
            "remotePort": client.address.port(),
            "version": client.agent,
            "appName": client.app,
            "createTime": client.since_ms,
            "sdkSource": true,
            "clusterSource": false,
        },
    })
}
