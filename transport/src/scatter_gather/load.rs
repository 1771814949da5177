//! Questions about how many gRPC connections a node has, and should keep.

use rollcall_core::Unavailable;
use rollcall_core::runtime::{Leaving, Relocation};
use rollcall_model::SessionId;
use serde::{Deserialize, Serialize};

use super::Question;
use crate::front::Front;
use crate::host::HostLoad;

/// How busy is the node?
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Load;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LoadReport {
    pub(crate) connections: usize,
    pub(crate) host: HostLoad,
}

impl Question for Load {
    const TAG: u8 = b'l';
    type Answer = LoadReport;

    async fn answer(&self, Front { context, .. }: &Front) -> Result<LoadReport, Unavailable> {
        Ok(LoadReport {
            connections: context.state.report().connections,
            host: context.host.load(),
        })
    }
}

/// An order to send the clients beyond `connections_max` to nodes that have fewer than `mean`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shed {
    pub(crate) mean: usize,
    pub(crate) connections_max: usize,
}

impl Question for Shed {
    const TAG: u8 = b's';
    type Answer = ();

    async fn answer(&self, front: &Front) -> Result<(), Unavailable> {
        let state = &front.context.state;
        let excess = state.report().connections.saturating_sub(self.connections_max);
        let targets = state.targets(self.mean);
        if targets.is_empty() { Ok(()) } else { front.ask_to_move(excess, None, targets) }
    }
}

impl Front {
    /// Asks `count` of the node's clients to reconnect, or only the client with that `session`.
    pub(crate) fn ask_to_move(
        &self,
        count: usize,
        session: Option<SessionId>,
        targets: Vec<(String, u16)>,
    ) -> Result<(), Unavailable> {
        let opened_before = self.registry.clock().now().moment;
        let who = session.map_or(Leaving::Some { count, opened_before }, Leaving::One);
        self.context.order_relocation(Relocation { who, targets })
    }
}
