//! What operators read about services: disabled instances too, and each one's true health.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use http::StatusCode;
use rollcall_core::model::{Instance, NameMatch, Search};
use rollcall_core::shard::Description;
use serde_json::{Map, Value, json};

use super::paging::Paging;
use super::refusal::Code;
use super::reply::Outcome;
use super::{Call, Dialect, Refusal};
use crate::json::{Listed, checker_json, decimal, selector_json};

const NOT_FOUND: Code = Code::other(StatusCode::NOT_FOUND);
const V3_PAGE_SIZE: usize = 100;

pub(super) async fn services(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let paging = Paging::read(params, *dialect, dialect.pick(None, Some(V3_PAGE_SIZE)))?;
    let like = |param| params.get(param).map(|text| NameMatch::like(param, text)).transpose();
    let search = Search {
        namespace: Some(params.namespace()?.into()),
        group: like("groupNameParam")?,
        name: like("serviceNameParam")?,
        is_populated: params.flag(dialect.pick("hasIpCount", "ignoreEmptyService"))? == Some(true),
        address: None,
    };
    let has_instances = params.flag("withInstances")? == Some(true);
    let page = registry.search(search.into(), paging.skip(), paging.size).await?;
    let show = |service| if has_instances { detail(&service, *dialect) } else { summary(&service) };
    let items: Vec<_> = registry.describe_each(page.services).map_ok(show).try_collect().await?;
    Ok(dialect.data(&match dialect {
        Dialect::V1 if has_instances => items.into(),
        Dialect::V1 => json!({ "count": page.total, "serviceList": items }),
        _ => paging.page(page.total, &items),
    }))
}

pub(super) async fn service(call: &Call<'_>) -> Outcome {
    let description @ Description { service, outline, .. } = &require(call).await?;
    let clusters = description.clusters().into_iter().map(|(name, settings)| {
        json!({
            "serviceName": service.grouped_name(),
            "name": name,
            "healthChecker": checker_json(&settings.checker),
            "defaultPort": 80,
            "defaultCheckPort": settings.check_port,
            "useIPPort4Check": settings.use_instance_port,
            "metadata": settings.metadata,
        })
    });
    Ok(call.dialect.data(&json!({
        "service": {
            "name": service.name(),
            "groupName": service.group(),
            "protectThreshold": decimal(outline.settings().protect_threshold),
            "selector": selector_json(&outline.settings().selector),
            "metadata": outline.settings().metadata,
        },
        "clusters": Vec::from_iter(clusters),
    })))
}

/// v1 and v3 list one cluster, which must exist. v2 lists all, of a service that need not.
pub(super) async fn instances(call @ Call { dialect, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let paging = Paging::read(params, *dialect, (*dialect == Dialect::V3).then_some(usize::MAX))?;
    let paging = dialect.pick(paging.empty_before_first(), paging);
    let mut instances = if *dialect == Dialect::V2 {
        call.registry.describe(&service).await?.map_or(Vec::new(), |found| found.instances)
    } else {
        let cluster =
            dialect.pick(params.required("clusterName"), Ok(params.cluster_or_default()))?;
        let mut all = require(call).await?.instances;
        all.retain(|instance| instance.cluster() == cluster);
        Some(all)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| NOT_FOUND.saying(format!("cluster {cluster} is not found!")))?
    };
    let (healthy_only, enabled_only) = (params.flag("healthyOnly")?, params.flag("enabledOnly")?);
    instances.retain(|one| {
        (one.is_healthy() || healthy_only != Some(true))
            && (one.is_enabled() || enabled_only != Some(true))
    });
    let page =
        Vec::from_iter(paging.of(&instances).iter().map(|instance| Listed(&service, instance)));
    Ok(match dialect {
        Dialect::V3 => dialect.data(&page),
        _ => dialect
            .data(&json!({ dialect.pick("list", "instances"): page, "count": instances.len() })),
    })
}

/// v2 answers it without its envelope.
pub(super) async fn statuses(Call { registry, params, .. }: &Call<'_>) -> Outcome {
    let instances =
        registry.describe(&params.key()?).await?.map_or(Vec::new(), |found| found.instances);
    let status = |instance: &Instance| format!("{}_{}", instance.address(), instance.is_healthy());
    Ok(Dialect::V1.data(&json!({ "ips": Vec::from_iter(instances.iter().map(status)) })))
}

pub(super) async fn names(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let search =
        Search { namespace: params.namespace_if_any()?.map(String::from), ..Search::default() };
    let wanted = params.get("expr").map(|text| NameMatch::like("expr", text)).transpose()?;
    let services = registry.search(search.into(), 0, usize::MAX).await?.services;
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for service in &services {
        let name = Some(service.grouped_name())
            .filter(|name| wanted.as_ref().is_none_or(|it| it.matches(name)));
        by_namespace.entry(service.namespace()).or_default().extend(name);
    }
    let count: usize = by_namespace.values().map(Vec::len).sum();
    Ok(dialect.data(&json!({ "META-INF/services": by_namespace, "count": count })))
}

async fn require(Call { registry, params, .. }: &Call<'_>) -> Result<Description, Refusal> {
    let service = params.service()?;
    let missing = || NOT_FOUND.saying(format!("service {} is not found!", service.grouped_name()));
    registry.describe(&service).await?.ok_or_else(missing)
}

fn summary(description @ Description { service, outline, instances }: &Description) -> Value {
    let healthy = instances.iter().filter(|instance| instance.is_healthy()).count();
    let is_protected = outline.settings().protect_threshold.is_reached(healthy, instances.len());
    json!({
        "name": service.name(),
        "groupName": service.group(),
        "clusterCount": description.clusters().len(),
        "ipCount": instances.len(),
        "healthyInstanceCount": healthy,
        "triggerFlag": (outline.record.is_some() && is_protected).to_string(),
    })
}

/// A service as it is shown alone in later versions, with each cluster's instances.
fn detail(
    description @ Description { service, instances, .. }: &Description,
    dialect: Dialect,
) -> Value {
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for instance in instances {
        hosts.entry(instance.cluster()).or_default().push(match dialect {
            Dialect::V1 => json!({
                "ip": instance.address().ip(),
                "port": instance.address().port(),
                "weight": instance.weight(),
                "valid": instance.is_healthy(),
                "enabled": instance.is_enabled(),
                "metadata": instance.metadata(),
            }),
            _ => json!(Listed(service, instance)),
        });
    }
    let mut json = super::services::describe(description, dialect.pick(Dialect::V2, Dialect::V3));
    for (name, cluster) in json["clusterMap"].as_object_mut().into_iter().flat_map(Map::iter_mut) {
        cluster["hosts"] = hosts.remove(name.as_str()).into();
    }
    json
}
