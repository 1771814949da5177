//! Prometheus's service discovery over HTTP: a target for each instance, whatever its health.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::TryStreamExt;
use rollcall_model::{Instance, NameMatch, Search, ServiceKey};
use serde::Serialize;

use super::reply::Outcome;
use super::{Call, Dialect};

#[derive(Serialize)]
struct TargetGroup {
    targets: [String; 1],
    labels: BTreeMap<String, String>,
}

pub(super) async fn targets(Call { registry, params, .. }: &Call<'_>) -> Outcome {
    let name = params.get("service").map(|name| NameMatch::Is(name.into()));
    let search = Search {
        namespace: params.namespace_if_any()?.map(String::from),
        name,
        ..Search::default()
    };
    let services = registry.search(search.into(), 0, usize::MAX).await?.services;
    let registry = (*registry).clone();
    let answering = Dialect::V1.stream(async move |json| {
        let _names = json.charge_names(&services);
        let mut descriptions = pin!(registry.describe_each(&services));
        json.open_array();
        while let Some(description) = descriptions.try_next().await? {
            let _instances = json.charge_instances(&description.instances);
            for instance in &description.instances {
                let labels = labels(&description.service, instance);
                json.item(&TargetGroup { targets: [target(instance)], labels }).await;
            }
        }
        Ok(())
    });
    answering.await
}

fn target(instance: &Instance) -> String {
    rollcall_wire::authority((instance.address().host(), instance.address().port()))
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
