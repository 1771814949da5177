//! A service's own record, and the names of a group's services.

use rollcall_core::store::Description;
use rollcall_model::{Selector, ServiceSettings};
use rollcall_wire::json::{Secrets, checker_json, decimal, read_selector, selector_json};
use serde_json::{Map, Value, json};

use super::paging::Paging;
use super::refusal::Code;
use super::reply::Outcome;
use super::{Call, Dialect, Params, Refusal};

const V2_PAGE_SIZE: usize = 20;
const V2_PAGE_SIZE_MAX: usize = 500;

pub(super) async fn create(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let ephemeral = params.flag("ephemeral")?.unwrap_or(false);
    registry.create_service(params.service()?, ephemeral, settings(params)?, call.author()).await?;
    Ok(dialect.ok())
}

pub(super) async fn update(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    if *dialect == Dialect::V1 {
        params.required("protectThreshold")?;
    }
    registry.update_service(service, settings(params)?, call.author()).await?;
    Ok(dialect.ok())
}

pub(super) async fn delete(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    registry.delete_service(params.service()?, call.author()).await?;
    Ok(dialect.ok())
}

pub(super) async fn get(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let namespace = service.namespace();
    let name = service.grouped_name();
    let missing = format!("service not found, namespace: {namespace}, serviceName: {name}");
    let description = registry.describe(&service).await?.ok_or(Code::NO_SERVICE.saying(missing))?;
    Ok(dialect.data(&describe(&description, *dialect, call.secrets())))
}

pub(super) async fn list(Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let Paging { number, size, .. } =
        Paging::read(params, *dialect, dialect.pick(None, Some(V2_PAGE_SIZE)))?;
    let size = dialect.pick(size, size.min(V2_PAGE_SIZE_MAX));
    let group = params.group()?;
    let page = registry.list_services(group, number, size).await?;
    let names: Vec<_> = page.services.iter().map(|service| service.name()).collect();
    Ok(dialect.data(&json!({ "count": page.total, dialect.pick("doms", "services"): names })))
}

pub(super) async fn selector_types(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.result(&["label", "none"]))
}

fn settings(params: &Params) -> Result<ServiceSettings, Refusal> {
    let selector = params.get("selector").map_or(Ok(Some(Selector::None)), read_selector)?;
    let threshold: f64 = params.number("protectThreshold")?.unwrap_or_default();
    Ok(ServiceSettings {
        protect_threshold: (threshold as f32).try_into()?,
        selector: selector.ok_or(
            Code::SELECTOR.saying("not match any type of selector! It should be none or label."),
        )?,
        metadata: params.metadata()?,
    })
}

pub(super) fn describe(
    description @ Description { service, outline, .. }: &Description,
    dialect: Dialect,
    secrets: Secrets,
) -> Value {
    let settings = outline.settings();
    let clusters = description.clusters().into_iter().map(|(name, settings)| {
        let mut cluster = json!({
            dialect.pick("name", "clusterName"): name,
            "healthChecker": checker_json(&settings.checker, secrets),
            "metadata": settings.metadata,
        });
        if dialect != Dialect::V1 {
            cluster["hosts"] = Value::Null;
        }
        if dialect == Dialect::V3 {
            cluster["healthyCheckPort"] = settings.check_port.into();
            cluster["useInstancePortForCheck"] = settings.use_instance_port.into();
        }
        (name.to_owned(), cluster)
    });
    let mut json = json!({
        if dialect == Dialect::V2 { "namespace" } else { "namespaceId" }: service.namespace(),
        "groupName": service.group(),
        dialect.pick("name", "serviceName"): service.name(),
        "protectThreshold": decimal(settings.protect_threshold),
        "metadata": settings.metadata,
        "selector": selector_json(&settings.selector),
    });
    if dialect == Dialect::V1 {
        json["clusters"] = clusters.map(|(_, cluster)| cluster).collect();
    } else {
        json["clusterMap"] = Map::from_iter(clusters).into();
        json["ephemeral"] = outline.ephemeral.into();
    }
    json
}
