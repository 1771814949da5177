//! Asks a node for the figures that the console and `rollcall status` show.

use rollcall_core::Unavailable;
use rollcall_transport::listener::Front;
use serde::{Deserialize, Serialize};

use super::Question;
use crate::admin::Admin;
use crate::admin::samples::Sample;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Vitals;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct VitalsReport {
    pub(crate) version: String,
    pub(crate) services: usize,
    pub(crate) instances: usize,
    pub(crate) subscriptions: usize,
    pub(crate) log_index: u64,
    /// The node's recent push delays and replication lags, oldest first.
    pub(crate) samples: Vec<Sample>,
}

impl Question for Vitals {
    const TAG: u8 = b'v';
    type Answer = VitalsReport;

    async fn answer(
        &self,
        Front { registry, .. }: &Front,
        admin: &Admin,
    ) -> Result<VitalsReport, Unavailable> {
        let census = registry.census().await?;
        Ok(VitalsReport {
            version: env!("CARGO_PKG_VERSION").into(),
            services: census.services,
            instances: census.instances,
            subscriptions: census.subscriptions,
            log_index: admin.state.log_index(),
            samples: admin.samples.to_vec(),
        })
    }
}
