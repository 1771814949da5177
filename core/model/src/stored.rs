//! How names, instances and metadata are written in durable data. Reading validates them again.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use super::{Address, Instance, InstanceSpec, Invalid, Metadata, ServiceKey};

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Serialize for ServiceKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ServiceKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json: &RawValue = serde_json::from_str(self.as_json()).map_err(ser::Error::custom)?;
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

/// An instance as JSON. It has no `ephemeral` field, because only persistent instances are stored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredInstance<'a> {
    address: Cow<'a, Address>,
    #[serde(borrow)]
    cluster: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    id: Cow<'a, str>,
    weight: f64,
    healthy: bool,
    enabled: bool,
    metadata: Cow<'a, Metadata>,
}

impl StoredInstance<'_> {
    fn validate(self) -> Result<Instance, Invalid> {
        let Self { address, ref cluster, ref id, weight, healthy, enabled, metadata } = self;
        let address = address.into_owned();
        let metadata = metadata.into_owned();
        let spec = InstanceSpec { address, cluster, id, weight, healthy, enabled, metadata };
        Ok(spec.validate()?.into_persistent())
    }
}

impl Serialize for Instance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredInstance {
            address: Cow::Borrowed(self.address()),
            cluster: self.cluster().into(),
            id: self.id().unwrap_or("").into(),
            weight: self.weight(),
            healthy: self.is_healthy(),
            enabled: self.is_enabled(),
            metadata: Cow::Borrowed(self.metadata()),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Instance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredInstance::deserialize(deserializer)?.validate().map_err(de::Error::custom)
    }
}
