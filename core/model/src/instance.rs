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
    /// `ip` may also be a host name. It is kept as written.
    pub fn new(ip: &str, port: i64) -> Result<Self, Invalid> {
        let ip = HOST.required(ip)?.into();
        Ok(Self { ip, port: port.try_into().map_err(|_| Invalid::PORT)? })
    }

    pub fn ip(&self) -> &str {
        &self.ip
    }

    /// The same without the brackets that some clients put around an IPv6 address.
    pub fn host(&self) -> &str {
        self.ip.trim_matches(['[', ']'])
    }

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

/// A weight within the range that Nacos asks of HTTP parameters. SDKs may register any other.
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
    pub address: Address,
    /// Blank for the default cluster.
    pub cluster: &'a str,
    /// Blank for an id made of the address, cluster and service.
    pub id: &'a str,
    pub weight: f64,
    pub healthy: bool,
    pub enabled: bool,
    pub metadata: Metadata,
}

impl InstanceSpec<'_> {
    /// An instance at `address` with Nacos's defaults.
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

    pub fn validate(self) -> Result<Instance, Invalid> {
        let Self { address, cluster, id, weight, healthy, enabled, metadata } = self;
        let cluster = CLUSTER.or(cluster, DEFAULT_CLUSTER)?;
        // Nacos lets a filter name such a cluster, but no instance join one.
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

/// A valid instance. Immutable, so lists on any thread share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance(Arc<Fields>);

#[derive(Clone, Debug, PartialEq)]
struct Fields {
    address: Address,
    /// The cluster and then the id. A node holds millions of these, and few have an id.
    names: CompactString,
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
    /// Stands for `address` and says nothing more.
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

    pub fn address(&self) -> &Address {
        &self.0.address
    }

    pub fn cluster(&self) -> &str {
        &self.0.names[..self.0.id_at.into()]
    }

    /// The id that the caller supplied, if any.
    pub fn id(&self) -> Option<&str> {
        Some(&self.0.names[self.0.id_at.into()..]).filter(|id| !id.is_empty())
    }

    pub fn weight(&self) -> f64 {
        self.0.weight
    }

    pub fn is_healthy(&self) -> bool {
        self.0.healthy
    }

    pub fn is_enabled(&self) -> bool {
        self.0.enabled
    }

    pub fn is_ephemeral(&self) -> bool {
        self.0.ephemeral
    }

    pub fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    /// This instance in the given state of health.
    pub fn with_health(&self, healthy: bool) -> Self {
        if self.is_healthy() == healthy {
            return self.clone();
        }
        Self(Arc::new(Fields { healthy, ..Fields::clone(&self.0) }))
    }

    /// This instance as durable data lists it.
    pub fn into_persistent(mut self) -> Self {
        if self.is_ephemeral() {
            Arc::make_mut(&mut self.0).ephemeral = false;
        }
        self
    }

    pub(crate) fn with_settings(&self, weight: f64, enabled: bool, metadata: Metadata) -> Self {
        let (address, names) = (self.0.address.clone(), self.0.names.clone());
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
