//! What the threads that serve clients have in common.

use std::sync::Arc;

use tokio::sync::watch;
use tracing::Level;

use crate::NodeState;
use crate::auth::Guard;
use crate::directory::Directory;
use crate::front::Door;
use crate::office::Office;
use crate::trend::Trend;
use crate::udp::Polls;

#[derive(Debug)]
pub struct Site {
    pub state: Arc<NodeState>,
    pub door: Door,
    pub guard: Guard,
    /// What an operator has last asked for.
    pub log_level: watch::Sender<Option<Level>>,
    /// Those that DNS answers for. `None` is all.
    pub(crate) dns_namespaces: Option<Vec<String>>,
    pub(crate) trend: Trend,
    pub(crate) directory: Directory,
    pub(crate) office: Office,
    pub(crate) polls: Polls,
}

impl Site {
    pub fn new(
        state: Arc<NodeState>,
        door: Door,
        guard: Guard,
        dns_namespaces: Option<Vec<String>>,
    ) -> Self {
        let (log_level, trend, directory) = Default::default();
        Self {
            state,
            door,
            guard,
            log_level,
            dns_namespaces,
            trend,
            directory,
            office: Office::new(),
            polls: Polls::new(),
        }
    }
}
