//! What operators do with instances: set their weight, disable them and add to their metadata.

use rollcall_core::Error;
use rollcall_core::durable::Rejection;
use rollcall_model::{Instance, Metadata, OverlayEdit, Weight};
use rollcall_wire::json;
use rollcall_wire::json::{BatchJson, InstanceJson};
use serde_json::json;

use super::refusal::Code;
use super::reply::Outcome;
use super::{Call, Dialect, instances};

/// Sets an instance's weight, `enabled` flag and metadata. A field that the request leaves out gets
/// Nacos's default, and not the value that was registered.
pub(super) async fn update(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let address = params.address()?;
    let edit = OverlayEdit::Patch {
        weight: params.weight()?.or(Weight::try_from(1.0).ok()),
        enabled: params.enabled()?.or(Some(true)),
        metadata: Some(params.metadata()?),
    };
    match registry.edit_overlays(service, vec![address], edit, call.author()).await {
        Err(Error::Rejected(Rejection::NoService(service))) => Err(Code::INSTANCE.saying(format!(
            "service not found, namespace: {}, service: {}",
            service.namespace(),
            service.grouped_name()
        ))),
        outcome => Ok(outcome.map(|()| dialect.ok())?),
    }
}

/// Sets only the fields that the request names. Even v2 answers this without its envelope.
pub(super) async fn patch(call @ Call { dialect, params, .. }: &Call<'_>) -> Outcome {
    let service = params.service()?;
    let address = params.address()?;
    let metadata = params.get("metadata").map(|_| params.metadata()).transpose()?;
    let edit =
        OverlayEdit::Patch { weight: params.weight()?, enabled: params.enabled()?, metadata };
    instances::find(call, &service, &address).await?;
    call.registry.edit_overlays(service, vec![address], edit, call.author()).await?;
    Ok(if *dialect == Dialect::V3 { dialect.ok() } else { Dialect::V1.ok() })
}

pub(super) async fn add_metadata(call: &Call<'_>) -> Outcome {
    edit_batch(call, OverlayEdit::AddMetadata).await
}

pub(super) async fn remove_metadata(call: &Call<'_>) -> Outcome {
    edit_batch(call, OverlayEdit::RemoveMetadata).await
}

/// Edits the instances that the request names, or all if it names none. Unknown instances are
/// skipped.
async fn edit_batch(
    call @ Call { registry, dialect, params, .. }: &Call<'_>,
    edit: fn(Metadata) -> OverlayEdit,
) -> Outcome {
    let service = params.service()?;
    let edit = params.required("metadata").and_then(|_| params.metadata()).map(edit)?;
    let named: BatchJson<InstanceJson> =
        json::parse_param("instances", params.get("instances").unwrap_or("[]"))?;
    let named = named.0.into_iter().map(|mut one| one.validate(&service, ""));
    let mut named = named.collect::<Result<Vec<_>, _>>()?;
    named.sort_by(|a, b| place(a).cmp(&place(b)));

    let mut instances = registry.describe(&service).await?.map_or(Vec::new(), |all| all.instances);
    if !named.is_empty() {
        instances.retain(|one| named.binary_search_by_key(&place(one), place).is_ok());
    }
    if !instances.is_empty() {
        let addresses = instances.iter().map(|instance| instance.address().clone()).collect();
        registry.edit_overlays(service, addresses, edit, call.author()).await?;
    }
    let name = |instance: &Instance| {
        let kind = if instance.is_ephemeral() { "ephemeral" } else { "persist" };
        format!("{}:unknown:{}:{kind}", instance.address(), instance.cluster())
    };
    Ok(dialect.data(&json!({ "updated": Vec::from_iter(instances.iter().map(name)) })))
}

fn place(instance: &Instance) -> (&str, u16, &str) {
    (instance.address().ip(), instance.address().port(), instance.cluster())
}
