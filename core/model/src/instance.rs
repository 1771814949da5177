//! A registered endpoint.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Metadata;
use super::invalid::{Invalid, NameRule, is_name_char};

/// The cluster of an instance that names none.
pub const DEFAULT_CLUSTER: &str = "DEFAULT";
/// The highest [`Weight`]. The lowest is 0.
pub const WEIGHT_MAX: f64 = 10_000.0;

const HOST: NameRule = NameRule {
    param: "ip",
    chars_max: 128,
    allows: is_name_char,
    allowed: "any but white space and Chinese characters",
};
const ID: NameRule =
    NameRule { param: "instanceId", chars_max: 1024, allows: |_| true, allowed: "any" };
pub(crate) const CLUSTER: NameRule = NameRule {
    param: "cluster",
    chars_max: 64,
    allows: |c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'),
    allowed: "A-Z a-z 0-9 and -",
};

/// Where an instance listens. A service lists each address once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    ip: CompactString,
    port: u16,
}

impl Address {
    /// Validates an address. `ip` may also be a host name, and is kept as written. `port` must be
    /// from 0 to 65535.
    pub fn new(ip: &str, port: i64) -> Result<Self, Invalid> {
        let ip = HOST.required(ip)?.into();
        Ok(Self { ip, port: port.try_into().map_err(|_| Invalid::PORT)? })
    }

    /// The IP address or host name, as it was written.
    pub fn ip(&self) -> &str {
        &self.ip
    }

    /// The [`ip`](Self::ip) without the brackets that some clients put around an IPv6 address.
    pub fn host(&self) -> &str {
        self.ip.trim_matches(['[', ']'])
    }

    /// The port on which the instance listens.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ip, self.port)
    }
}

/// Reads what `Display` wrote: the port follows the last colon.
impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (ip, port) = text.rsplit_once(':').ok_or(Invalid::Missing("port"))?;
        Self::new(ip, port.parse().map_err(|_| Invalid::PORT)?)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

/// A weight from 0 to [`WEIGHT_MAX`], the range that Nacos requires of HTTP parameters. Over gRPC,
/// an SDK may register any finite weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Weight(f64);

impl TryFrom<f64> for Weight {
    type Error = Invalid;

    fn try_from(weight: f64) -> Result<Self, Invalid> {
        (0.0..=WEIGHT_MAX).contains(&weight).then_some(Self(weight)).ok_or(Invalid::Weight)
    }
}

impl From<Weight> for f64 {
    fn from(weight: Weight) -> Self {
        weight.0
    }
}

/// The valid name of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ClusterName(String);

impl TryFrom<String> for ClusterName {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        CLUSTER.required(&name)?;
        Ok(Self(name))
    }
}

impl Borrow<str> for ClusterName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// An instance as a caller describes it, not yet validated.
#[derive(Clone, Debug)]
pub struct InstanceSpec<'a> {
    /// Where the instance listens.
    pub address: Address,
    /// The cluster's name, or blank for [`DEFAULT_CLUSTER`].
    pub cluster: &'a str,
    /// The instance's id. If it is blank, lists show one made of the address, cluster and service.
    pub id: &'a str,
    /// The instance's share of traffic, relative to the others. Any finite number is valid.
    pub weight: f64,
    /// Whether the instance starts out healthy.
    pub healthy: bool,
    /// Whether the instance takes traffic. Clients' lists leave out disabled instances.
    pub enabled: bool,
    /// The keys and values that clients see with the instance.
    pub metadata: Metadata,
}

impl InstanceSpec<'_> {
    /// An instance at `address` with Nacos's defaults: healthy, enabled, and of weight 1.
    pub fn at(address: Address) -> Self {
        Self {
            address,
            cluster: "",
            id: "",
            weight: 1.0,
            healthy: true,
            enabled: true,
            metadata: Metadata::default(),
        }
    }

    /// Checks the cluster, id and weight, and makes an ephemeral [`Instance`].
    pub fn validate(self) -> Result<Instance, Invalid> {
        let Self { address, cluster, id, weight, healthy, enabled, metadata } = self;
        let cluster = CLUSTER.or(cluster, DEFAULT_CLUSTER)?;
        // Nacos allows an underscore in the cluster names of a filter, but not in an instance's.
        if cluster.contains('_') {
            return Err(Invalid::InstanceCluster(cluster.into()));
        }
        if !weight.is_finite() {
            return Err(Invalid::Value { param: "weight", expected: "a finite number" });
        }
        Ok(Instance(Arc::new(Fields {
            address,
            names: [cluster, ID.or(id, "")?].into_iter().collect(),
            id_at: cluster.len() as u8,
            weight,
            healthy,
            enabled,
            ephemeral: true,
            metadata,
        })))
    }
}

/// A valid instance. It is immutable and cheap to clone, so lists on any thread share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance(Arc<Fields>);

#[derive(Clone, Debug, PartialEq)]
struct Fields {
    address: Address,
    /// The cluster's name and then the id. They share one string to save memory, because a node
    /// holds millions of instances and few have an id.
    names: CompactString,
    /// Where in `names` the id starts.
    id_at: u8,
    weight: f64,
    healthy: bool,
    enabled: bool,
    ephemeral: bool,
    metadata: Metadata,
}

const _: () =
    assert!(CLUSTER.chars_max <= u8::MAX as usize, "a cluster is ASCII, and fits `id_at`");

// A valid weight is never NaN. `Eq` also lets `Arc` compare by pointer first.
impl Eq for Fields {}

impl Instance {
    /// A placeholder that carries only `address`. It is disabled and unhealthy.
    pub fn bare(address: Address) -> Self {
        Self(Arc::new(Fields {
            address,
            names: CompactString::const_new(DEFAULT_CLUSTER),
            id_at: DEFAULT_CLUSTER.len() as u8,
            weight: 0.0,
            healthy: false,
            enabled: false,
            ephemeral: true,
            metadata: Metadata::default(),
        }))
    }

    /// Where the instance listens.
    pub fn address(&self) -> &Address {
        &self.0.address
    }

    /// The name of the instance's cluster.
    pub fn cluster(&self) -> &str {
        &self.0.names[..self.0.id_at.into()]
    }

    /// The id that the caller supplied, if any.
    pub fn id(&self) -> Option<&str> {
        Some(&self.0.names[self.0.id_at.into()..]).filter(|id| !id.is_empty())
    }

    /// The instance's share of traffic, relative to the others.
    pub fn weight(&self) -> f64 {
        self.0.weight
    }

    /// Whether the instance is healthy.
    pub fn is_healthy(&self) -> bool {
        self.0.healthy
    }

    /// Whether the instance takes traffic. Clients' lists leave out disabled instances.
    pub fn is_enabled(&self) -> bool {
        self.0.enabled
    }

    /// Whether the instance goes when its connection closes or its beats stop. A persistent
    /// instance stays until it is deregistered.
    pub fn is_ephemeral(&self) -> bool {
        self.0.ephemeral
    }

    /// The keys and values that clients see with the instance.
    pub fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    /// Returns a copy of this instance with the given health.
    pub fn with_health(&self, healthy: bool) -> Self {
        if self.is_healthy() == healthy {
            return self.clone();
        }
        Self(Arc::new(Fields { healthy, ..Fields::clone(&self.0) }))
    }

    /// Makes this instance persistent.
    pub fn into_persistent(mut self) -> Self {
        if self.is_ephemeral() {
            Arc::make_mut(&mut self.0).ephemeral = false;
        }
        self
    }

    pub(crate) fn with_settings(&self, weight: f64, enabled: bool, metadata: Metadata) -> Self {
        let address = self.0.address.clone();
        let names = self.0.names.clone();
        Self(Arc::new(Fields { address, names, weight, enabled, metadata, ..*self.0 }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec() -> InstanceSpec<'static> {
        InstanceSpec::at(Address::new("127.0.0.2", 80).unwrap())
    }

    #[test]
    fn addresses_take_ipv6_and_host_names() {
        for ip in ["::1", "[::1]", "pay-1.localhost"] {
            assert_eq!(Address::new(ip, 0).unwrap().ip(), ip);
        }
        assert_eq!(Address::new("", 80), Err(Invalid::Missing("ip")));
        assert_eq!(Address::new("a b", 80), Err(HOST.bad_character()));
        assert_eq!(Address::new("::1", 65536), Err(Invalid::PORT));
        assert_eq!(Address::new("::1", -1), Err(Invalid::PORT));
    }

    #[test]
    fn any_finite_weight_is_kept_as_it_is() {
        for weight in [f64::NAN, f64::INFINITY] {
            assert!(InstanceSpec { weight, ..spec() }.validate().is_err());
        }
        for weight in [-1.0, 0.0, 2.0 * WEIGHT_MAX] {
            assert_eq!(InstanceSpec { weight, ..spec() }.validate().unwrap().weight(), weight);
        }
    }

    #[test]
    fn cluster_names_are_checked() {
        let cluster = |cluster| InstanceSpec { cluster, ..spec() }.validate();
        assert_eq!(cluster(" ").unwrap().cluster(), "DEFAULT");
        assert_eq!(cluster("a_b"), Err(Invalid::InstanceCluster("a_b".into())));
        assert_eq!(cluster("a,b"), Err(CLUSTER.bad_character()));
    }
}
