//! The node's own figures, and its level of logging.

use rollcall_core::model::Invalid;
use rollcall_core::runtime::sum;
use serde_json::json;
use tracing::Level;

use super::access::Access;
use super::reply::Outcome;
use super::{Call, clients, cluster};
use crate::auth::Visitor;

/// SDKs ask for the status to see whether a server is up, so only the figures are guarded.
pub(super) async fn metrics(call @ Call { dialect, .. }: &Call<'_>) -> Outcome {
    let status = if cluster::is_ready(call) { "UP" } else { "DOWN" };
    if call.params.flag("onlyStatus")? != Some(false) {
        return Ok(dialect.data(&json!({ "status": status })));
    }
    call.check(Access::Admin, &Visitor::default()).await?;
    let (census, ids) = (call.registry.census().await?, clients::all_ids(call).await?);
    let [ephemeral, persistent] =
        ["#true", "#false"].map(|kind| ids.iter().filter(|id| id.ends_with(kind)).count());
    Ok(dialect.data(&json!({
        "status": status,
        "serviceCount": census.services,
        "instanceCount": census.instances,
        "subscribeCount": census.subscriptions,
        "clientCount": ids.len(),
        "connectionBasedClientCount": ids.len() - ephemeral - persistent,
        "ephemeralIpPortClientCount": ephemeral,
        "persistentIpPortClientCount": persistent,
    })))
}

pub(super) async fn greeting(call: &Call<'_>) -> Outcome {
    let (services, port) =
        (call.registry.census().await?.services, call.site.state.address.http().1);
    let message = format!(
        "Hello! I am Nacos-Naming and healthy! total services: {services}, local port:{port}"
    );
    Ok(call.dialect.data(&json!({ "msg": message })))
}

/// The counts are those since the node started. They are never reset, as metrics read them too.
pub(super) async fn push_state(call: &Call<'_>) -> Outcome {
    let meters = call.registry.meters();
    let total = sum(meters, |meter| &meter.pushes);
    let succeeded = total.saturating_sub(sum(meters, |meter| &meter.failed_pushes));
    let ratio = if total == 0 { json!(0) } else { json!(succeeded as f64 / total as f64) };
    Ok(call
        .dialect
        .data(&json!({ "succeed": succeeded, "total": total, "ratio": ratio, "reset": false })))
}

/// Any node takes any client's writes, so it is always this one.
pub(super) async fn responsible_server(call: &Call<'_>) -> Outcome {
    call.params.address()?;
    Ok(call.dialect.data(&json!({ "responsibleServer": call.site.state.address.to_string() })))
}

/// The node has one log, whatever name is given.
pub(super) async fn set_log_level(Call { site, dialect, params, .. }: &Call<'_>) -> Outcome {
    let level = params.required("logLevel")?.parse::<Level>();
    let level = level.map_err(|_| Invalid::Value {
        param: "logLevel",
        expected: "error, warn, info or debug",
    })?;
    site.log_level.send_replace(Some(level));
    Ok(dialect.ok())
}

pub(super) async fn server_state(Call { site, dialect, .. }: &Call<'_>) -> Outcome {
    let (is_alone, is_guarded) =
        (site.state.peers.borrow().is_empty(), site.guard.is_on().to_string());
    Ok(dialect.data(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "startup_mode": if is_alone { "standalone" } else { "cluster" },
        "function_mode": "naming",
        "server_port": site.state.address.http().1.to_string(),
        "auth_enabled": is_guarded,
        "login_page_enabled": is_guarded,
        "auth_system_type": "nacos",
        "auth_admin_request": "false",
    })))
}
