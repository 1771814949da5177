//! What operators read about services: disabled instances too, and each one's true health.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::TryStreamExt;
use http::StatusCode;
use rollcall_core::store::Description;
use rollcall_model::{Instance, Metadata, NameMatch, Search, ServiceKey};
use rollcall_wire::json::{Listed, Secrets, checker_json, decimal, selector_json};
use serde::Serialize;
use serde_json::{Value, json};

use super::json_stream::JsonStream;
use super::paging::Paging;
use super::refusal::Code;
use super::reply::Outcome;
use super::{Call, Dialect, Refusal};

const NOT_FOUND: Code = Code::other(StatusCode::NOT_FOUND);
const V3_PAGE_SIZE: usize = 100;
/// About what a cluster's settings take in memory as JSON values.
const CLUSTER_BYTES: usize = 2048;

pub(super) async fn services(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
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
    let registry = (*registry).clone();
    let dialect = *dialect;
    let secrets = call.secrets();
    let answering = dialect.stream(async move |json| {
        let _names = json.charge_names(&page.services);
        if dialect != Dialect::V1 {
            json.open_object_at(&paging.page(page.total, &()), "pageItems");
        } else if !has_instances {
            json.open_object_at(&json!({ "count": page.total }), "serviceList");
        }
        json.open_array();
        let mut descriptions = pin!(registry.describe_each(&page.services));
        while let Some(description) = descriptions.try_next().await? {
            let _instances = json.charge_instances(&description.instances);
            if has_instances {
                write_detail(json, &description, dialect, secrets).await;
            } else {
                json.item(&summary(&description)).await;
            }
        }
        Ok(())
    });
    answering.await
}

pub(super) async fn service(call: &Call<'_>) -> Outcome {
    let description @ Description { service, outline, .. } = &require(call).await?;
    let clusters = description.clusters().into_iter().map(|(name, settings)| {
        json!({
            "serviceName": service.grouped_name(),
            "name": name,
            "healthChecker": checker_json(&settings.checker, call.secrets()),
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

/// Lists a service's instances. v1 and v3 list one cluster, which must exist. v2 lists all
/// clusters, and gives an empty list for an unknown service.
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
    let healthy_only = params.flag("healthyOnly")?;
    let enabled_only = params.flag("enabledOnly")?;
    instances.retain(|one| {
        (one.is_healthy() || healthy_only != Some(true))
            && (one.is_enabled() || enabled_only != Some(true))
    });
    let dialect = *dialect;
    let answering = dialect.stream(async move |json| {
        let _instances = json.charge_instances(&instances);
        if dialect != Dialect::V3 {
            let fields = json!({ "count": instances.len() });
            json.open_object_at(&fields, dialect.pick("list", "instances"));
        }
        json.array(paging.of(&instances).iter().map(|instance| Listed(&service, instance))).await;
        Ok(())
    });
    answering.await
}

/// Lists each instance's address and health. Even v2 answers this without its envelope.
pub(super) async fn statuses(Call { registry, params, .. }: &Call<'_>) -> Outcome {
    let instances =
        registry.describe(&params.key()?).await?.map_or(Vec::new(), |found| found.instances);
    let status = |instance: &Instance| format!("{}_{}", instance.address(), instance.is_healthy());
    let answering = Dialect::V1.stream(async move |json| {
        let _instances = json.charge_instances(&instances);
        json.open_object().key("ips").array(instances.iter().map(status)).await;
        Ok(())
    });
    answering.await
}

pub(super) async fn names(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let search =
        Search { namespace: params.namespace_if_any()?.map(String::from), ..Search::default() };
    let wanted = params.get("expr").map(|text| NameMatch::like("expr", text)).transpose()?;
    let services = registry.search(search.into(), 0, usize::MAX).await?.services;
    let answering = dialect.stream(async move |json| {
        let _names = json.charge_names(&services);
        let is_wanted = |name: &&str| wanted.as_ref().is_none_or(|wanted| wanted.matches(name));
        let count = services.iter().map(ServiceKey::grouped_name).filter(is_wanted).count();
        json.open_object_at(&json!({ "count": count }), "META-INF/services").open_object();
        // Services are in order of namespace.
        for of_namespace in services.chunk_by(|a, b| a.namespace() == b.namespace()) {
            let names = of_namespace.iter().map(ServiceKey::grouped_name).filter(is_wanted);
            json.key(of_namespace[0].namespace()).array(names).await;
        }
        Ok(())
    });
    answering.await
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

/// Writes a service in the shape that v2 and v3 give a single service, and adds each cluster's
/// instances.
async fn write_detail(
    json: &mut JsonStream<'_>,
    description: &Description,
    dialect: Dialect,
    secrets: Secrets,
) {
    let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
    for instance in &description.instances {
        by_cluster.entry(instance.cluster()).or_default().push(instance);
    }
    let service =
        super::services::describe(description, dialect.pick(Dialect::V2, Dialect::V3), secrets);
    let _clusters = json.charge(by_cluster.len() * CLUSTER_BYTES);
    json.open_object_at(&service, "clusterMap").open_object();
    for (name, instances) in by_cluster {
        json.key(name).open_object_at(&service["clusterMap"][name], "hosts");
        let instances = instances.into_iter();
        match dialect {
            Dialect::V1 => json.array(instances.map(Host::new)).await,
            _ => json.array(instances.map(|one| Listed(&description.service, one))).await,
        }
        json.close().await;
    }
    json.close().await;
    json.close().await;
}

/// An instance as v1 shows it within its service.
#[derive(Serialize)]
struct Host<'a> {
    ip: &'a str,
    port: u16,
    weight: f64,
    valid: bool,
    enabled: bool,
    metadata: &'a Metadata,
}

impl<'a> Host<'a> {
    fn new(instance: &'a Instance) -> Self {
        Self {
            ip: instance.address().ip(),
            port: instance.address().port(),
            weight: instance.weight(),
            valid: instance.is_healthy(),
            enabled: instance.is_enabled(),
            metadata: instance.metadata(),
        }
    }
}
