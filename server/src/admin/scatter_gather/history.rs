//! Asks a node for the events in its history.

use std::collections::BTreeMap;

use rollcall_core::Unavailable;
use rollcall_core::history::{Excerpt, Query};
use rollcall_transport::listener::Front;
use serde::{Deserialize, Serialize};

use super::Question;
use crate::admin::Admin;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) query: Query,
    /// For each node named here, the time to start from instead of the query's own. Each node
    /// orders its events by its own clock, so a reader needs a position for each.
    pub(crate) starts_us: BTreeMap<u32, u64>,
}

impl Question for History {
    const TAG: u8 = b'h';
    type Answer = Excerpt;

    /// Reads no further than the present, so that no event can later appear in a span of time that
    /// has already been read.
    async fn answer(
        &self,
        Front { registry, .. }: &Front,
        admin: &Admin,
    ) -> Result<Excerpt, Unavailable> {
        let Self { query, starts_us } = self;
        let start = *starts_us.get(&admin.state.origin.node).unwrap_or(&query.time_us.start);
        let end = query.time_us.end.min(registry.clock().now().epoch_us);
        registry.history(&Query { time_us: start..end, ..query.clone() }).await
    }
}
