//! Decodes unary requests.

use std::collections::BTreeSet;

use compact_str::CompactString;
use rollcall_core::metrics::Purpose;
use rollcall_core::shard::Instances;
use rollcall_core::{Error, Unavailable};
use rollcall_model::{Action, Address, Filter, FuzzyPattern, Group, Instance, Invalid, ServiceKey};
use rollcall_wire::grpc::Message;
use rollcall_wire::json;
use rollcall_wire::json::{BatchJson, InstanceJson, Malformed, Text};
use serde::Deserialize;

use crate::auth::{Denied, Need};

/// A request's id is limited because the response repeats it, and stays in memory for as long as
/// the client does not read.
const ID_BYTES_MAX: usize = 128;
/// A client renews a fuzzy watch with the keys of all services that it has matched. A real key
/// takes 16 bytes or more, so no message can hold more keys than this.
const RECEIVED_KEYS_MAX: usize = super::MESSAGE_BYTES_MAX / 16;

/// A request's type, which decides its response's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestKind {
    ServerCheck,
    HealthCheck,
    Register,
    Deregister,
    RegisterPersistent,
    DeregisterPersistent,
    Batch,
    Subscribe,
    Query,
    ListServices,
    FuzzyWatch,
    /// A request for the configuration centre. The value is the type of its response.
    Config(&'static str),
    Unknown,
}

impl RequestKind {
    pub(super) fn purpose(self) -> Purpose {
        match self {
            Self::Register | Self::RegisterPersistent | Self::Batch => Purpose::Register,
            Self::Deregister | Self::DeregisterPersistent => Purpose::Deregister,
            Self::HealthCheck => Purpose::Beat,
            Self::Query => Purpose::Query,
            Self::Subscribe | Self::FuzzyWatch => Purpose::Subscribe,
            Self::ServerCheck | Self::ListServices | Self::Config(_) | Self::Unknown => {
                Purpose::Other
            }
        }
    }
}

/// A request's validated content.
#[derive(Debug)]
pub(super) enum Operation {
    ServerCheck,
    HealthCheck,
    Publish(ServiceKey, Instances),
    Withdraw(ServiceKey, Address),
    RegisterPersistent(ServiceKey, Instance),
    DeregisterPersistent(ServiceKey, Address),
    Subscribe(ServiceKey, Filter),
    Unsubscribe(ServiceKey, Filter),
    Query(ServiceKey, Filter),
    ListServices { group: Group, number: usize, size: usize },
    Watch { pattern: FuzzyPattern, is_initial: bool, received: BTreeSet<ServiceKey> },
    Unwatch(FuzzyPattern),
}

impl Operation {
    /// The permission that the operation needs with auth on. `None` means that it needs no login.
    pub(super) fn need(&self) -> Option<Need<'_>> {
        Some(match self {
            Self::ServerCheck | Self::HealthCheck => return None,
            Self::Publish(service, _)
            | Self::Withdraw(service, _)
            | Self::RegisterPersistent(service, _)
            | Self::DeregisterPersistent(service, _) => Need::To(Action::Write, service.into()),
            Self::Subscribe(service, _)
            | Self::Unsubscribe(service, _)
            | Self::Query(service, _) => Need::To(Action::Read, service.into()),
            Self::ListServices { group, .. } => Need::To(Action::Read, group.into()),
            Self::Watch { pattern, .. } | Self::Unwatch(pattern) => {
                Need::To(Action::Read, pattern.resource())
            }
        })
    }
}

/// Why a call is answered with an error.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("Connection is unregistered.")]
    NoSetup,
    #[error("RequestHandler Not Found: {0}")]
    UnknownType(CompactString),
    #[error("Invalid request: {0}")]
    Malformed(#[from] Malformed),
    #[error("Param 'type' is illegal, unsupported request type '{given}'. It should be {allowed}.")]
    UnknownAction { given: CompactString, allowed: &'static str },
    #[error("{}", crate::nacos::no_config::NO_CONFIG_CENTRE)]
    Config,
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<Unavailable> for Refusal {
    fn from(unavailable: Unavailable) -> Self {
        Self::Failed(unavailable.into())
    }
}

/// The fields of all naming requests together, with the spellings of all SDKs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Fields<'a> {
    request_id: Text<'a>,
    namespace: Text<'a>,
    group_name: Text<'a>,
    service_name: Text<'a>,
    #[serde(rename = "type")]
    action: Text<'a>,
    instance: Option<Box<InstanceJson<'a>>>,
    instances: Option<BatchJson<InstanceJson<'a>>>,
    subscribe: Option<bool>,
    /// The clusters of a subscription, or of a query from a Go SDK before 2.2.
    clusters: Text<'a>,
    /// The clusters of a query.
    cluster: Text<'a>,
    healthy_only: Option<bool>,
    /// The Python SDK's spelling of `healthyOnly`.
    health_only: Option<bool>,
    page_no: Option<i64>,
    page_size: Option<i64>,
    group_key_pattern: Text<'a>,
    watch_type: Text<'a>,
    received_group_keys: Option<BatchJson<Text<'a>, RECEIVED_KEYS_MAX>>,
    initializing: Option<bool>,
    is_initializing: Option<bool>,
}

/// Returns the request's id, if it has one, its type, and what it asks for.
pub(super) fn decode(
    message: &Message,
) -> (CompactString, RequestKind, Result<Operation, Refusal>) {
    let fields = json::parse_request::<Fields>(&message.json);
    let (id, action) =
        fields.as_ref().map_or(("", ""), |fields| (&fields.request_id, &fields.action));
    let is_id_short = id.len() <= ID_BYTES_MAX;
    let kind = kind(&message.kind, action);
    let id = if is_id_short { id } else { "" }.into();
    match (fields, kind) {
        (_, Ok(kind)) if !is_id_short => {
            (id, kind, Err(Invalid::TooLong { param: "requestId", max: ID_BYTES_MAX }.into()))
        }
        (Err(_), Ok(kind @ RequestKind::Config(_))) => (id, kind, Err(Refusal::Config)),
        (Err(malformed), _) => (id, RequestKind::Unknown, Err(malformed.into())),
        (_, Err(refusal)) => (id, RequestKind::Unknown, Err(refusal)),
        (Ok(fields), Ok(kind)) => (id, kind, fields.validate(kind)),
    }
}

fn kind(name: &[u8], action: &str) -> Result<RequestKind, Refusal> {
    Ok(match (name, action) {
        (b"InstanceRequest", "registerInstance") => RequestKind::Register,
        (b"InstanceRequest", "deregisterInstance") => RequestKind::Deregister,
        (b"PersistentInstanceRequest", "registerInstance") => RequestKind::RegisterPersistent,
        (b"PersistentInstanceRequest", "deregisterInstance") => RequestKind::DeregisterPersistent,
        // The C# SDK labels its batches as subscriptions.
        (b"BatchInstanceRequest" | b"SubscribeServiceRequest", "batchRegisterInstance") => {
            RequestKind::Batch
        }
        (b"InstanceRequest" | b"PersistentInstanceRequest", _) => {
            return Err(unknown_action(action, "registerInstance or deregisterInstance"));
        }
        (b"BatchInstanceRequest", _) => {
            return Err(unknown_action(action, "batchRegisterInstance"));
        }
        (b"SubscribeServiceRequest", _) => RequestKind::Subscribe,
        (b"ServiceQueryRequest", _) => RequestKind::Query,
        (b"ServiceListRequest", _) => RequestKind::ListServices,
        (b"NamingFuzzyWatchRequest", _) => RequestKind::FuzzyWatch,
        (b"ConfigQueryRequest", _) => RequestKind::Config("ConfigQueryResponse"),
        (b"ConfigPublishRequest", _) => RequestKind::Config("ConfigPublishResponse"),
        (b"ConfigRemoveRequest", _) => RequestKind::Config("ConfigRemoveResponse"),
        (b"ConfigBatchListenRequest", _) => RequestKind::Config("ConfigChangeBatchListenResponse"),
        (b"ConfigFuzzyWatchRequest", _) => RequestKind::Config("ConfigFuzzyWatchResponse"),
        (b"HealthCheckRequest", _) => RequestKind::HealthCheck,
        (b"ServerCheckRequest", _) => RequestKind::ServerCheck,
        _ => return Err(Refusal::UnknownType(CompactString::from_utf8_lossy(name))),
    })
}

fn unknown_action(given: &str, allowed: &'static str) -> Refusal {
    Refusal::UnknownAction { given: given.into(), allowed }
}

impl Fields<'_> {
    fn validate(self, kind: RequestKind) -> Result<Operation, Refusal> {
        const NO_INSTANCE: Invalid = Invalid::Missing("instance");
        let service = || ServiceKey::new(&self.namespace, &self.group_name, &self.service_name);
        let clusters = if self.cluster.is_empty() { &self.clusters } else { &self.cluster };
        Ok(match kind {
            RequestKind::ServerCheck => Operation::ServerCheck,
            RequestKind::HealthCheck => Operation::HealthCheck,
            RequestKind::Register => publish(service()?, [*self.instance.ok_or(NO_INSTANCE)?])?,
            RequestKind::RegisterPersistent => {
                let service = service()?;
                let instance = self.instance.ok_or(NO_INSTANCE)?.validate(&service, "")?;
                Operation::RegisterPersistent(service, instance)
            }
            RequestKind::DeregisterPersistent => Operation::DeregisterPersistent(
                service()?,
                self.instance.ok_or(NO_INSTANCE)?.address()?,
            ),
            RequestKind::Batch => {
                publish(service()?, self.instances.ok_or(Invalid::Missing("instances"))?.0)?
            }
            // Nacos removes what the connection has registered in the service, even if the request
            // names no valid instance.
            RequestKind::Deregister => {
                match self.instance.and_then(|instance| instance.address().ok()) {
                    Some(address) => Operation::Withdraw(service()?, address),
                    None => publish(service()?, [])?,
                }
            }
            RequestKind::Subscribe if self.subscribe == Some(true) => {
                Operation::Subscribe(service()?, Filter::new(clusters, false)?)
            }
            RequestKind::Subscribe => {
                Operation::Unsubscribe(service()?, Filter::new(clusters, false)?)
            }
            RequestKind::Query => {
                let healthy_only = self.healthy_only.or(self.health_only).unwrap_or(false);
                Operation::Query(service()?, Filter::new(clusters, healthy_only)?)
            }
            RequestKind::ListServices => {
                let [number, size] = [self.page_no, self.page_size]
                    .map(|value| value.and_then(|value| value.try_into().ok()).unwrap_or(0));
                let group = Group::new(&self.namespace, &self.group_name)?;
                Operation::ListServices { group, number, size }
            }
            RequestKind::FuzzyWatch => match (self.group_key_pattern.parse()?, &*self.watch_type) {
                (pattern, "CANCEL_WATCH") => Operation::Unwatch(pattern),
                (pattern, "WATCH") => {
                    let keys = self.received_group_keys.unwrap_or_default().0;
                    let received = keys.iter().filter_map(|key| {
                        let (namespace, grouped) = key.split_once("@@")?;
                        ServiceKey::from_grouped(namespace, "", grouped).ok()
                    });
                    let is_initial = self.initializing.or(self.is_initializing).unwrap_or(false);
                    Operation::Watch { pattern, is_initial, received: received.collect() }
                }
                (_, other) => return Err(unknown_action(other, "WATCH or CANCEL_WATCH")),
            },
            RequestKind::Config(_) | RequestKind::Unknown => return Err(Refusal::Config),
        })
    }
}

fn publish<'a>(
    service: ServiceKey,
    instances: impl IntoIterator<Item = InstanceJson<'a>>,
) -> Result<Operation, Invalid> {
    let instances = instances.into_iter().map(|mut instance| instance.validate(&service, ""));
    let instances = instances.collect::<Result<_, _>>()?;
    Ok(Operation::Publish(service, instances))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_renewed_with_more_keys_than_a_batch_may_have_instances() {
        let keys = Vec::from_iter((0..60_000).map(|n| format!("public@@DEFAULT_GROUP@@s{n}")));
        let json = serde_json::json!({
            "watchType": "WATCH", "groupKeyPattern": "public>>*>>*", "receivedGroupKeys": keys,
        });
        let (.., renewal) =
            decode(&Message::new("NamingFuzzyWatchRequest", json.to_string().into()));
        assert!(
            matches!(renewal, Ok(Operation::Watch { received, .. }) if received.len() == 60_000)
        );
    }
}
