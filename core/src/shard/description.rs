//! A service as an operator sees it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use crate::model::{ClusterSettings, Instance, ServiceKey, ServiceRecord, ServiceSettings};

/// A service without its instances.
#[derive(Clone, Debug)]
pub struct Outline {
    pub record: Option<Arc<ServiceRecord>>,
    /// The kind that its record has, or else its last instance had.
    pub ephemeral: bool,
    pub instances: usize,
}

impl Outline {
    /// With neither a record nor an instance, it takes either kind.
    pub fn takes_persistent(&self) -> bool {
        !self.ephemeral || self.record.is_none() && self.instances == 0
    }

    pub fn settings(&self) -> &ServiceSettings {
        static DEFAULT: LazyLock<ServiceSettings> = LazyLock::new(ServiceSettings::default);
        self.record.as_ref().map_or(&DEFAULT, |record| &record.settings)
    }
}

#[derive(Clone, Debug)]
pub struct Description {
    pub service: ServiceKey,
    pub outline: Outline,
    /// In order of address, disabled ones included, and with their true health.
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
