//! Prometheus's service discovery over HTTP: a target for each instance, whatever its health.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::TryStreamExt;
use rollcall_core::model::{Instance, NameMatch, Search, ServiceKey};

use super::Call;
use super::reply::{self, Outcome};
use crate::json::Writer;

pub(super) async fn targets(Call { registry, params, .. }: &Call<'_>) -> Outcome {
    let name = params.get("service").map(|name| NameMatch::Is(name.into()));
    let search = Search {
        namespace: params.namespace_if_any()?.map(String::from),
        name,
        ..Search::default()
    };
    let mut services =
        pin!(registry.describe_each(registry.search(search.into(), 0, usize::MAX).await?.services));
    let (mut out, mut separator) = (Writer::default(), "");
    out.raw("[");
    while let Some(found) = services.try_next().await? {
        for instance in &found.instances {
            out.raw(std::mem::replace(&mut separator, ","))
                .raw(r#"{"targets":["#)
                .value(&target(instance));
            out.raw(r#"],"labels":"#).value(&labels(&found.service, instance)).raw("}");
        }
    }
    Ok(reply::json(out.raw("]").finish()))
}

fn target(instance: &Instance) -> String {
    crate::endpoint::authority((instance.address().host(), instance.address().port()))
}

/// Prometheus drops the whole answer for one label that it does not accept.
fn labels(service: &ServiceKey, instance: &Instance) -> BTreeMap<String, String> {
    let label = |key: String| {
        let lead = (!key.starts_with(|c: char| !c.is_ascii_digit())).then_some('_');
        lead.into_iter()
            .chain(key.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }))
            .collect()
    };
    let own = [
        ("__meta_clusterName", instance.cluster()),
        ("__meta_namespace", service.namespace()),
        ("__meta_group", service.group()),
        ("__meta_service", service.name()),
    ];
    let metadata = instance.metadata().to_map().into_iter().map(|(key, value)| (label(key), value));
    metadata.chain(own.map(|(key, value)| (key.into(), value.into()))).collect()
}
