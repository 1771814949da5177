//! What clients do with instances: register them, beat for them and read them.

use std::time::Duration;

use http::header::{HeaderName, USER_AGENT};
use rollcall_core::store::Lookup;
use rollcall_model::{
    Address, DEFAULT_CLUSTER, Filter, Instance, InstanceSpec, Invalid, ServiceKey,
};
use rollcall_wire::json;
use rollcall_wire::json::{InstanceJson, Listed, instance_id};
use serde::Serialize;
use serde_json::json;

use super::refusal::Code;
use super::reply::Outcome;
use super::{Call, Dialect, Params, Refusal};
use crate::listener::directory::label;
use crate::nacos::udp::{Poll, Udp};

pub(super) async fn register(call @ Call { registry, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let defaults = InstanceSpec::at(params.address()?);
    let instance = InstanceSpec {
        cluster: params.cluster(),
        weight: params.weight()?.map_or(defaults.weight, f64::from),
        healthy: params.flag("healthy")?.unwrap_or(defaults.healthy),
        enabled: params.enabled()?.unwrap_or(defaults.enabled),
        metadata: params.metadata()?,
        ..defaults
    };
    if is_ephemeral(call)? {
        registry.register(service, instance.validate()?, call.author()).await?;
    } else {
        registry.register_persistent(service, instance.validate()?, call.author()).await?;
    }
    Ok(call.dialect.ok())
}

/// Serves v3's client route, where `heartBeat=true` turns a registration into a beat.
pub(super) async fn register_or_beat(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    if params.flag("heartBeat")? != Some(true) {
        return register(call).await;
    }
    Ok(
        match call.registry.beat(params.service()?, params.address()?, None, call.author()).await? {
            Some(_) => call.dialect.ok(),
            None => Dialect::V1
                .data(&json!({ "code": 21003, "message": "instance not found", "data": null })),
        },
    )
}

pub(super) async fn deregister(call @ Call { registry, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let address = params.address()?;
    if is_ephemeral(call)? {
        registry.deregister(service, address, call.author()).await?;
    } else {
        registry.deregister_persistent(service, address, call.author()).await?;
    }
    Ok(call.dialect.ok())
}

pub(super) async fn get(call @ Call { dialect, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let address = params.address()?;
    let instance = find(call, &service, &address).await?;
    if *dialect == Dialect::V3 {
        return Ok(dialect.data(&Listed(&service, &instance)));
    }
    let cluster = instance.cluster();
    Ok(dialect.data(&json!({
        dialect.pick("service", "serviceName"): service.grouped_name(),
        "ip": address.ip(),
        "port": address.port(),
        "clusterName": cluster,
        "weight": instance.weight(),
        "healthy": instance.is_healthy(),
        "instanceId": instance.id().map_or_else(|| instance_id(&service, &address, cluster), String::from),
        "metadata": instance.metadata(),
    })))
}

pub(super) async fn list(
    call @ Call { registry, dialect, params, .. }: &Call<'_>,
    udp: &Udp,
) -> Outcome {
    let clusters = match dialect {
        Dialect::V1 => params.text(&["clusters"]),
        Dialect::V2 => params.text(&["clusterName"]),
        Dialect::V3 => params.get("clusterName").unwrap_or(DEFAULT_CLUSTER),
    };
    // Clients send `None`, `null` or `undefined` for an unset `healthyOnly`. Nacos reads those as
    // false.
    let filter = Filter::new(clusters, params.flag("healthyOnly") == Ok(Some(true)))?;
    let service = params.service()?;
    // With TLS on there are no UDP pushes, because they would carry the list unencrypted.
    if let Some(port) = udp_port(params, *dialect).filter(|_| !call.context.acceptor.has_tls()) {
        subscribe(call, udp, port, &service, Filter::new(clusters, false)?);
    }
    Ok(dialect.list(&registry.query(service, filter).await?))
}

/// The port at which the client wants pushes, if any. An SDK whose receiver has failed sends -1 or
/// 0. That is no error, as the SDK still needs the list.
fn udp_port(params: &Params, dialect: Dialect) -> Option<u16> {
    params
        .get(dialect.pick("udpPort", "port"))?
        .parse()
        .ok()
        .filter(|port| *port != 0 && dialect != Dialect::V3)
}

/// Starts or renews pushes to the request's own address. The parameter `clientIP` is ignored, or
/// anyone could have lists sent to any host.
fn subscribe(call: &Call, udp: &Udp, udp_port: u16, service: &ServiceKey, filter: Filter) {
    const CLIENT_VERSION: HeaderName = HeaderName::from_static("client-version");
    udp.send(Poll {
        from: (call.client_ip(), udp_port).into(),
        service: service.clone(),
        filter,
        identity: call.identity.clone(),
        app: label(call.params.text(&["app"])),
        agent: label(
            call.header(&USER_AGENT).or_else(|| call.header(&CLIENT_VERSION)).unwrap_or(""),
        ),
    });
}

/// Renews an instance's lease. Even v2 answers this without its envelope.
pub(super) async fn beat(call @ Call { registry, params, .. }: &Call<'_>) -> Outcome {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        client_beat_interval: u128,
        code: u32,
        light_beat_enabled: bool,
    }

    let service = params.service()?;
    let switches = registry.durable().switches();
    let usual_interval = Duration::from_millis(switches.beat_interval_ms.into());
    let interval = match params.get("beat") {
        None => registry.beat(service, params.address()?, None, call.author()).await?,
        Some(json) => {
            let mut beat: InstanceJson = json::parse_param("beat", json)?;
            let instance = beat.validate(&service, params.cluster())?;
            call.context.serving.check_weight(&instance)?;
            if beat.ephemeral == Some(false) {
                Box::pin(beat_persistent(call, service, instance)).await?.or(Some(usual_interval))
            } else {
                let address = instance.address().clone();
                registry.beat(service, address, Some(instance), call.author()).await?
            }
        }
    };
    Ok(Dialect::V1.data(&Answer {
        client_beat_interval: interval.unwrap_or(usual_interval).as_millis(),
        // 20404 says that the instance is unknown, and makes an SDK register it again.
        code: if interval.is_some() { 10200 } else { 20404 },
        light_beat_enabled: switches.light_beats,
    }))
}

/// Handles a beat that says `"ephemeral":false`, which the Python SDK sends for persistent
/// instances. As in Nacos, it renews a lease if the address has one, and then returns the lease's
/// interval. Otherwise it registers the instance as persistent, if that has not been done.
async fn beat_persistent(
    call @ Call { registry, .. }: &Call<'_>,
    service: ServiceKey,
    instance: Instance,
) -> Result<Option<Duration>, Refusal> {
    let address = instance.address().clone();
    match registry.lookup(service.clone(), address.clone()).await? {
        Lookup::Found(listed) if !listed.is_ephemeral() => Ok(None),
        _ => {
            let interval = registry.beat(service.clone(), address, None, call.author()).await?;
            if interval.is_none() {
                registry.register_persistent(service, instance, call.author()).await?;
            }
            Ok(interval)
        }
    }
}

/// What is listed at `address`, if it is in the cluster that the request names.
pub(super) async fn find(
    call: &Call<'_>,
    service: &ServiceKey,
    address: &Address,
) -> Result<Instance, Refusal> {
    let name = service.grouped_name();
    let cluster = call.params.cluster_or_default();
    match call.registry.lookup(service.clone(), address.clone()).await? {
        Lookup::Found(instance) if instance.cluster() == cluster => Ok(instance),
        Lookup::NoInstances => {
            Err(Code::NOT_FOUND
                .saying(format!("no ips found for cluster {cluster} in service {name}")))
        }
        _ => Err(Code::NOT_FOUND.saying("no matched ip found!")),
    }
}

fn is_ephemeral(Call { registry, params, .. }: &Call) -> Result<bool, Invalid> {
    Ok(params.flag("ephemeral")?.unwrap_or_else(|| registry.durable().switches().default_ephemeral))
}
