//! Reads and sets the cluster's switches, under the names that Nacos gives them.

use rollcall_core::durable::Write;
use rollcall_model::{Invalid, Pace, Switch, Switches};
use rollcall_transport::nacos::http::{Call, Dialect, Outcome, Params};
use rollcall_wire::json;
use rollcall_wire::json::decimal;
use serde::Deserialize;
use serde_json::json;

use crate::admin::Admin;

/// Switches that Nacos knows, and that govern nothing in Rollcall.
const INERT: [&str; 19] = [
    "adWeightMap",
    "autoChangeHealthCheckEnabled",
    "defaultCacheMillis",
    "disableAddIP",
    "distro",
    "distroEnabled",
    "distroServerExpiredMillis",
    "distroThreshold",
    "doubleWriteEnabled",
    "enableAuthentication",
    "enableStandalone",
    "healthCheckWhiteList",
    "incrementalList",
    "limitedUrlMap",
    "masters",
    "pushVersion",
    "sendBeatOnly",
    "serverStatusSynchronizationPeriodMillis",
    "serviceStatusSynchronizationPeriodMillis",
];

/// The fields in which Nacos shows the switch `pushVersion`, which sets the oldest SDKs that it
/// pushes to. Each row has the field's name in v1 and v2, its name in v3, and Nacos's default.
const PUSH_VERSIONS: [(&str, &str, &str); 5] = [
    ("pushCSharpVersion", "pushVersionOfCsharp", "0.9.0"),
    ("pushCVersion", "pushVersionOfC", "1.0.12"),
    ("pushGoVersion", "pushVersionOfGo", "0.1.0"),
    ("pushJavaVersion", "pushVersionOfJava", "0.1.0"),
    ("pushPythonVersion", "pushVersionOfPython", "0.4.3"),
];

const UNKNOWN_ENTRY: Invalid = Invalid::Value {
    param: "entry",
    expected: "a switch that Nacos has. Those that act are clientBeatInterval, \
        defaultPushCacheMillis, lightBeatEnabled, pushEnabled, defaultInstanceEphemeral, \
        healthCheckEnabled, checkTimes, tcpHealthParams, httpHealthParams, mysqlHealthParams \
        and overriddenServerStatus",
};

pub(super) async fn get(call: &Call<'_>) -> Outcome {
    let switches = call.registry.durable().switches();
    let pace =
        |Pace { min, max, factor }| json!({ "min": min, "max": max, "factor": decimal(factor) });
    let mut shown = json!({
        "clientBeatInterval": switches.beat_interval_ms,
        "defaultPushCacheMillis": switches.cache_ms,
        "lightBeatEnabled": switches.light_beats,
        "pushEnabled": switches.pushes,
        "defaultInstanceEphemeral": switches.default_ephemeral,
        "healthCheckEnabled": switches.health_checks,
        "checkTimes": switches.check_times,
        "tcpHealthParams": pace(switches.tcp_pace),
        "httpHealthParams": pace(switches.http_pace),
        "mysqlHealthParams": pace(switches.mysql_pace),
        "overriddenServerStatus": switches.reports_down.then_some("DOWN"),

        // The inert switches always show Nacos's defaults.
        "adWeightMap": {},
        "autoChangeHealthCheckEnabled": true,
        "checksum": null,
        "defaultCacheMillis": 3000,
        "disableAddIP": false,
        "distroEnabled": true,
        "distroServerExpiredMillis": 10_000,
        "distroThreshold": 0.7,
        "enableAuthentication": false,
        "enableStandalone": true,
        "healthCheckWhiteList": [],
        "incrementalList": [],
        "limitedUrlMap": {},
        "masters": null,
        "name": "00-00---000-NACOS_SWITCH_DOMAIN-000---00-00",
        "sendBeatOnly": false,
        "serverStatusSynchronizationPeriodMillis": 2000,
        "serviceStatusSynchronizationPeriodMillis": 5000,
    });
    for (name, v3_name, version) in PUSH_VERSIONS {
        shown[if call.dialect == Dialect::V3 { v3_name } else { name }] = version.into();
    }
    Ok(call.dialect.data(&shown))
}

pub(super) async fn set(
    Call { registry, dialect, params, .. }: &Call<'_>,
    admin: &Admin,
) -> Outcome {
    let entry = params.required("entry")?;
    let versions = PUSH_VERSIONS.into_iter().flat_map(|(name, v3_name, _)| [name, v3_name]);
    if let Some(name) =
        INERT.into_iter().chain(versions).find(|name| name.eq_ignore_ascii_case(entry))
    {
        let is_first_time = admin.inert_switches_set.lock().insert(name);
        if is_first_time {
            tracing::warn!(switch = name, "a switch was set that has no effect in Rollcall");
        }
    } else if params.flag("debug")? == Some(true) {
        registry.override_switch(read(entry, params)?).await?;
    } else {
        registry.durable().commit(Write::Switch(read(entry, params)?)).await?;
    }
    Ok(dialect.ok())
}

/// Parses the new value of the switch `entry`. Nacos sets some switches by one name and shows them
/// under another, and both names are accepted here.
fn read(entry: &str, params: &Params) -> Result<Switch, Invalid> {
    const MISSING: Invalid = Invalid::Missing("value");
    let flag = || params.flag("value")?.ok_or(MISSING);
    let number = || params.number("value")?.ok_or(MISSING);
    let pace = |default| read_pace(params.required("value")?, default);
    let defaults = Switches::default();
    Ok(match &*entry.to_ascii_lowercase() {
        "clientbeatinterval" => Switch::BeatIntervalMs(number()?),
        "pushcachemillis" | "defaultpushcachemillis" => Switch::CacheMs(number()?),
        "lightbeatenabled" => Switch::LightBeats(flag()?),
        "pushenabled" => Switch::Pushes(flag()?),
        "defaultinstanceephemeral" => Switch::DefaultEphemeral(flag()?),
        "check" | "healthcheckenabled" => Switch::HealthChecks(flag()?),
        "healthchecktimes" | "checktimes" => Switch::CheckTimes(number()?),
        "tcphealthparams" => Switch::TcpPace(pace(defaults.tcp_pace)?),
        "httphealthparams" => Switch::HttpPace(pace(defaults.http_pace)?),
        "mysqlhealthparams" => Switch::MysqlPace(pace(defaults.mysql_pace)?),
        "overriddenserverstatus" => Switch::ReportsDown(is_down(params.text(&["value"]))?),
        _ => return Err(UNKNOWN_ENTRY),
    })
}

fn read_pace(text: &str, default: Pace) -> Result<Pace, Invalid> {
    #[derive(Deserialize)]
    struct PaceJson {
        min: Option<u32>,
        max: Option<u32>,
        factor: Option<f32>,
    }

    let json: PaceJson = json::parse_param("value", text)?;
    Ok(Pace {
        min: json.min.unwrap_or(default.min),
        max: json.max.unwrap_or(default.max),
        factor: json.factor.unwrap_or(default.factor),
    })
}

/// In Nacos, every status but `UP` fails readiness.
fn is_down(status: &str) -> Result<bool, Invalid> {
    match &*status.to_ascii_uppercase() {
        "" | "NULL" | "UP" => Ok(false),
        "DOWN" | "STARTING" | "PAUSED" | "READ_ONLY" | "WRITE_ONLY" => Ok(true),
        _ => Err(Invalid::Value {
            param: "value",
            expected: "null, UP, DOWN, STARTING, PAUSED, READ_ONLY or WRITE_ONLY",
        }),
    }
}
