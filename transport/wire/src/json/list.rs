//! Writes instances as Nacos has them in lists and requests.

use std::time::Duration;

use bytes::Bytes;
use rollcall_model::{Instance, Metadata, ServiceKey};
use serde::Serialize;
use serde::ser::{Error, Serializer};
use serde_json::value::RawValue;

use super::Writer;

/// The usual size of an instance's JSON, not counting its metadata or its service's name, which
/// appears twice.
const INSTANCE_BYTES_TYPICAL: usize = 340;

/// Serializes an instance as it appears in its service's list, for use within other JSON.
#[derive(Debug)]
pub struct Listed<'a>(pub &'a ServiceKey, pub &'a Instance);

impl Serialize for Listed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = Writer::with_capacity(2 * INSTANCE_BYTES_TYPICAL);
        write_instance(&mut out, self.0, self.1);
        let json: &RawValue = serde_json::from_slice(out.as_bytes()).map_err(S::Error::custom)?;
        json.serialize(serializer)
    }
}

/// An instance as a client's request has it, without the fields that name its service.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unlisted<'a> {
    ip: &'a str,
    port: u16,
    weight: f64,
    healthy: bool,
    enabled: bool,
    ephemeral: bool,
    cluster_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_id: Option<&'a str>,
    metadata: &'a Metadata,
    instance_heart_beat_interval: i64,
    instance_heart_beat_time_out: i64,
    ip_delete_timeout: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_id_generator: Option<&'a str>,
}

impl<'a> From<&'a Instance> for Unlisted<'a> {
    fn from(instance: &'a Instance) -> Self {
        let metadata = instance.metadata();
        let timing = metadata.beat_timing();
        Self {
            ip: instance.address().ip(),
            port: instance.address().port(),
            weight: instance.weight(),
            healthy: instance.is_healthy(),
            enabled: instance.is_enabled(),
            ephemeral: instance.is_ephemeral(),
            cluster_name: instance.cluster(),
            instance_id: instance.id(),
            metadata,
            instance_heart_beat_interval: millis(timing.interval),
            instance_heart_beat_time_out: millis(timing.unhealthy_after),
            ip_delete_timeout: millis(timing.expires_after),
            instance_id_generator: id_generator(metadata),
        }
    }
}

/// Encodes the `hosts` array of a list. Shards run this function for each list that they push or
/// answer with, so it copies the metadata's stored JSON, which serde would parse again.
pub fn encode_hosts(service: &ServiceKey, instances: &[Instance]) -> Bytes {
    let each = INSTANCE_BYTES_TYPICAL + 2 * service.grouped_name().len();
    let bytes: usize = instances.iter().map(|one| each + one.metadata().as_json().len()).sum();
    let mut out = Writer::with_capacity(bytes + 2);
    out.raw("[");
    for (index, instance) in instances.iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write_instance(out.raw(separator), service, instance);
    }
    out.raw("]").finish()
}

fn write_instance(out: &mut Writer, service: &ServiceKey, instance: &Instance) {
    let address = instance.address();
    let metadata = instance.metadata();
    out.raw(r#"{"ip":"#).value(address.ip());
    out.raw(r#","port":"#).value(&address.port());
    out.raw(r#","weight":"#).value(&instance.weight());
    out.raw(r#","healthy":"#).value(&instance.is_healthy());
    out.raw(r#","enabled":"#).value(&instance.is_enabled());
    out.raw(r#","ephemeral":"#).value(&instance.is_ephemeral());
    out.raw(r#","clusterName":"#).value(instance.cluster());
    out.raw(r#","serviceName":"#).value(service.grouped_name());
    if let Some(id) = instance.id() {
        out.raw(r#","instanceId":"#).value(id);
    } else {
        out.raw(r#","instanceId":""#).string_part(address.ip()).raw("#").value(&address.port());
        out.raw("#").string_part(instance.cluster()).raw("#").string_part(service.grouped_name());
        out.raw("\"");
    }
    out.raw(r#","metadata":"#).raw(metadata.as_json());

    let timing = metadata.beat_timing();
    out.raw(r#","instanceHeartBeatInterval":"#).value(&millis(timing.interval));
    out.raw(r#","instanceHeartBeatTimeOut":"#).value(&millis(timing.unhealthy_after));
    out.raw(r#","ipDeleteTimeout":"#).value(&millis(timing.expires_after));
    if let Some(generator) = id_generator(metadata) {
        out.raw(r#","instanceIdGenerator":"#).value(generator);
    }
    out.raw("}");
}

/// A duration in milliseconds, capped to fit Java's `long`.
fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Nacos gives the default generator only to an instance with no metadata at all.
fn id_generator(metadata: &Metadata) -> Option<&str> {
    metadata.id_generator().or(metadata.is_empty().then_some("simple"))
}
