//! The gRPC requests that a client sends, and what it reads from their responses.

use rollcall_model::{Filter, FuzzyPattern, Group, Instance, ServiceKey};
use rollcall_wire::json;
use rollcall_wire::json::{Text, Writer, write_instance, write_instances};
use serde::Deserialize;

use super::list::ListJson;
use super::{Error, Message};

/// The fields of all responses and server requests together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Envelope<'a> {
    pub(super) request_id: Text<'a>,
    pub(super) service_info: Option<ListJson<'a>>,
    pub(super) server_ip: Text<'a>,
    pub(super) server_port: Text<'a>,
    result_code: i64,
    error_code: i64,
    message: Text<'a>,
}

impl<'a> Envelope<'a> {
    /// Reads a response, and turns one that reports a failure into an error.
    pub(super) fn of_success(response: &'a Message) -> Result<Self, Error> {
        let envelope: Self = json::parse(&response.json)?;
        if envelope.result_code == 200 {
            return Ok(envelope);
        }
        Err(Error::Refused { code: envelope.error_code, message: envelope.message.to_string() })
    }
}

/// Replaces `held`, which the connection publishes in `service`, by `instances`.
pub(super) fn publish(
    service: &ServiceKey,
    instances: &[Instance],
    held: Option<&Instance>,
) -> Message {
    match (instances, held) {
        ([one], _) => return register(service, one),
        ([], Some(held)) => return deregister(service, held),
        _ => {}
    }
    let mut json = about(service);
    write_instances(json.raw(r#","type":"batchRegisterInstance","instances":"#), None, instances);
    finish("BatchInstanceRequest", &mut json)
}

pub fn register(service: &ServiceKey, instance: &Instance) -> Message {
    single(service, "registerInstance", instance)
}

pub(super) fn deregister(service: &ServiceKey, instance: &Instance) -> Message {
    single(service, "deregisterInstance", instance)
}

pub fn subscribe(service: &ServiceKey, filter: &Filter, subscribe: bool) -> Message {
    let mut json = about(service);
    json.raw(r#","subscribe":"#).value(&subscribe).raw(r#","clusters":"#).value(filter.clusters());
    finish("SubscribeServiceRequest", &mut json)
}

/// Starts a fuzzy watch.
pub fn watch(pattern: &FuzzyPattern) -> Message {
    let mut json = naming(pattern.resource().namespace.unwrap_or(""), "", "");
    json.raw(r#","watchType":"WATCH","initializing":true,"receivedGroupKeys":[]"#);
    finish("NamingFuzzyWatchRequest", json.raw(r#","groupKeyPattern":"#).value(pattern.as_str()))
}

pub fn query(service: &ServiceKey, filter: &Filter) -> Message {
    let mut json = about(service);
    json.raw(r#","cluster":"#).value(filter.clusters());
    finish("ServiceQueryRequest", json.raw(r#","healthyOnly":"#).value(&filter.is_healthy_only()))
}

pub(super) fn list_services(group: &Group, number: u32, size: u32) -> Message {
    let mut json = naming(group.namespace(), group.name(), "");
    json.raw(r#","pageNo":"#).value(&number).raw(r#","pageSize":"#).value(&size);
    finish("ServiceListRequest", &mut json)
}

/// A request that has no fields of its own.
pub(super) fn internal(kind: &'static str) -> Message {
    Message::new(kind, r#"{"headers":{},"module":"internal"}"#.into())
}

fn single(service: &ServiceKey, action: &str, instance: &Instance) -> Message {
    let kind =
        if instance.is_ephemeral() { "InstanceRequest" } else { "PersistentInstanceRequest" };
    let mut json = about(service);
    write_instance(json.raw(r#","type":"#).value(action).raw(r#","instance":"#), None, instance);
    finish(kind, &mut json)
}

fn about(service: &ServiceKey) -> Writer {
    naming(service.namespace(), service.group(), service.name())
}

fn naming(namespace: &str, group: &str, service: &str) -> Writer {
    let mut json = Writer::with_capacity(768);
    json.raw(r#"{"headers":{},"module":"naming","namespace":"#).value(namespace);
    json.raw(r#","groupName":"#).value(group).raw(r#","serviceName":"#).value(service);
    json
}

fn finish(kind: &'static str, json: &mut Writer) -> Message {
    Message::new(kind, json.raw("}").finish())
}
