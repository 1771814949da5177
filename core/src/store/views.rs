//! The values with which the store answers questions.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::sync::{Arc, LazyLock};

use rollcall_model::{
    ClusterSettings, Instance, ServiceKey, ServiceRecord, ServiceSettings, SessionId,
};

/// A service without its instances.
#[derive(Clone, Debug)]
pub struct Outline {
    pub record: Option<Arc<ServiceRecord>>,
    /// Whether the service is ephemeral, going by its record or else by its last instance.
    pub ephemeral: bool,
    pub instances: usize,
}

impl Outline {
    /// Whether a persistent instance may be registered. A service that has neither a record nor an
    /// instance takes either kind.
    pub fn takes_persistent(&self) -> bool {
        !self.ephemeral || self.record.is_none() && self.instances == 0
    }

    pub fn settings(&self) -> &ServiceSettings {
        static DEFAULT: LazyLock<ServiceSettings> = LazyLock::new(ServiceSettings::default);
        self.record.as_ref().map_or(&DEFAULT, |record| &record.settings)
    }
}

/// A service with its instances.
#[derive(Clone, Debug)]
pub struct Description {
    pub service: ServiceKey,
    pub outline: Outline,
    /// The instances in order of address. Disabled ones are included, and the protect threshold
    /// does not mask their health.
    pub instances: Vec<Instance>,
}

impl Description {
    /// The clusters that have an instance.
    pub fn clusters(&self) -> BTreeMap<&str, &ClusterSettings> {
        let names = self.instances.iter().map(Instance::cluster);
        names
            .map(|name| (name, ServiceRecord::cluster(self.outline.record.as_deref(), name)))
            .collect()
    }
}

/// What is listed at an address, enabled or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Found(Instance),
    /// The service has instances, but none at the address.
    NoSuchAddress,
    /// The service has no instances, or does not exist.
    NoInstances,
}

/// Some of a group's services, in order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServicePage {
    /// How many services there are on all pages.
    pub total: usize,
    pub services: Vec<ServiceKey>,
}

impl ServicePage {
    /// Makes one page from `parts`, each of which holds one shard's first `skip + take` services.
    pub fn merge(parts: impl IntoIterator<Item = Self>, skip: usize, take: usize) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.total += part.total;
            all.services.extend(part.services);
        }
        all.services.sort();
        Self { services: all.services.into_iter().skip(skip).take(take).collect(), ..all }
    }
}

/// What keeps an instance registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A connection to this node.
    Session(SessionId),
    /// HTTP beats. `is_own` says whether this node is the one that times them.
    Beats { is_own: bool },
    /// The instance is persistent.
    Disk,
}

/// Counts of what a shard or a node holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub services: usize,
    pub instances: usize,
    // The remaining fields count only this node's own clients.
    /// Instances that connections hold.
    pub of_sessions: usize,
    /// Instances that beats hold.
    pub of_beats: usize,
    pub subscriptions: usize,
    /// Pushes that wait for their time.
    pub pushes_owed: usize,
}

impl Sum for Census {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| Self {
            services: all.services + part.services,
            instances: all.instances + part.instances,
            of_sessions: all.of_sessions + part.of_sessions,
            of_beats: all.of_beats + part.of_beats,
            subscriptions: all.subscriptions + part.subscriptions,
            pushes_owed: all.pushes_owed + part.pushes_owed,
        })
    }
}
