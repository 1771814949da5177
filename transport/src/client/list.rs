//! Lists as a server sends them.

use bytes::Bytes;
use rollcall_core::model::{Instance, ServiceKey};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Error;
use crate::json::{self, InstanceJson, Text};

/// A service's instances at one time. They are parsed only when asked for.
#[derive(Clone, Debug)]
pub struct List {
    pub service: ServiceKey,
    /// The server's `lastRefTime`.
    pub stamp_ms: u64,
    hosts: Bytes,
}

impl List {
    pub fn instances(&self) -> Result<Vec<Instance>, Error> {
        read_instances(&self.hosts, &self.service)
    }
}

/// Reads the `hosts` of a list.
pub fn read_instances(json: &[u8], service: &ServiceKey) -> Result<Vec<Instance>, Error> {
    let read = |host: InstanceJson| {
        let (ephemeral, instance) = (host.ephemeral, host.validate(service, "")?);
        Ok(if ephemeral == Some(false) { instance.into_persistent() } else { instance })
    };
    json::parse::<Vec<InstanceJson>>(json)?.into_iter().map(read).collect()
}

/// Nacos's `ServiceInfo`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct ListJson<'a> {
    name: Text<'a>,
    group_name: Text<'a>,
    last_ref_time: u64,
    hosts: Option<&'a RawValue>,
}

impl ListJson<'_> {
    pub(super) fn grouped_name(&self) -> String {
        if self.name.contains("@@") {
            return self.name.to_string();
        }
        format!("{}@@{}", &*self.group_name, &*self.name)
    }

    /// `message` is what this was parsed from.
    pub(super) fn to_list(&self, service: &ServiceKey, message: &Bytes) -> List {
        List {
            service: service.clone(),
            stamp_ms: self.last_ref_time,
            hosts: self
                .hosts
                .map_or("[]".into(), |hosts| message.slice_ref(hosts.get().as_bytes())),
        }
    }
}

/// One page of a group's services.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct ServiceNames {
    /// How many the group has in all.
    pub count: usize,
    #[serde(rename = "serviceNames", alias = "doms")]
    pub names: Vec<String>,
}
