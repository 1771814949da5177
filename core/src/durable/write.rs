//! The changes that go through the Raft log, and why one may be rejected.
//!
//! Writes are stored as JSON, so each serialized name here is part of the data directory's format.

use rollcall_model::{
    Address, ClusterName, ClusterSettings, Instance, Invalid, Namespace, OverlayEdit, ServiceKey,
    ServiceSettings, Switch,
};
use serde::{Deserialize, Serialize};

use super::{AccountEdit, Row};

/// The format of writes, which goes up whenever a write may hold something new. A node stops at a
/// write that it cannot read. Format 1 added users' public keys, and weights of any size.
pub const WRITE_FORMAT: u32 = 1;

/// A change to durable data. Except for `Put`, a write takes effect whole or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    /// Stores the rows, over whatever was there. If a row is rejected, the rows before it stay.
    Put(Vec<Row>),
    Register {
        service: ServiceKey,
        instance: Instance,
    },
    Deregister {
        service: ServiceKey,
        address: Address,
    },
    /// Sets a persistent instance's health. A health check may do so in a cluster that has a
    /// checker, and an operator in any other.
    SetHealth {
        service: ServiceKey,
        address: Address,
        healthy: bool,
        #[serde(rename = "by_probe")]
        by_checker: bool,
    },
    CreateService {
        service: ServiceKey,
        ephemeral: bool,
        settings: ServiceSettings,
    },
    /// Replaces a service's settings. `ephemeral` counts only if the service has neither a record
    /// nor a persistent instance.
    UpdateService {
        service: ServiceKey,
        ephemeral: bool,
        settings: ServiceSettings,
    },
    /// Replaces a cluster's settings. `ephemeral` counts as for `UpdateService`.
    UpdateCluster {
        service: ServiceKey,
        ephemeral: bool,
        name: ClusterName,
        settings: ClusterSettings,
    },
    DeleteService(ServiceKey),
    EditOverlays {
        service: ServiceKey,
        addresses: Vec<Address>,
        edit: OverlayEdit,
    },
    CreateNamespace(Namespace),
    UpdateNamespace(Namespace),
    DeleteNamespace(String),
    Switch(Switch),
    Account(AccountEdit),
}

impl Write {
    pub(crate) fn is_deregistration(&self) -> bool {
        matches!(self, Self::Deregister { .. })
    }

    /// The service and address of the persistent instance that the write concerns, if it concerns
    /// exactly one.
    pub(crate) fn place(&self) -> Option<(&ServiceKey, &Address)> {
        match self {
            Self::Register { service, instance } => Some((service, instance.address())),
            Self::Deregister { service, address } | Self::SetHealth { service, address, .. } => {
                Some((service, address))
            }
            _ => None,
        }
    }
}

/// What became of a [`Write`].
pub type Verdict = Result<(), Rejection>;

/// A change that does not fit what the registry holds. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Rejection {
    // The space at the end of these two is Nacos's.
    #[error(
        "errCode: 400, errMsg: Current service {} is persistent service, \
         can't register ephemeral instance. ",
        .0.grouped_name()
    )]
    // The space at the end of the next two messages is in Nacos's too.
    PersistentService(ServiceKey),
    #[error(
        "errCode: 400, errMsg: Current service {} is ephemeral service, \
         can't register persistent instance. ",
        .0.grouped_name()
    )]
    EphemeralService(ServiceKey),
    #[error("specified service {} already exists!", .0.grouped_name())]
    ServiceExists(ServiceKey),
    #[error("service {} not found!", .0.grouped_name())]
    NoService(ServiceKey),
    #[error(
        "Service {} is not empty, can't be delete. Please unregister instance first",
        .0.grouped_name()
    )]
    ServiceNotEmpty(ServiceKey),
    #[error("health check is still working, service: {}, cluster: {}", .0.grouped_name(), .1)]
    StillChecked(ServiceKey, String),
    #[error("the namespaceId is existed, namespaceId: {0}")]
    NamespaceExists(String),
    #[error("namespaceId [ {0} ] not exist")]
    NoNamespace(String),
    #[error("the public namespace cannot be changed")]
    PublicNamespace,
    #[error("user '{0}' already exist!")]
    UserExists(String),
    #[error("user '{0}' not found!")]
    NoUser(String),
    #[error("cannot delete admin: {}", rollcall_model::ADMIN)]
    Admin,
    #[error("there may be at most {max} {what}")]
    TooMany { what: String, max: usize },
    /// The data that the write would have produced is not valid.
    #[error("{0}")]
    Invalid(String),
}

impl From<Invalid> for Rejection {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.to_string())
    }
}

/// Rejects a new entry for a collection whose `count` has reached `max`. An entry that `is_known`
/// replaces another, so it always fits.
pub(super) fn check_room(count: usize, is_known: bool, what: &str, max: usize) -> Verdict {
    if is_known || count < max {
        Ok(())
    } else {
        Err(Rejection::TooMany { what: what.into(), max })
    }
}
