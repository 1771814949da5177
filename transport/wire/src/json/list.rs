//! Writes instances as Nacos has them in lists and requests.

use bytes::Bytes;
use rollcall_model::{Instance, ServiceKey};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Writer;

/// An instance without its metadata and its service's name, which appears twice.
const INSTANCE_BYTES_TYPICAL: usize = 340;

/// An instance as lists have it, for use within other JSON.
#[derive(Debug)]
pub struct Listed<'a>(pub &'a ServiceKey, pub &'a Instance);

impl Serialize for Listed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = Writer::with_capacity(2 * INSTANCE_BYTES_TYPICAL);
        write_instance(&mut out, Some(self.0), self.1);
        let json: &RawValue = serde_json::from_slice(out.as_bytes()).map_err(S::Error::custom)?;
        json.serialize(serializer)
    }
}

/// The `hosts` array of a list. This is the encoder that shards run.
pub fn encode_hosts(service: &ServiceKey, instances: &[Instance]) -> Bytes {
    let each = INSTANCE_BYTES_TYPICAL + 2 * service.grouped_name().len();
    let bytes: usize = instances.iter().map(|one| each + one.metadata().as_json().len()).sum();
    let mut out = Writer::with_capacity(bytes + 2);
    write_instances(&mut out, Some(service), instances);
    out.finish()
}

pub fn write_instances(out: &mut Writer, listed_in: Option<&ServiceKey>, instances: &[Instance]) {
    out.raw("[");
    for (index, instance) in instances.iter().enumerate() {
        write_instance(out.raw(if index == 0 { "" } else { "," }), listed_in, instance);
    }
    out.raw("]");
}

/// An instance in a request is in no list yet, and lacks the fields that name its service.
pub fn write_instance(out: &mut Writer, listed_in: Option<&ServiceKey>, instance: &Instance) {
    let (address, metadata) = (instance.address(), instance.metadata());
    out.raw(r#"{"ip":"#).value(address.ip());
    out.raw(r#","port":"#).value(&address.port());
    out.raw(r#","weight":"#).value(&instance.weight());
    out.raw(r#","healthy":"#).value(&instance.is_healthy());
    out.raw(r#","enabled":"#).value(&instance.is_enabled());
    out.raw(r#","ephemeral":"#).value(&instance.is_ephemeral());
    out.raw(r#","clusterName":"#).value(instance.cluster());
    if let Some(service) = listed_in {
        out.raw(r#","serviceName":"#).value(service.grouped_name());
    }
    if let Some(id) = instance.id() {
        out.raw(r#","instanceId":"#).value(id);
    } else if let Some(service) = listed_in {
        out.raw(r#","instanceId":""#).string_part(address.ip()).raw("#").value(&address.port());
        out.raw("#").string_part(instance.cluster()).raw("#").string_part(service.grouped_name());
        out.raw("\"");
    }
    out.raw(r#","metadata":"#).raw(metadata.as_json());

    let timing = metadata.beat_timing();
    let [interval, timeout, expiry] =
        [timing.interval, timing.unhealthy_after, timing.expires_after]
            .map(|duration| i64::try_from(duration.as_millis()).unwrap_or(i64::MAX));
    out.raw(r#","instanceHeartBeatInterval":"#).value(&interval);
    out.raw(r#","instanceHeartBeatTimeOut":"#).value(&timeout);
    out.raw(r#","ipDeleteTimeout":"#).value(&expiry);
    // Nacos gives the default generator only to an instance with no metadata at all.
    if let Some(generator) = metadata.id_generator().or(metadata.is_empty().then_some("simple")) {
        out.raw(r#","instanceIdGenerator":"#).value(generator);
    }
    out.raw("}");
}
