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

/// The labels of one target. Metadata keys are rewritten to valid label names, because Prometheus
/// drops the whole answer if one name is invalid.
fn labels(service: &ServiceKey, instance: &Instance) -> BTreeMap<String, String> {
    let own = [
        ("__meta_clusterName", instance.cluster()),
        ("__meta_namespace", service.namespace()),
        ("__meta_group", service.group()),
        ("__meta_service", service.name()),
    ];
    let metadata = instance.metadata().to_map().into_iter();
    let metadata = metadata.map(|(key, value)| (label_name(&key), value));
    metadata.chain(own.map(|(key, value)| (key.into(), value.into()))).collect()
}

/// A label's name has only letters, digits and `_`, is not empty, and does not start with a digit.
fn label_name(key: &str) -> String {
    let needs_prefix = key.chars().next().is_none_or(|first| first.is_ascii_digit());
    let prefix = needs_prefix.then_some('_');
    let characters = key.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    prefix.into_iter().chain(characters).collect()
}
