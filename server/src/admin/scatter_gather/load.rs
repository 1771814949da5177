//! Questions about how many gRPC connections a node has, and should keep.

use rollcall_core::Unavailable;
use rollcall_transport::listener::Front;
use serde::{Deserialize, Serialize};

use super::Question;
use crate::admin::Admin;
use crate::admin::host::HostLoad;

/// Asks how many connections a node has, and how busy its machine is.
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

    async fn answer(&self, _: &Front, admin: &Admin) -> Result<LoadReport, Unavailable> {
        Ok(LoadReport { connections: admin.state.report().connections, host: admin.host.load() })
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

    async fn answer(&self, front: &Front, admin: &Admin) -> Result<(), Unavailable> {
        let state = &admin.state;
        let excess = state.report().connections.saturating_sub(self.connections_max);
        let targets = state.targets(self.mean);
        if targets.is_empty() { Ok(()) } else { admin.ask_to_move(front, excess, None, targets) }
    }
}
