//! What the registry holds. Constructors validate, so every transport refuses the same input.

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

/// One run of one node. It numbers its own changes, and no other node ever makes one for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct Origin {
    /// The same in every run of the node.
    pub node: u32,
    /// Chosen at random for each run.
    pub run: u32,
}

impl Origin {
    pub fn to_bits(self) -> u64 {
        u64::from(self.node) << 32 | u64::from(self.run)
    }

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

/// One client connection. It holds instances and subscriptions for as long as it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed)] // Every claim has room for one, and would be padded for it.
pub struct SessionId(u64);

impl SessionId {
    const NUMBER_BITS: u32 = 48;

    /// The `number`th session of front thread `front`. Sessions of one thread sort together.
    pub fn new(front: u16, number: u64) -> Self {
        Self(u64::from(front) << Self::NUMBER_BITS | number & ((1 << Self::NUMBER_BITS) - 1))
    }

    /// The thread that serves the connection.
    pub fn front(self) -> u16 {
        (self.0 >> Self::NUMBER_BITS) as u16
    }
}
