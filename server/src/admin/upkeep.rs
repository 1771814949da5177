//! What the admin thread does at intervals, besides answering operators.

use std::time::Duration;

use rollcall_transport::budget;
use rollcall_transport::listener::{self, Front};

use super::Admin;

const SHEDDING_POLL: Duration = Duration::from_secs(1);

/// Has the shards give back memory, and logs the clients that were dropped to stay in the budget.
pub(super) async fn look_after_memory(front: &Front) {
    let mut evictions_logged = 0;
    loop {
        tokio::time::sleep(listener::SHRINK_INTERVAL).await;
        front.registry.shrink_shards();
        let evictions = budget::usage().evictions;
        if evictions > evictions_logged {
            let count = evictions - evictions_logged;
            tracing::warn!(
                count,
                "dropped stalled clients, to keep their buffers within the budget"
            );
            evictions_logged = evictions;
        }
    }
}

/// While any node is shedding load, tells the shards not to count clients' silence against them. A
/// beat that another node has refused may have been for a lease that this node would expire.
pub(super) async fn excuse_shedding(Front { registry, .. }: &Front, admin: &Admin) {
    loop {
        tokio::time::sleep(SHEDDING_POLL).await;
        let members = admin.state.members();
        if members.iter().filter_map(|member| member.report).any(|report| report.is_shedding) {
            registry.excuse_silence();
        }
    }
}
