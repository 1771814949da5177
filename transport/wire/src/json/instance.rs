//! Reads an instance.

use std::fmt;

use rollcall_model::{
    Address, DEFAULT_CLUSTER, Instance, InstanceSpec, Invalid, Metadata, ServiceKey,
};
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Coerced, Text};

// Each entry takes far more memory than its shortest JSON, so the size of a message is no bound.
/// The most instances in one request. Items and metadata entries are counted, because each takes
/// far more memory than its shortest JSON: the limit on a message's size does not bound them.
const BATCH_MAX: usize = 50_000;
/// The most entries that one metadata object may have.
pub const METADATA_ENTRIES_MAX: usize = 16_384;

/// An instance in a gRPC request or a list, or the body of a full beat.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct InstanceJson<'a> {
    instance_id: Text<'a>,
    ip: Text<'a>,
    port: Option<i64>,
    weight: Option<f64>,
    healthy: Option<bool>,
    enabled: Option<bool>,
    /// Whether the instance is ephemeral, in a list or a beat. In a gRPC request this field is
    /// ignored, and the request's type decides.
    pub ephemeral: Option<bool>,
    cluster_name: Text<'a>,
    /// What a beat calls `clusterName`.
    cluster: Text<'a>,
    metadata: MetadataJson<'a>,
}

impl InstanceJson<'_> {
    /// The instance's address, if it is valid.
    pub fn address(&self) -> Result<Address, Invalid> {
        Address::new(&self.ip, self.port.unwrap_or(0))
    }

    /// The address as it was written, which names even an instance that is not valid.
    pub fn label(&self) -> String {
        format!("{}:{}", &*self.ip, self.port.unwrap_or(0))
    }

    /// Checks the fields, and makes an instance of `service` from them. The instance is in
    /// `default_cluster` if the JSON names no cluster.
    pub fn validate(
        &mut self,
        service: &ServiceKey,
        default_cluster: &str,
    ) -> Result<Instance, Invalid> {
        let defaults = InstanceSpec::at(self.address()?);
        let clusters = [&*self.cluster_name, &self.cluster, default_cluster];
        let cluster = clusters.into_iter().find(|name| !name.is_empty()).unwrap_or(DEFAULT_CLUSTER);
        // An id that equals the generated one is not stored, as lists generate it again.
        let has_own_id = !self.instance_id.is_empty()
            && *self.instance_id != instance_id(service, &defaults.address, cluster);
        InstanceSpec {
            cluster,
            id: if has_own_id { &self.instance_id } else { "" },
            weight: self.weight.unwrap_or(defaults.weight),
            healthy: self.healthy.unwrap_or(defaults.healthy),
            enabled: self.enabled.unwrap_or(defaults.enabled),
            metadata: self.metadata.validate()?,
            ..defaults
        }
        .validate()
    }
}

/// The id of an instance that was registered without one.
pub fn instance_id(service: &ServiceKey, address: &Address, cluster: &str) -> String {
    format!("{}#{}#{cluster}#{}", address.ip(), address.port(), service.grouped_name())
}

/// A JSON array that is refused if it has more than `MAX` items.
#[derive(Debug)]
pub struct BatchJson<T, const MAX: usize = BATCH_MAX>(pub Vec<T>);

impl<T, const MAX: usize> Default for BatchJson<T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for BatchJson<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for BatchJson<T, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a list of at most {MAX} items")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<Self, S::Error> {
        while let Some(item) = list.next_element()? {
            if self.0.len() == MAX {
                return Err(S::Error::invalid_length(self.0.len() + 1, &self));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

/// A metadata object. Numbers and booleans become their text, and `null` values are left out.
#[derive(Debug, Default)]
pub struct MetadataJson<'a>(Vec<(Text<'a>, Text<'a>)>);

impl MetadataJson<'_> {
    /// Checks the entries against the limits on metadata.
    pub fn validate(&mut self) -> Result<Metadata, Invalid> {
        Metadata::new(&mut self.0)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for MetadataJson<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(MetadataJson::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for MetadataJson<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((key, value)) = map.next_entry::<Text, &RawValue>()? {
            if value.get() == "null" {
                continue;
            }
            let Some(value) = Coerced(value).text() else {
                return Err(M::Error::custom("each value must be a string, a number or a boolean"));
            };
            if self.0.len() == METADATA_ENTRIES_MAX {
                let limit = format_args!("it may have at most {METADATA_ENTRIES_MAX} entries");
                return Err(M::Error::custom(limit));
            }
            self.0.push((key, Text(value)));
        }
        Ok(self)
    }
}
