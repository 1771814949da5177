//! The gRPC requests of a client, for sending with [`Connection::send`](crate::Connection::send).

use bytes::Bytes;
use rollcall_model::{Filter, FuzzyPattern, Group, Instance, ServiceKey};
use rollcall_wire::json::{Unlisted, Writer};
use serde::Serialize;

use super::Message;

/// Enough room for a request with one instance and a little metadata.
const REQUEST_BYTES_TYPICAL: usize = 768;

/// The fields of every request, followed by the `fields` of its type.
#[derive(Serialize)]
struct Request<T> {
    headers: Empty,
    module: &'static str,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
struct Empty {}

/// The fields of every naming request, followed by those of its `operation`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Naming<'a> {
    namespace: &'a str,
    group_name: &'a str,
    service_name: &'a str,
    #[serde(flatten)]
    operation: Operation<'a>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Operation<'a> {
    Single {
        r#type: &'static str,
        instance: &'a Unlisted<'a>,
    },
    Batch {
        r#type: &'static str,
        instances: Vec<Unlisted<'a>>,
    },
    Subscribe {
        subscribe: bool,
        clusters: &'a str,
    },
    Query {
        cluster: &'a str,
        healthy_only: bool,
    },
    ListServices {
        page_no: u32,
        page_size: u32,
    },
    Watch {
        watch_type: &'static str,
        initializing: bool,
        received_group_keys: &'a [&'a str],
        group_key_pattern: &'a str,
    },
}

/// Makes `instances` all that a connection publishes in `service`. To publish none, the request
/// deregisters `held`, which is one of the instances that the connection has published there.
pub(super) fn publish(
    service: &ServiceKey,
    instances: &[Instance],
    held: Option<&Instance>,
) -> Message {
    match (instances, held) {
        ([one], _) => register(service, one),
        ([], Some(held)) => deregister(service, held),
        _ => {
            let instances = instances.iter().map(Unlisted::from).collect();
            let batch = Operation::Batch { r#type: "batchRegisterInstance", instances };
            about_service("BatchInstanceRequest", service, batch)
        }
    }
}

/// Registers `instance`, which may be ephemeral or persistent, in `service`.
pub fn register(service: &ServiceKey, instance: &Instance) -> Message {
    about_instance("registerInstance", service, instance)
}

pub(super) fn deregister(service: &ServiceKey, instance: &Instance) -> Message {
    about_instance("deregisterInstance", service, instance)
}

/// Subscribes to the clusters of `filter` in `service`, or unsubscribes if `subscribe` is false.
pub fn subscribe(service: &ServiceKey, filter: &Filter, subscribe: bool) -> Message {
    let operation = Operation::Subscribe { subscribe, clusters: filter.clusters() };
    about_service("SubscribeServiceRequest", service, operation)
}

/// Starts a fuzzy watch: the server reports the services that match `pattern` as they come and go.
pub fn watch(pattern: &FuzzyPattern) -> Message {
    let operation = Operation::Watch {
        watch_type: "WATCH",
        initializing: true,
        received_group_keys: &[],
        group_key_pattern: pattern.as_str(),
    };
    let namespace = pattern.resource().namespace.unwrap_or("");
    let fields = Naming { namespace, group_name: "", service_name: "", operation };
    naming("NamingFuzzyWatchRequest", fields)
}

/// Asks for the instances of `service` that `filter` selects.
pub fn query(service: &ServiceKey, filter: &Filter) -> Message {
    let operation =
        Operation::Query { cluster: filter.clusters(), healthy_only: filter.is_healthy_only() };
    about_service("ServiceQueryRequest", service, operation)
}

pub(super) fn list_services(group: &Group, number: u32, size: u32) -> Message {
    let fields = Naming {
        namespace: group.namespace(),
        group_name: group.name(),
        service_name: "",
        operation: Operation::ListServices { page_no: number, page_size: size },
    };
    naming("ServiceListRequest", fields)
}

/// A request about the connection itself, which has no fields of its own.
pub(super) fn internal(kind: &'static str) -> Message {
    Message::new(kind, request_json("internal", Empty {}))
}

/// The JSON of the `ConnectionSetupRequest`, with which the client introduces itself.
pub(super) fn setup() -> Bytes {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Setup {
        tenant: &'static str,
        client_version: &'static str,
        labels: Labels,
    }
    #[derive(Serialize)]
    struct Labels {
        source: &'static str,
        module: &'static str,
    }

    let setup = Setup {
        tenant: "",
        client_version: concat!("Rollcall-Rust-Client:v", env!("CARGO_PKG_VERSION")),
        labels: Labels { source: "sdk", module: "naming" },
    };
    request_json("internal", setup)
}

/// The JSON that tells the server that its request `request_id` has succeeded.
pub(super) fn acknowledgement(request_id: &str) -> Bytes {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Success<'a> {
        result_code: u16,
        error_code: u16,
        success: bool,
        request_id: &'a str,
    }

    let success = Success { result_code: 200, error_code: 0, success: true, request_id };
    Writer::with_capacity(96).value(&success).finish()
}

fn about_instance(action: &'static str, service: &ServiceKey, instance: &Instance) -> Message {
    let kind =
        if instance.is_ephemeral() { "InstanceRequest" } else { "PersistentInstanceRequest" };
    about_service(kind, service, Operation::Single { r#type: action, instance: &instance.into() })
}

fn about_service(kind: &'static str, service: &ServiceKey, operation: Operation) -> Message {
    let fields = Naming {
        namespace: service.namespace(),
        group_name: service.group(),
        service_name: service.name(),
        operation,
    };
    naming(kind, fields)
}

fn naming(kind: &'static str, fields: Naming) -> Message {
    Message::new(kind, request_json("naming", fields))
}

fn request_json(module: &'static str, fields: impl Serialize) -> Bytes {
    let request = Request { headers: Empty {}, module, fields };
    Writer::with_capacity(REQUEST_BYTES_TYPICAL).value(&request).finish()
}

#[cfg(test)]
mod tests {
    use rollcall_model::{Address, InstanceSpec};

    use super::*;

    #[test]
    fn a_registration_has_the_fields_that_nacos_reads() {
        let service = ServiceKey::new("dev", "shop", "pay").unwrap();
        let instance = InstanceSpec::at(Address::new("127.0.0.2", 80).unwrap()).validate().unwrap();
        let expected = concat!(
            r#"{"headers":{},"module":"naming","namespace":"dev","groupName":"shop","#,
            r#""serviceName":"pay","type":"registerInstance","instance":{"ip":"127.0.0.2","#,
            r#""port":80,"weight":1.0,"healthy":true,"enabled":true,"ephemeral":true,"#,
            r#""clusterName":"DEFAULT","metadata":{},"instanceHeartBeatInterval":5000,"#,
            r#""instanceHeartBeatTimeOut":15000,"ipDeleteTimeout":30000,"#,
            r#""instanceIdGenerator":"simple"}}"#,
        );
        assert_eq!(register(&service, &instance).json, expected);
    }
}
