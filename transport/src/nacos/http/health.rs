//! How the health of persistent instances is decided: by a cluster's checker, or by hand.

use http::StatusCode;
use rollcall_model::{ClusterName, ClusterSettings, Invalid, ServiceRecord};
use rollcall_wire::json::read_checker;
use serde_json::json;

use super::Call;
use super::refusal::Code;
use super::reply::Outcome;

pub(super) async fn update_cluster(
    call @ Call { registry, dialect, params, .. }: &Call<'_>,
) -> Outcome {
    let service = params.service()?;
    let name = params.required("clusterName")?;
    let check_port = params.number("checkPort")?.ok_or(Invalid::Missing("checkPort"))?;
    let use_instance_port =
        params.flag("useInstancePort4Check")?.ok_or(Invalid::Missing("useInstancePort4Check"))?;
    let missing = format!("service not found:{}", service.grouped_name());
    let outline = registry.outline(&service).await?;
    let record = outline.ok_or(Code::other(StatusCode::BAD_REQUEST).saying(missing))?.record;
    let current = &ServiceRecord::cluster(record.as_deref(), name).checker;
    let checker = read_checker(params.required("healthChecker")?, current)?;
    let metadata = params.metadata()?;
    let settings = ClusterSettings { checker, check_port, use_instance_port, metadata };
    registry
        .update_cluster(service, ClusterName::try_from(name.to_owned())?, settings, call.author())
        .await?;
    Ok(dialect.ok())
}

pub(super) async fn set(call @ Call { registry, dialect, params, .. }: &Call<'_>) -> Outcome {
    let healthy = params.flag("healthy")?.or(params.flag("valid")?);
    let service = params.service()?;
    let address = params.address()?;
    let healthy = healthy.ok_or(Invalid::Missing("healthy"))?;
    registry
        .set_health(service, address, params.cluster_or_default(), healthy, call.author())
        .await?;
    Ok(dialect.ok())
}

/// The fields of each kind of checker, with their defaults.
pub(super) async fn checkers(call: &Call<'_>) -> Outcome {
    Ok(call.dialect.data(&json!({
        "TCP": {},
        "HTTP": { "path": "", "headers": "", "expectedResponseCode": 200 },
        "MYSQL": { "user": null, "pwd": null, "cmd": null },
        "NONE": {},
    })))
}
