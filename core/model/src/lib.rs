//! The values that a Rollcall registry holds, shared by its server and its client.
//!
//! A [`ServiceKey`] names a service, and an [`Instance`] is one of its endpoints. Constructors
//! validate their input and return [`Invalid`] otherwise. So a value that exists is valid, and
//! every transport refuses the same input.
//!
//! ```
//! use rollcall_model::{Address, InstanceSpec, Metadata, ServiceKey};
//!
//! // A blank namespace and a blank group take Nacos's defaults.
//! let service = ServiceKey::new("", "", "pay")?;
//! assert_eq!(service.grouped_name(), "DEFAULT_GROUP@@pay");
//!
//! let mut spec = InstanceSpec::at(Address::new("127.0.0.2", 8080)?);
//! spec.metadata = Metadata::new(&mut [("zone", "east")])?;
//! let instance = spec.validate()?;
//! assert_eq!(instance.cluster(), "DEFAULT");
//! # Ok::<(), rollcall_model::Invalid>(())
//! ```

#![warn(missing_docs)]

mod account;
mod filter;
mod instance;
mod invalid;
mod metadata;
mod namespace;
mod overlay;
mod record;
mod search;
mod service;
mod stored;
mod switches;

pub use account::{
    ADMIN, ADMIN_ROLE, AccountName, Action, Actions, Permission, Resource, ResourcePattern, User,
};
pub use filter::Filter;
pub use instance::{
    Address, ClusterName, DEFAULT_CLUSTER, Instance, InstanceSpec, WEIGHT_MAX, Weight,
};
pub use invalid::Invalid;
pub use metadata::{BeatTiming, METADATA_BYTES_MAX, Metadata};
pub use namespace::Namespace;
pub use overlay::{Overlay, OverlayEdit};
pub use record::{
    Checker, ClusterSettings, LabelExpression, Selector, ServiceRecord, ServiceSettings, Threshold,
};
pub use search::{FuzzyPattern, NameMatch, Search};
use serde::{Deserialize, Serialize};
pub use service::{DEFAULT_GROUP, DEFAULT_NAMESPACE, Group, ServiceKey};
pub use switches::{Pace, Switch, Switches};

/// One run of one server node, from its start to its exit. Each origin numbers its own changes to
/// ephemeral instances, and no other node makes changes in its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct Origin {
    /// The node's id, which is the same in every run.
    pub node: u32,
    /// A number chosen at random for each run.
    pub run: u32,
}

impl Origin {
    /// Packs the origin into one number, which is how frames and JSON carry it.
    pub fn to_bits(self) -> u64 {
        u64::from(self.node) << 32 | u64::from(self.run)
    }

    /// Unpacks what [`to_bits`](Self::to_bits) made.
    pub fn from_bits(bits: u64) -> Self {
        Self { node: (bits >> 32) as u32, run: bits as u32 }
    }
}

impl From<u64> for Origin {
    fn from(bits: u64) -> Self {
        Self::from_bits(bits)
    }
}

impl From<Origin> for u64 {
    fn from(origin: Origin) -> Self {
        origin.to_bits()
    }
}

/// Identifies a client's session on one node. A session, such as a gRPC connection, holds instances
/// and subscriptions for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed)] // Every claim has room for one, and would be padded for it.
pub struct SessionId(u64);

impl SessionId {
    const NUMBER_BITS: u32 = 48;

    /// The `number`th session of front thread `front`. Sessions of one thread sort together.
    pub fn new(front: u16, number: u64) -> Self {
        Self(u64::from(front) << Self::NUMBER_BITS | number & ((1 << Self::NUMBER_BITS) - 1))
    }

    /// The index of the front thread that serves the session.
    pub fn front(self) -> u16 {
        (self.0 >> Self::NUMBER_BITS) as u16
    }
}
