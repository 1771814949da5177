//! Reads the durable data of a running Nacos, of version 2.2 or later, as rows.

use std::collections::BTreeMap;

use futures_util::stream::{self, StreamExt};
use rollcall_client::{Error, Hosts, HttpClient, Method, Params, Servers};
use rollcall_core::durable::Row;
use rollcall_model::{
    Checker, ClusterName, ClusterSettings, DEFAULT_NAMESPACE, Instance, Invalid, Metadata,
    Namespace, Selector, ServiceKey, ServiceSettings,
};
use rollcall_wire::json;
use rollcall_wire::json::{MetadataJson, read_checker, read_selector};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

const CONNECTIONS: usize = 8;

/// The durable data that has been read from Nacos.
#[derive(Debug, Default)]
pub(super) struct Export {
    pub(super) rows: Vec<Row>,
    /// Instances that are disabled. Nacos does not say whether an operator did that.
    pub(super) disabled: Vec<(ServiceKey, Instance)>,
    /// The name of each item that Rollcall cannot hold, and the reason.
    pub(super) skipped: Vec<(String, Invalid)>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: T,
}

pub(super) async fn export(servers: &Servers) -> Result<Export, Error> {
    let clients = [(); CONNECTIONS].map(|()| HttpClient::new(servers.clone()));
    let mut all = Export::default();
    all.add_namespaces(&clients[0]).await?;

    #[derive(Deserialize)]
    struct Names {
        #[serde(rename = "META-INF/services")]
        by_namespace: BTreeMap<String, Vec<String>>,
    }
    // Unlike the catalog, this route also lists services in namespaces that were never created.
    let names: Names =
        clients[0].json(Method::GET, "/v1/ns/service/names", &Params::default()).await?;
    let names =
        names.by_namespace.iter().flat_map(|(id, names)| names.iter().map(move |name| (id, name)));
    let read = async |((namespace, name), client): ((&String, &String), _)| {
        let service =
            async { of_service(client, ServiceKey::from_grouped(namespace, "", name)?).await };
        (service.await, format!("{namespace}##{name}"))
    };
    let mut services =
        stream::iter(names.zip(clients.iter().cycle())).map(read).buffered(CONNECTIONS);
    while let Some((outcome, name)) = services.next().await {
        match outcome {
            Ok(one) => {
                all.rows.extend(one.rows);
                all.disabled.extend(one.disabled);
                all.skipped.extend(one.skipped);
            }
            Err(Error::Invalid(why)) => all.skipped.push((name, why)),
            // The service has been removed since it was listed.
            Err(Error::Refused { code: 404, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(all)
}

impl Export {
    async fn add_namespaces(&mut self, client: &HttpClient) -> Result<(), Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Label {
            namespace: String,
            namespace_show_name: String,
            namespace_desc: Option<String>,
        }
        let labels: Envelope<Vec<Label>> =
            client.json(Method::GET, "/v1/console/namespaces", &Params::default()).await?;
        for Label { namespace: id, namespace_show_name: name, namespace_desc } in labels.data {
            match Namespace::new(&id, &name, &namespace_desc.unwrap_or_default()) {
                _ if Namespace::check_id(&id) == Ok(DEFAULT_NAMESPACE) => {}
                Ok(namespace) => self.rows.push(Row::Namespace(namespace)),
                Err(why) => self.skipped.push((id, why)),
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Detail {
    service: ServiceJson,
    clusters: Vec<ClusterJson>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServiceJson {
    protect_threshold: f32,
    selector: Option<Value>,
    metadata: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterJson {
    name: String,
    health_checker: Value,
    default_check_port: i64,
    #[serde(rename = "useIPPort4Check")]
    use_instance_port: bool,
    metadata: Box<RawValue>,
}

impl ServiceJson {
    fn settings(&self) -> Result<ServiceSettings, Invalid> {
        const UNKNOWN: Invalid =
            Invalid::Value { param: "selector", expected: "of type none or label" };
        let selector = match &self.selector {
            Some(json) => read_selector(&json.to_string())?.ok_or(UNKNOWN)?,
            None => Selector::None,
        };
        Ok(ServiceSettings {
            // Nacos takes a threshold above 1, which acts as 1 does.
            protect_threshold: self.protect_threshold.min(1.0).try_into()?,
            selector,
            metadata: metadata(&self.metadata)?,
        })
    }
}

impl ClusterJson {
    /// Returns the cluster's row, or `None` if the cluster has the default settings.
    fn row(&self, service: &ServiceKey) -> Result<Option<Row>, Invalid> {
        let port = self.default_check_port.try_into();
        let settings = ClusterSettings {
            checker: read_checker(&self.health_checker.to_string(), &Checker::None)?,
            check_port: port.map_err(|_| Invalid::PORT)?,
            use_instance_port: self.use_instance_port,
            metadata: metadata(&self.metadata)?,
        };
        if settings == ClusterSettings::default() {
            return Ok(None);
        }
        let name = ClusterName::try_from(self.name.clone())?;
        Ok(Some(Row::Cluster { service: service.clone(), name, settings }))
    }
}

/// Reads one service. An instance or a setting that Rollcall cannot hold is skipped, and the rest
/// of the service is still read.
async fn of_service(client: &HttpClient, service: ServiceKey) -> Result<Export, Error> {
    let about = Params::of(&service);
    let detail: Detail = client.json(Method::GET, "/v1/ns/catalog/service", &about).await?;
    let mut skipped = Vec::new();
    let mut skip = |part: &str, why| skipped.push((format!("{part} of {}", service.as_str()), why));
    let mut rows = Vec::new();
    let mut instances = Vec::new();
    for cluster in detail.clusters {
        let hosts = of_cluster(client, &service, &cluster.name).await?;
        instances.extend(hosts.instances);
        for (address, why) in hosts.refused {
            skip(&address, why);
        }
        match cluster.row(&service) {
            Ok(row) => rows.extend(row),
            Err(why) => skip(&format!("the settings of cluster {}", cluster.name), why),
        }
    }
    let settings = detail.service.settings().unwrap_or_else(|why| {
        skip("the settings", why);
        ServiceSettings::default()
    });
    // Nacos's `ephemeral` flag on a service is right only if the service was created explicitly, so
    // the instances decide where there are any.
    let ephemeral = match instances.first() {
        Some(instance) => instance.is_ephemeral(),
        None => {
            let found: Envelope<Value> = client.json(Method::GET, "/v2/ns/service", &about).await?;
            found.data["ephemeral"] != false
        }
    };
    // A service with a row is never removed for being empty. So it gets a row only if it has
    // settings to keep, or is a persistent service without instances.
    if settings != ServiceSettings::default()
        || !rows.is_empty()
        || instances.is_empty() && !ephemeral
    {
        rows.insert(0, Row::Service { service: service.clone(), ephemeral, settings });
    }
    let mut disabled = Vec::new();
    for instance in instances {
        disabled.extend((!instance.is_enabled()).then(|| (service.clone(), instance.clone())));
        if !instance.is_ephemeral() {
            rows.push(Row::Instance { service: service.clone(), instance });
        }
    }
    Ok(Export { rows, disabled, skipped })
}

/// Reads a cluster's instances as a single page. Nacos lists them in no fixed order, so several
/// pages could miss some.
async fn of_cluster(client: &HttpClient, service: &ServiceKey, name: &str) -> Result<Hosts, Error> {
    #[derive(Deserialize)]
    struct Page {
        list: Box<RawValue>,
    }
    let params = Params::of(service).with("clusterName", name).unpaged();
    match client.json::<Page>(Method::GET, "/v1/ns/catalog/instances", &params).await {
        Err(Error::Refused { code: 404, .. }) => Ok(Hosts::default()),
        page => Hosts::read(page?.list.get().as_bytes(), service),
    }
}

fn metadata(json: &RawValue) -> Result<Metadata, Invalid> {
    json::parse_param::<MetadataJson>("metadata", json.get())?.validate()
}
