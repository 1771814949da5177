//! One entry of the history.

use std::net::IpAddr;

use rollcall_model::{AccountName, Address, Instance, OverlayEdit, ServiceKey};
use serde::{Deserialize, Serialize};

use crate::durable::{Row, Write};

/// One change to a service. An event holds no metadata, so its size is bounded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Microseconds since 1970. It is set when the event is recorded.
    pub time_us: u64,
    pub kind: EventKind,
    pub service: ServiceKey,
    pub reason: Reason,
    /// `None` if the server acted by itself.
    pub author: Option<Author>,
    pub detail: Detail,
}

/// Nacos's types of trace event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EventKind {
    RegisterInstance,
    UpdateInstance,
    DeregisterInstance,
    HealthStateChange,
    RegisterService,
    UpdateService,
    DeregisterService,
    SubscribeService,
    UnsubscribeService,
    PushService,
}

/// What caused an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// A client asked for the change.
    Request,
    /// The client's connection closed or fell silent, and the client did not come back.
    Disconnect,
    /// A beat arrived for an HTTP instance.
    Beat,
    /// An HTTP instance sent no beat within its timeout.
    MissedBeats,
    #[serde(rename = "passed_probe")]
    PassedHealthCheck,
    #[serde(rename = "failed_probe")]
    FailedHealthCheck,
    /// The node that held the instance is gone, and its client did not come back on another.
    NodeLost,
    /// An operator made the change.
    Operator,
    /// A list was pushed because it had changed.
    Change,
}

/// Who made a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub ip: IpAddr,
    /// `None` when auth is off.
    pub user: Option<AccountName>,
}

/// The particulars of an event. For an update, only the fields that changed are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub metadata_changed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscribers: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
}

impl Detail {
    fn at(address: &Address) -> Self {
        Self { address: Some(address.clone()), ..Self::default() }
    }
}

impl Event {
    pub(crate) fn new(
        kind: EventKind,
        service: &ServiceKey,
        reason: Reason,
        detail: Detail,
    ) -> Self {
        Self { time_us: 0, kind, service: service.clone(), reason, author: None, detail }
    }

    pub(crate) fn by(self, author: Option<&Author>) -> Self {
        Self { author: author.cloned(), ..self }
    }

    /// The event for a change of the instance listed at one address, from `before` to `after`.
    /// Returns `None` if there is neither.
    pub(crate) fn of_change(
        service: &ServiceKey,
        (before, after): (Option<&Instance>, Option<&Instance>),
        reason: Reason,
    ) -> Option<Self> {
        fn changed<T: Copy + PartialEq>(before: T, after: T) -> Option<T> {
            (before != after).then_some(after)
        }

        let mut detail = Detail::at(before.or(after)?.address());
        let kind = match (before, after) {
            (None, _) => EventKind::RegisterInstance,
            (_, None) => EventKind::DeregisterInstance,
            (Some(before), Some(after)) => {
                detail.healthy = changed(before.is_healthy(), after.is_healthy());
                detail.enabled = changed(before.is_enabled(), after.is_enabled());
                detail.weight = changed(before.weight(), after.weight());
                detail.metadata_changed = before.metadata() != after.metadata();
                detail.healthy.map_or(EventKind::UpdateInstance, |_| EventKind::HealthStateChange)
            }
        };
        Some(Self::new(kind, service, reason, detail))
    }

    /// The events for a durable write. `listed` is the instance that was listed at the write's
    /// [`place`](Write::place) before it. Writes to namespaces, switches and accounts concern no
    /// service, and have no events.
    pub(crate) fn of_write(write: &Write, listed: Option<&Instance>) -> Vec<Self> {
        let before = listed.filter(|instance| !instance.is_ephemeral());
        let becomes = |service, after: Option<Instance>, reason| {
            let change = Some((before, after.as_ref())).filter(|(before, after)| before != after);
            Vec::from_iter(change.and_then(|change| Self::of_change(service, change, reason)))
        };
        let by_operator =
            |kind, service: &_, detail| Self::new(kind, service, Reason::Operator, detail);
        let of_service = |kind, service: &_| by_operator(kind, service, Detail::default());
        let of_row = |row: &Row| match row {
            Row::Service { service, .. } | Row::Cluster { service, .. } => {
                Some(of_service(EventKind::UpdateService, service))
            }
            Row::Overlay { service, address, .. } => {
                Some(by_operator(EventKind::UpdateInstance, service, Detail::at(address)))
            }
            Row::Instance { service, instance } => Some(by_operator(
                EventKind::RegisterInstance,
                service,
                Detail::at(instance.address()),
            )),
            _ => None,
        };
        let event = match write {
            Write::Put(rows) => return rows.iter().filter_map(of_row).collect(),
            Write::EditOverlays { service, addresses, edit } => {
                let changed = match edit {
                    OverlayEdit::Expire(_) => return Vec::new(),
                    OverlayEdit::Patch { weight, enabled, metadata } => Detail {
                        weight: weight.map(f64::from),
                        enabled: *enabled,
                        metadata_changed: metadata.is_some(),
                        ..Detail::default()
                    },
                    _ => Detail { metadata_changed: true, ..Detail::default() },
                };
                let at = |address: &Address| Detail { address: Some(address.clone()), ..changed };
                let updated =
                    |address| by_operator(EventKind::UpdateInstance, service, at(address));
                return addresses.iter().map(updated).collect();
            }
            Write::Register { service, instance } => {
                return becomes(service, Some(instance.clone().into_persistent()), Reason::Request);
            }
            Write::Deregister { service, .. } => return becomes(service, None, Reason::Request),
            Write::SetHealth { service, healthy, by_checker, .. } => {
                let reason = match (by_checker, healthy) {
                    (false, _) => Reason::Operator,
                    (true, true) => Reason::PassedHealthCheck,
                    (true, false) => Reason::FailedHealthCheck,
                };
                return becomes(service, before.map(|it| it.with_health(*healthy)), reason);
            }
            Write::CreateService { service, .. } => of_service(EventKind::RegisterService, service),
            Write::UpdateService { service, .. } | Write::UpdateCluster { service, .. } => {
                of_service(EventKind::UpdateService, service)
            }
            Write::DeleteService(service) => of_service(EventKind::DeregisterService, service),
            Write::CreateNamespace(_)
            | Write::UpdateNamespace(_)
            | Write::DeleteNamespace(_)
            | Write::Switch(_)
            | Write::Account(_) => return Vec::new(),
        };
        vec![event]
    }
}
