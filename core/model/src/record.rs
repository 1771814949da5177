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
    /// The kind of instance that it takes.
    pub ephemeral: bool,
    pub settings: ServiceSettings,
    pub clusters: BTreeMap<ClusterName, Arc<ClusterSettings>>,
}

impl ServiceRecord {
    pub fn new(ephemeral: bool) -> Self {
        Self { ephemeral, settings: ServiceSettings::default(), clusters: BTreeMap::new() }
    }

    /// The settings of cluster `name` in a service that may have no record.
    pub fn cluster<'a>(record: Option<&'a Self>, name: &str) -> &'a ClusterSettings {
        static DEFAULT: LazyLock<ClusterSettings> = LazyLock::new(ClusterSettings::default);
        record.and_then(|record| record.clusters.get(name)).map_or(&DEFAULT, Arc::as_ref)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSettings {
    pub protect_threshold: Threshold,
    pub selector: Selector,
    pub metadata: Metadata,
}

/// The share of healthy instances at or below which a list reports all as healthy, so that the
/// few that are left do not get all of the load.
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
    /// In 32-bit floats, as Nacos reckons it. An empty list never reaches it.
    pub fn is_reached(self, healthy: usize, all: usize) -> bool {
        all > 0 && healthy as f32 / all as f32 <= self.0
    }

    /// Returns whether `list` reaches the threshold, and then makes all of it healthy.
    pub fn protect(self, list: &mut [Instance]) -> bool {
        let healthy = list.iter().filter(|instance| instance.is_healthy()).count();
        let is_reached = self.is_reached(healthy, list.len());
        if is_reached {
            list.iter_mut().for_each(|instance| *instance = instance.with_health(true));
        }
        is_reached
    }
}

/// Nacos's `label` selector compares labels that a CMDB gives to hosts. With no CMDB, it selects
/// every instance, so it is only kept and shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    #[default]
    None,
    Label(LabelExpression),
}

/// `CONSUMER.label.x = PROVIDER.label.x`, any number of times, joined by `&`.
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
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn labels(&self) -> BTreeSet<&str> {
        self.terms().flatten().collect()
    }

    fn terms(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.split('&').filter(|term| !term.trim().is_empty()).map(|term| {
            let (consumer, provider) = term.split_once('=')?;
            let label = consumer.trim().strip_prefix("CONSUMER.label.")?;
            (!label.is_empty() && provider.trim().strip_prefix("PROVIDER.label.")? == label)
                .then_some(label)
        })
    }
}

/// How the persistent instances of one cluster are probed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSettings {
    pub checker: Checker,
    /// Where TCP and HTTP probes go, unless `use_instance_port`.
    pub check_port: u16,
    pub use_instance_port: bool,
    pub metadata: Metadata,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        let metadata = Metadata::default();
        Self { checker: Checker::Tcp, check_port: 80, use_instance_port: true, metadata }
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Checker {
    /// No probe: health is what the health API sets.
    None,
    Tcp,
    /// `headers` is `name:value|name:value`.
    Http {
        path: String,
        headers: String,
        expected_status: u16,
    },
    Mysql {
        user: String,
        password: String,
        query: String,
    },
}

impl Checker {
    /// Nacos's name for the kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::None => "NONE",
            Self::Tcp => "TCP",
            Self::Http { .. } => "HTTP",
            Self::Mysql { .. } => "MYSQL",
        }
    }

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

/// Headers and passwords stay out of logs.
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
