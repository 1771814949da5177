//! Bounds the connections that a node has open, each of which takes one of the process's files.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until};

/// A connection over the limit has at least this long to make its request, however many follow it.
const EXCESS_STAY_MIN: Duration = Duration::from_millis(10);
/// A connection over the limit is closed after this long, even if no other needs its place.
const EXCESS_STAY_MAX: Duration = Duration::from_secs(2);

/// How many connections a node may have open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionLimits {
    /// The connections that the node serves on each port.
    pub per_port: usize,
    /// The connections that the node serves on all ports together.
    pub total: usize,
    /// Further connections on each port, which stay open only long enough to get one answer.
    pub excess_per_port: usize,
}

/// Decides which of one port's connections are served.
#[derive(Debug)]
pub(super) struct Admission {
    on_port: Arc<Semaphore>,
    on_node: Arc<Semaphore>,
    excess: Arc<Semaphore>,
    /// A sender for each connection over the limit, oldest first. Dropping a sender tells its
    /// connection to close.
    dismissals: VecDeque<oneshot::Sender<Infallible>>,
}

/// A connection's right to a file descriptor. Keep the permit until the socket is closed.
#[derive(Debug)]
pub(super) enum ConnectionPermit {
    Admitted { _on_port: OwnedSemaphorePermit, _on_node: OwnedSemaphorePermit },
    Excess(Excess),
}

#[derive(Debug)]
pub(super) struct Excess {
    _permit: OwnedSemaphorePermit,
    since: Instant,
    dismissal: oneshot::Receiver<Infallible>,
}

impl Admission {
    /// All ports of a node are given the same `on_node`.
    pub(super) fn new(limits: ConnectionLimits, on_node: Arc<Semaphore>) -> Self {
        Self {
            on_port: Semaphore::new(limits.per_port).into(),
            on_node,
            excess: Semaphore::new(limits.excess_per_port).into(),
            dismissals: VecDeque::new(),
        }
    }

    /// Admits a new connection, or lets it stay briefly as one over the limit. Such a connection
    /// may be a liveness probe, which must be answered. So if the places over the limit are taken
    /// too, the oldest connection in them is closed.
    pub(super) async fn issue_permit(&mut self) -> Option<ConnectionPermit> {
        if let Ok(on_port) = self.on_port.clone().try_acquire_owned()
            && let Ok(on_node) = self.on_node.clone().try_acquire_owned()
        {
            return Some(ConnectionPermit::Admitted { _on_port: on_port, _on_node: on_node });
        }
        self.dismissals.retain(|dismissal| !dismissal.is_closed());
        if self.excess.available_permits() == 0 {
            self.dismissals.pop_front();
        }
        let permit = self.excess.clone().acquire_owned().await.ok()?;
        let (dismiss, dismissal) = oneshot::channel();
        self.dismissals.push_back(dismiss);
        Some(ConnectionPermit::Excess(Excess { _permit: permit, since: Instant::now(), dismissal }))
    }
}

impl Excess {
    /// Completes when the connection has to be closed.
    pub(super) async fn expired(&mut self) {
        tokio::select! {
            _ = &mut self.dismissal => sleep_until(self.since + EXCESS_STAY_MIN).await,
            () = sleep_until(self.since + EXCESS_STAY_MAX) => {}
        }
    }
}
