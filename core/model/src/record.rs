//! What an operator sets on a service and on its clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{ClusterName, Instance, Invalid, Metadata};

/// The most bytes in a selector's expression, or in all of a checker's texts.
const TEXT_BYTES_MAX: usize = 8 * 1024;

/// A service that an operator has created or configured. It stays until it is deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceRecord {
    /// Whether the service takes ephemeral instances or persistent ones. It cannot have both.
    pub ephemeral: bool,
    /// The settings of the service as a whole.
    pub settings: ServiceSettings,
    /// The clusters that have been configured. Any other has the default settings.
    pub clusters: BTreeMap<ClusterName, Arc<ClusterSettings>>,
}

impl ServiceRecord {
    /// A record with default settings.
    pub fn new(ephemeral: bool) -> Self {
        Self { ephemeral, settings: ServiceSettings::default(), clusters: BTreeMap::new() }
    }

    /// The settings of cluster `name`, or the defaults if it has none or there is no `record`.
    pub fn cluster<'a>(record: Option<&'a Self>, name: &str) -> &'a ClusterSettings {
        static DEFAULT: LazyLock<ClusterSettings> = LazyLock::new(ClusterSettings::default);
        record.and_then(|record| record.clusters.get(name)).map_or(&DEFAULT, Arc::as_ref)
    }
}

/// What an operator sets on a service as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSettings {
    /// Nacos's `protectThreshold`.
    pub protect_threshold: Threshold,
    /// Nacos's `selector`.
    pub selector: Selector,
    /// The service's own metadata, which is separate from that of its instances.
    pub metadata: Metadata,
}

/// A service's protection threshold, from 0 to 1. When the share of healthy instances is at or
/// below it, a list reports all instances as healthy, so that the few healthy ones do not get all
/// of the load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct Threshold(f32);

impl TryFrom<f32> for Threshold {
    type Error = Invalid;

    fn try_from(share: f32) -> Result<Self, Invalid> {
        let invalid = Invalid::Value { param: "protectThreshold", expected: "between 0 and 1" };
        (0.0..=1.0).contains(&share).then_some(Self(share)).ok_or(invalid)
    }
}

impl From<Threshold> for f32 {
    fn from(threshold: Threshold) -> Self {
        threshold.0
    }
}

impl Threshold {
    /// Whether `healthy` out of `all` instances is at or below the threshold. The share is computed
    /// in 32-bit floats, as in Nacos. An empty list never reaches the threshold.
    pub fn is_reached(self, healthy: usize, all: usize) -> bool {
        all > 0 && healthy as f32 / all as f32 <= self.0
    }

    /// Marks every instance in `list` as healthy if the list reaches the threshold. Returns whether
    /// it did.
    pub fn protect(self, list: &mut [Instance]) -> bool {
        let healthy = list.iter().filter(|instance| instance.is_healthy()).count();
        let is_reached = self.is_reached(healthy, list.len());
        if is_reached {
            list.iter_mut().for_each(|instance| *instance = instance.with_health(true));
        }
        is_reached
    }
}

/// A service's selector, which Rollcall stores and shows but does not apply.
///
/// Nacos's `label` selector compares labels that a CMDB gives to hosts. Rollcall has no CMDB, and
/// without one that selector selects every instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    /// No selector.
    #[default]
    None,
    /// Nacos's `label` selector.
    Label(LabelExpression),
}

/// The expression of a label selector: any number of terms like `CONSUMER.label.x =
/// PROVIDER.label.x`, joined by `&`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LabelExpression(String);

impl TryFrom<String> for LabelExpression {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        if text.len() > TEXT_BYTES_MAX {
            return Err(Invalid::TooLong { param: "selector", max: TEXT_BYTES_MAX });
        }
        let expression = Self(text);
        let expected = "CONSUMER.label.x = PROVIDER.label.x, joined by &";
        let is_valid = expression.terms().all(|label| label.is_some());
        is_valid.then_some(expression).ok_or(Invalid::Value { param: "selector", expected })
    }
}

impl LabelExpression {
    /// The expression as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The names of the labels that the expression compares.
    pub fn labels(&self) -> BTreeSet<&str> {
        self.terms().flatten().collect()
    }

    /// Yields the label of each term, or `None` for a malformed term.
    fn terms(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.split('&').filter(|term| !term.trim().is_empty()).map(|term| {
            let (consumer, provider) = term.split_once('=')?;
            let label = consumer.trim().strip_prefix("CONSUMER.label.")?;
            (!label.is_empty() && provider.trim().strip_prefix("PROVIDER.label.")? == label)
                .then_some(label)
        })
    }
}

/// What an operator sets on one cluster: mainly how the health of its persistent instances is
/// checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSettings {
    /// The kind of health check.
    pub checker: Checker,
    /// The port to which TCP and HTTP checks go, unless `use_instance_port` is set.
    pub check_port: u16,
    /// Whether checks go to each instance's own port.
    pub use_instance_port: bool,
    /// The cluster's own metadata, which is separate from that of its instances.
    pub metadata: Metadata,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        let metadata = Metadata::default();
        Self { checker: Checker::Tcp, check_port: 80, use_instance_port: true, metadata }
    }
}

/// How the server checks the health of a persistent instance.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Checker {
    /// Nothing is checked. An instance's health is what the health API sets.
    None,
    /// The instance is healthy if it accepts a TCP connection.
    Tcp,
    /// The instance is healthy if it answers an HTTP request with the expected status.
    Http {
        /// The path to request.
        path: String,
        /// The request's headers, written as `name:value|name:value`.
        headers: String,
        /// The status that a healthy instance answers with.
        expected_status: u16,
    },
    /// The instance is a database, whose health is checked by logging in and running a query.
    Mysql {
        /// The user to log in as.
        user: String,
        /// That user's password.
        password: String,
        /// The SQL to run.
        query: String,
    },
}

impl Checker {
    /// Nacos's name for this kind of checker, such as `TCP`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::None => "NONE",
            Self::Tcp => "TCP",
            Self::Http { .. } => "HTTP",
            Self::Mysql { .. } => "MYSQL",
        }
    }

    /// Fails if the checker's strings have more than 8 KiB in all.
    pub fn check_size(&self) -> Result<(), Invalid> {
        let bytes = match self {
            Self::None | Self::Tcp => 0,
            Self::Http { path, headers, .. } => path.len() + headers.len(),
            Self::Mysql { user, password, query } => user.len() + password.len() + query.len(),
        };
        let too_long = Invalid::TooLong { param: "healthChecker", max: TEXT_BYTES_MAX };
        (bytes <= TEXT_BYTES_MAX).then_some(()).ok_or(too_long)
    }
}

/// Shows only the kind, so that headers and passwords stay out of logs.
impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_expressions() {
        let labels = |text: &str| {
            let expression = LabelExpression::try_from(text.to_owned()).ok()?;
            Some(Vec::from_iter(expression.labels()).join(","))
        };
        let two = "CONSUMER.label.b=PROVIDER.label.b & CONSUMER.label.a = PROVIDER.label.a\r\n";
        assert_eq!((labels(two), labels(" ")), (Some("a,b".into()), Some(String::new())));
        for wrong in
            ["zone", "CONSUMER.label.a=PROVIDER.label.b", "CONSUMER.label.=PROVIDER.label."]
        {
            assert_eq!(labels(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn the_threshold_is_inclusive_and_spares_an_empty_list() {
        let half = Threshold::try_from(0.5).unwrap();
        let reached = [(1, 2), (2, 3), (0, 0)].map(|(healthy, all)| half.is_reached(healthy, all));
        assert_eq!(reached, [true, false, false]);
        assert!([-0.1, 1.1, f32::NAN].into_iter().all(|share| Threshold::try_from(share).is_err()));
    }
}
