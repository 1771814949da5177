//! The operations under `/ns/instance`.

use rollcall_core::Registry;
use rollcall_core::model::{BeatTiming, DEFAULT_CLUSTER, Filter, InstanceSpec, Invalid};
use rollcall_core::shard::Lookup;
use serde::Serialize;
use serde_json::json;

use super::reply::Outcome;
use super::{Dialect, Params, Refusal};
use crate::json::{self, InstanceJson, instance_id};

pub(super) async fn register(
    registry: &Registry,
    dialect: Dialect,
    params: &Params<'_>,
) -> Outcome {
    let (service, defaults) = (params.service()?, InstanceSpec::at(params.address()?));
    require_ephemeral(params)?;
    let instance = InstanceSpec {
        cluster: params.cluster(),
        weight: params.number("weight")?.unwrap_or(defaults.weight),
        healthy: params.flag("healthy")?.unwrap_or(defaults.healthy),
        // 1.x SDKs send `enable`.
        enabled: params.flag("enabled")?.or(params.flag("enable")?).unwrap_or(defaults.enabled),
        metadata: params.metadata()?,
        ..defaults
    };
    registry.register(service, instance.validate()?).await?;
    Ok(dialect.ok())
}

pub(super) async fn deregister(
    registry: &Registry,
    dialect: Dialect,
    params: &Params<'_>,
) -> Outcome {
    let (service, address) = (params.service()?, params.address()?);
    require_ephemeral(params)?;
    registry.deregister(service, address).await?;
    Ok(dialect.ok())
}

pub(super) async fn get(registry: &Registry, dialect: Dialect, params: &Params<'_>) -> Outcome {
    let (service, address) = (params.service()?, params.address()?);
    let cluster = Some(params.cluster()).filter(|name| !name.is_empty()).unwrap_or(DEFAULT_CLUSTER);
    let name = service.grouped_name();
    match registry.lookup(service.clone(), address.clone()).await? {
        Lookup::Found(instance) if instance.cluster() == cluster => Ok(dialect.data(&json!({
            dialect.pick("service", "serviceName"): name,
            "ip": address.ip(),
            "port": address.port(),
            "clusterName": cluster,
            "weight": instance.weight(),
            "healthy": instance.is_healthy(),
            "instanceId": instance.id().map_or_else(|| instance_id(&service, &address, cluster), String::from),
            "metadata": instance.metadata().to_map(),
        }))),
        Lookup::NoInstances => {
            Err(Refusal::NotFound(format!("no ips found for cluster {cluster} in service {name}")))
        }
        _ => Err(Refusal::NotFound("no matched ip found!".into())),
    }
}

pub(super) async fn list(registry: &Registry, dialect: Dialect, params: &Params<'_>) -> Outcome {
    let clusters = params.text(&[dialect.pick("clusters", "clusterName")]);
    let filter = Filter::new(clusters, params.flag("healthyOnly")?.unwrap_or(false))?;
    Ok(dialect.list(&registry.query(params.service()?, filter).await?))
}

/// The one operation that v2 answers without its envelope.
pub(super) async fn beat(registry: &Registry, params: &Params<'_>) -> Outcome {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        client_beat_interval: u128,
        code: u32,
        light_beat_enabled: bool,
    }

    let service = params.service()?;
    let fallback = params.get("beat").map(|beat| {
        let malformed = Invalid::Value { param: "beat", expected: "an instance in JSON" };
        let beat: InstanceJson = json::parse(beat.as_bytes()).map_err(|_| malformed)?;
        beat.validate(&service, params.cluster())
    });
    let fallback = fallback.transpose()?;
    let address =
        fallback.as_ref().map_or_else(|| params.address(), |full| Ok(full.address().clone()))?;
    let interval = registry.beat(service, address, fallback).await?;
    Ok(Dialect::V1.data(&Answer {
        client_beat_interval: interval.unwrap_or(BeatTiming::DEFAULT.interval).as_millis(),
        // On the second of these, an SDK registers again.
        code: if interval.is_some() { 10200 } else { 20404 },
        light_beat_enabled: true,
    }))
}

fn require_ephemeral(params: &Params) -> Result<(), Refusal> {
    if params.flag("ephemeral")? == Some(false) { Err(Refusal::Persistent) } else { Ok(()) }
}
