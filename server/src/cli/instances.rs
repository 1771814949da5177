//! `rollcall instances`, `watch`, `register`, `disable` and `enable`.

use clap::Args;
use rollcall_client::{Client, Hosts, Method, Params};
use rollcall_model::{
    Address, DEFAULT_CLUSTER, Filter, Instance, InstanceSpec, Invalid, Metadata, Weight,
};
use serde_json::{Value, json};

use super::output::{Column, Format, line, local_time, text};
use super::{Named, Remote};
use crate::cli::{Error, printable, stop_signal};

const COLUMNS: [Column; 7] = [
    ("ADDRESS", |row| format!("{}:{}", text(&row["ip"]), row["port"])),
    ("CLUSTER", |row| text(&row["clusterName"])),
    ("WEIGHT", |row| text(&row["weight"])),
    ("HEALTHY", |row| text(&row["healthy"])),
    ("ENABLED", |row| text(&row["enabled"])),
    ("EPHEMERAL", |row| text(&row["ephemeral"])),
    ("METADATA", |row| text(&row["metadata"])),
];

#[derive(Debug, Args)]
pub struct Reading {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Debug, Args)]
pub struct Registration {
    #[command(flatten)]
    named: Named,
    /// Where the instance listens
    #[arg(value_name = "IP:PORT", value_parser = address)]
    address: Address,
    /// The instance's share of the load, from 0 to 10000
    #[arg(long, default_value_t = 1.0)]
    weight: f64,
    /// The instance's cluster
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CLUSTER)]
    cluster: String,
    /// An entry of the instance's metadata. Repeat it for more
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = entry)]
    metadata: Vec<(String, String)>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Debug, Args)]
pub struct Switching {
    #[command(flatten)]
    named: Named,
    /// The instance's address
    #[arg(value_name = "IP:PORT", value_parser = address)]
    address: Address,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

impl Reading {
    pub(super) async fn list(&self) -> Result<(), Error> {
        let instances = valid(self.remote.http()?.catalog(&self.named.key()?).await?);
        Ok(self.format.print(&rows(&instances), &COLUMNS)?)
    }

    pub(super) async fn watch(&self) -> Result<(), Error> {
        let service = self.named.key()?;
        let client = Client::connect(self.remote.servers()?).await?;
        let mut lists = client.subscribe(&service, &Filter::default()).await?;
        let mut last = None;
        while let Some(list) = lists.next().await {
            let instances = valid(list.hosts()?);
            if last.as_ref() == Some(&instances) {
                continue;
            }
            if !self.format.json {
                if last.is_some() {
                    line("")?;
                }
                line(local_time(list.stamp_ms.saturating_mul(1000)))?;
            }
            self.format.print(&rows(last.insert(instances)), &COLUMNS)?;
        }
        lists.error().map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Registration {
    pub(super) async fn hold(&self) -> Result<(), Error> {
        let service = self.named.key()?;
        let stop = stop_signal()?;
        let spec = InstanceSpec {
            cluster: self.cluster.trim(),
            weight: Weight::try_from(self.weight)?.into(),
            metadata: Metadata::new(&mut self.metadata.clone())?,
            ..InstanceSpec::at(self.address.clone())
        };
        let instance = spec.validate()?;
        let client = Client::connect(self.remote.servers()?).await?;
        client.register(&service, instance.clone()).await?;
        self.format.print(&rows(&[instance]), &COLUMNS)?;
        stop.await;
        Ok(client.deregister(&service).await?)
    }
}

impl Switching {
    pub(super) async fn set_enabled(&self, is_enabled: bool) -> Result<(), Error> {
        let service = self.named.key()?;
        let client = self.remote.http()?;
        let wanted = (self.address.host(), self.address.port());
        let find = async || {
            let instances = client.catalog(&service).await?.instances;
            let found = instances
                .into_iter()
                .find(|one| (one.address().host(), one.address().port()) == wanted);
            found.ok_or_else(|| Error::NoInstance(service.clone(), self.address.clone()))
        };
        let instance = find().await?;
        let params = Params::of(&service).at(instance.address(), instance.cluster());
        client
            .call(Method::PATCH, "/v1/ns/instance", &params.with_plain("enabled", is_enabled))
            .await?;
        Ok(self.format.print(&rows(&[find().await?]), &COLUMNS)?)
    }
}

/// Warns of each instance that is not valid, and returns the others.
fn valid(hosts: Hosts) -> Vec<Instance> {
    for (address, why) in &hosts.refused {
        eprintln!("skipped: {}", printable(&format!("{address}: {why}")));
    }
    hosts.instances
}

fn rows(instances: &[Instance]) -> Vec<Value> {
    let row = |instance: &Instance| {
        json!({
            "ip": instance.address().ip(),
            "port": instance.address().port(),
            "clusterName": instance.cluster(),
            "weight": instance.weight(),
            "healthy": instance.is_healthy(),
            "enabled": instance.is_enabled(),
            "ephemeral": instance.is_ephemeral(),
            "metadata": instance.metadata(),
        })
    };
    instances.iter().map(row).collect()
}

fn address(text: &str) -> Result<Address, Invalid> {
    text.trim().parse()
}

fn entry(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}
