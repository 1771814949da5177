//! The question of what a node has recorded.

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
    /// By node, where to start instead. Each node's events are in the order of its own clock.
    pub(crate) starts_us: BTreeMap<u32, u64>,
}

impl Question for History {
    const TAG: u8 = b'h';
    type Answer = Excerpt;

    /// It reads up to the present at most, so no event can later appear in what has been read.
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
