//! The switches, by Nacos's names.

use rollcall_core::durable::Write;
use rollcall_core::model::{Invalid, Pace, Switch};
use serde_json::json;

use super::reply::Outcome;
use super::{Call, Params};
use crate::json::decimal;

pub(super) async fn get(call: &Call<'_>) -> Outcome {
    let switches = call.registry.durable().switches();
    let pace =
        |Pace { min, max, factor }| json!({ "min": min, "max": max, "factor": decimal(factor) });
    Ok(call.dialect.data(&json!({
        "clientBeatInterval": switches.beat_interval_ms,
        "defaultPushCacheMillis": switches.cache_ms,
        "lightBeatEnabled": switches.light_beats,
        "pushEnabled": switches.pushes,
        "defaultInstanceEphemeral": switches.default_ephemeral,
        "distroEnabled": true,
        "healthCheckEnabled": switches.health_checks,
        "checkTimes": switches.check_times,
        "tcpHealthParams": pace(switches.tcp_pace),
        "httpHealthParams": pace(switches.http_pace),
        "mysqlHealthParams": pace(switches.mysql_pace),
        "overriddenServerStatus": switches.reports_down.then_some("DOWN"),
    })))
}

pub(super) async fn set(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    match (read(params)?, params.flag("debug")?) {
        (None, _) => {}
        (Some(switch), Some(true)) => registry.override_switch(switch).await?,
        (Some(switch), _) => registry.durable().commit(Write::Switch(switch)).await?,
    }
    Ok(dialect.ok())
}

/// Takes the name that Nacos sets a switch by, or the one that it shows. `None` asks for what
/// always holds.
fn read(params: &Params) -> Result<Option<Switch>, Invalid> {
    let (entry, value) = (params.required("entry")?, params.required("value")?);
    let invalid = |expected| Invalid::Value { param: "value", expected };
    let flag = || params.flag("value").map(Option::unwrap_or_default);
    let number = || params.number("value").map(Option::unwrap_or_default);
    let pace = || serde_json::from_str(value).map_err(|_| invalid("{min, max, factor} in JSON"));
    Ok(Some(match &*entry.to_ascii_lowercase() {
        "clientbeatinterval" => Switch::BeatIntervalMs(number()?),
        "pushcachemillis" | "defaultpushcachemillis" => Switch::CacheMs(number()?),
        "lightbeatenabled" => Switch::LightBeats(flag()?),
        "pushenabled" => Switch::Pushes(flag()?),
        "defaultinstanceephemeral" => Switch::DefaultEphemeral(flag()?),
        "check" | "healthcheckenabled" => Switch::HealthChecks(flag()?),
        "healthchecktimes" | "checktimes" => Switch::CheckTimes(number()?),
        "tcphealthparams" => Switch::TcpPace(pace()?),
        "httphealthparams" => Switch::HttpPace(pace()?),
        "mysqlhealthparams" => Switch::MysqlPace(pace()?),
        "overriddenserverstatus" => Switch::ReportsDown(match &*value.to_ascii_lowercase() {
            "down" => true,
            "up" | "null" => false,
            _ => return Err(invalid("DOWN, UP or null")),
        }),
        "distro" | "distroenabled" if flag()? => return Ok(None),
        "distro" | "distroenabled" => return Err(invalid("true: nodes always replicate")),
        _ => return Err(Invalid::Value { param: "entry", expected: "one of the switches listed" }),
    }))
}
