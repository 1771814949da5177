//! Which of a service's instances a caller wants.

use compact_str::CompactString;

use super::instance::CLUSTER;
use super::{Instance, Invalid};

/// Room for 64 cluster names of the greatest length.
const CLUSTERS_BYTES_MAX: usize = 64 * (CLUSTER.chars_max + 1);

/// Selects enabled instances by cluster and health. The default selects all enabled ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    clusters: CompactString,
    healthy_only: bool,
}

impl Filter {
    /// Selects the instances in `clusters`, a list of names separated by commas. A blank list means
    /// every cluster.
    pub fn new(clusters: &str, healthy_only: bool) -> Result<Self, Invalid> {
        if clusters.len() > CLUSTERS_BYTES_MAX {
            return Err(Invalid::TooLong { param: "clusters", max: CLUSTERS_BYTES_MAX });
        }
        let filter = Self { clusters: clusters.into(), healthy_only };
        filter.names().try_for_each(|name| CLUSTER.required(name).map(drop))?;
        Ok(filter)
    }

    /// Selects the healthy instances of every cluster.
    pub fn healthy_only() -> Self {
        Self { healthy_only: true, ..Self::default() }
    }

    /// The list of clusters exactly as it was written. SDKs key their caches on it, so replies echo
    /// it.
    pub fn clusters(&self) -> &str {
        &self.clusters
    }

    /// Whether unhealthy instances are left out.
    pub fn is_healthy_only(&self) -> bool {
        self.healthy_only
    }

    /// Whether `instance` passes the filter. A disabled instance never does.
    pub fn selects(&self, instance: &Instance) -> bool {
        let mut names = self.names().peekable();
        instance.is_enabled()
            && (instance.is_healthy() || !self.healthy_only)
            && (names.peek().is_none() || names.any(|name| name == instance.cluster()))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.clusters.split(',').map(str::trim).filter(|name| !name.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Address, InstanceSpec};

    #[test]
    fn selection() {
        for (clusters, healthy_only, healthy, enabled, selected) in [
            ("", false, false, true, true),
            (" ,", false, true, true, true),
            ("west, east,", false, true, true, true),
            ("EAST", false, true, true, false),
            ("", true, false, true, false),
            ("", false, true, false, false),
        ] {
            let spec = InstanceSpec::at(Address::new("127.0.0.2", 80).unwrap());
            let instance = InstanceSpec { cluster: "east", healthy, enabled, ..spec };
            let filter = Filter::new(clusters, healthy_only).unwrap();
            assert_eq!(filter.selects(&instance.validate().unwrap()), selected, "{filter:?}");
            assert_eq!(filter.clusters(), clusters);
        }
    }

    #[test]
    fn each_name_is_checked() {
        assert_eq!(Filter::new("a,b/c", false), Err(CLUSTER.bad_character()));
    }
}
