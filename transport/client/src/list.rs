//! Lists as a server sends them.

use bytes::Bytes;
use rollcall_model::{Instance, Invalid, ServiceKey};
use rollcall_wire::json;
use rollcall_wire::json::{InstanceJson, Text};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Error;

/// A service's instances at one time. They are parsed only when asked for.
#[derive(Clone, Debug)]
pub struct List {
    /// The service whose instances these are.
    pub service: ServiceKey,
    /// When the server made the list, in milliseconds since 1970. Nacos calls it `lastRefTime`.
    pub stamp_ms: u64,
    hosts: Bytes,
}

impl List {
    /// Parses the list into its valid instances, and the addresses of those that are not valid.
    pub fn hosts(&self) -> Result<Hosts, Error> {
        Hosts::read(&self.hosts, &self.service)
    }

    /// Parses the list's valid instances. Any other is logged and left out.
    pub fn instances(&self) -> Result<Vec<Instance>, Error> {
        let Hosts { instances, refused } = self.hosts()?;
        for (address, why) in refused {
            let why = why.to_string();
            tracing::warn!(service = ?self.service, address, why, "left out an invalid instance");
        }
        Ok(instances)
    }
}

/// The parsed `hosts` of a list. A server other than Rollcall may list an instance that Rollcall's
/// rules refuse, so such instances are set apart instead of failing the whole list.
#[derive(Debug, Default)]
pub struct Hosts {
    /// The valid instances.
    pub instances: Vec<Instance>,
    /// The address of each instance that is not valid, and why.
    pub refused: Vec<(String, Invalid)>,
}

impl Hosts {
    /// Parses a JSON array of the instances of `service`.
    pub fn read(json: &[u8], service: &ServiceKey) -> Result<Self, Error> {
        let mut hosts = Self::default();
        for mut host in json::parse::<Vec<InstanceJson>>(json)? {
            let is_persistent = host.ephemeral == Some(false);
            match host.validate(service, "") {
                Ok(instance) if is_persistent => hosts.instances.push(instance.into_persistent()),
                Ok(instance) => hosts.instances.push(instance),
                Err(why) => hosts.refused.push((host.label(), why)),
            }
        }
        Ok(hosts)
    }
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

    /// Makes a list that shares the bytes of `message`, from which `self` must have been parsed.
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
    /// How many services the group has on all pages together.
    pub count: usize,
    /// The names on this page, without their group.
    #[serde(rename = "serviceNames", alias = "doms")]
    pub names: Vec<String>,
}
