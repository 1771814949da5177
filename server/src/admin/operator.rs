//! The node's own figures, and its level of logging.

use std::sync::Arc;

use rollcall_core::metrics::{Meter, Tally, sum, total};
use rollcall_model::Invalid;
use rollcall_transport::auth::TokenCache;
use rollcall_transport::nacos::http::{Access, Call, Dialect, Outcome, reply};
use rollcall_wire::json;
use rollcall_wire::json::Text;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::Level;

use super::{clients, cluster};
use crate::admin::Admin;

/// What a node has pushed since it started.
#[derive(Clone, Debug, Default)]
pub(crate) struct PushCounts {
    sent: u64,
    failed: u64,
    delays_us: Tally,
}

impl PushCounts {
    fn read(meters: &[Arc<Meter>]) -> Self {
        Self {
            sent: sum(meters, |meter| &meter.pushes),
            failed: sum(meters, |meter| &meter.failed_pushes),
            delays_us: total(meters, |meter| &meter.push_delays_us),
        }
    }
}

/// Reports the node's status, and with `onlyStatus=false` also its figures. SDKs ask for the status
/// to see whether a server is up, so only the figures need an administrator's login.
pub(super) async fn metrics(call @ Call { dialect, .. }: &Call<'_>, admin: &Admin) -> Outcome {
    let status = if cluster::is_ready(call) { "UP" } else { "DOWN" };
    if call.params.flag("onlyStatus")? != Some(false) {
        return Ok(dialect.data(&json!({ "status": status })));
    }
    call.check(Access::Admin, &TokenCache::default()).await?;
    let census = call.registry.census().await?;
    let summary = clients::summarize(call, admin).await?;
    let ids = &summary.ids;
    let count_ending_in = |suffix: &str| ids.iter().filter(|id| id.ends_with(suffix)).count();
    let ephemeral = count_ending_in("#true");
    let persistent = count_ending_in("#false");
    let mut figures = json!({
        "status": status,
        "serviceCount": census.services,
        "instanceCount": census.instances,
        "subscribeCount": census.subscriptions,
        "clientCount": ids.len(),
        "connectionBasedClientCount": ids.len() - ephemeral - persistent,
        "ephemeralIpPortClientCount": ephemeral,
        "persistentIpPortClientCount": persistent,
        "responsibleClientCount": summary.responsible,
    });
    if *dialect == Dialect::V1 {
        let instances = census.of_sessions + census.of_beats + summary.persistent_instances;
        figures["responsibleInstanceCount"] = instances.into();
    }
    // Nacos 3 no longer reports on its host here.
    if *dialect != Dialect::V3 {
        let host = admin.host.load();
        figures["cpu"] = json::decimal(host.cpu).into();
        figures["load"] = json::decimal(host.load).into();
        figures["mem"] = json::decimal(host.memory).into();
    }
    Ok(dialect.data(&figures))
}

pub(super) async fn greeting(call: &Call<'_>) -> Outcome {
    let services = call.registry.census().await?.services;
    let port = call.context.address.http().1;
    let message = format!(
        "Hello! I am Nacos-Naming and healthy! total services: {services}, local port:{port}"
    );
    Ok(call.dialect.data(&json!({ "msg": message })))
}

/// Reports the pushes since the last reset. A reset does not affect the metrics for Prometheus.
pub(super) async fn push_state(
    Call { registry, dialect, params, .. }: &Call<'_>,
    admin: &Admin,
) -> Outcome {
    let has_detail = params.flag("detail")? == Some(true);
    let is_reset = params.flag("reset")? == Some(true);
    let now = PushCounts::read(registry.meters());
    let mut at_reset = admin.pushes_at_reset.lock();

    let sent = now.sent - at_reset.sent;
    let succeeded = sent.saturating_sub(now.failed - at_reset.failed);
    let ratio = if sent == 0 { json!(0) } else { json!(succeeded as f64 / sent as f64) };
    let mut state =
        json!({ "succeed": succeeded, "total": sent, "ratio": ratio, "reset": is_reset });
    if has_detail {
        // Nacos gives milliseconds, and -1 while there has been no push.
        let delays_us = now.delays_us.since(&at_reset.delays_us);
        let millis = |micros: Option<u64>| micros.map_or(-1, |micros| (micros / 1000) as i64);
        state["detail"] = json!({
            "avgPushCost": millis(delays_us.sum.checked_div(delays_us.count())),
            "maxPushCost": millis(delays_us.quantile(1.0).map(|micros| micros as u64)),
        });
    }
    if is_reset {
        *at_reset = now;
    }
    Ok(dialect.data(&state))
}

/// Names the node that is responsible for a client. In Rollcall any node takes any client's writes,
/// so the answer is always this node.
pub(super) async fn responsible_server(call: &Call<'_>) -> Outcome {
    call.params.address()?;
    Ok(call.dialect.data(&json!({ "responsibleServer": call.context.address.to_string() })))
}

pub(super) async fn set_log_level(call: &Call<'_>, admin: &Admin) -> Outcome {
    apply_log_level(admin, call.params.required("logLevel")?)?;
    Ok(call.dialect.ok())
}

/// Sets the log level for the routes under `/core`, where v2 and v3 take a JSON body.
pub(super) async fn set_core_log_level(call: &Call<'_>, admin: &Admin) -> Outcome {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
    struct Body<'a> {
        log_level: Text<'a>,
    }

    if call.dialect == Dialect::V1 {
        apply_log_level(admin, call.params.required("logLevel")?)?;
        return Ok(reply::text("200"));
    }
    let body = String::from_utf8_lossy(call.body);
    apply_log_level(admin, &json::parse_param::<Body>("body", &body)?.log_level)?;
    let envelope = if call.dialect == Dialect::V3 { Dialect::V3 } else { Dialect::V1 };
    Ok(envelope.result(&Value::Null))
}

/// Sets the log level. A node has only one log, so it does not matter which of Nacos's logs the
/// request names.
fn apply_log_level(admin: &Admin, name: &str) -> Result<(), Invalid> {
    let level = match &*name.to_ascii_lowercase() {
        "off" | "error" => Level::ERROR,
        "warn" => Level::WARN,
        "info" => Level::INFO,
        "debug" | "trace" | "all" => Level::DEBUG,
        _ => {
            return Err(Invalid::Value {
                param: "logLevel",
                expected: "error, warn, info or debug",
            });
        }
    };
    admin.log_level.send_replace(Some(level));
    Ok(())
}

pub(super) async fn server_state(
    Call { context, dialect, .. }: &Call<'_>,
    admin: &Admin,
) -> Outcome {
    let is_alone = admin.state.peers.borrow().is_empty();
    let needs_login = context.authenticator.is_on().to_string();
    Ok(dialect.data(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "startup_mode": if is_alone { "standalone" } else { "cluster" },
        "function_mode": "naming",
        "server_port": context.address.http().1.to_string(),
        "auth_enabled": needs_login,
        "login_page_enabled": needs_login,
        "auth_system_type": "nacos",
        "auth_admin_request": "false",
    })))
}
