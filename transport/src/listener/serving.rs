//! Whether a node may serve clients, and how loaded it is. The node sets this state, and transports
//! read it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rollcall_core::Unavailable;
use rollcall_core::runtime::Lag;
use rollcall_model::{Instance, Invalid, Weight};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

/// How long the node reports that it has turned a client away. This is long enough for every peer
/// to see the report and act on it.
const SHEDDING_SHOWS_FOR: Duration = Duration::from_secs(3);

/// Where a node is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The node lacks some of the cluster's data, and serves no client. A node that has fallen
    /// behind comes back to this phase.
    Starting,
    /// The node serves clients.
    Ready,
    /// The node is sending its clients elsewhere, and takes no new gRPC connection.
    Draining,
}

/// What transports need to know about the node's life. Any thread may read and write it.
#[derive(Debug)]
pub struct ServingState {
    phase: watch::Sender<(Phase, Option<Lag>)>,
    /// Whether the phase is `Starting`. Every request asks, so this copy can be read without a
    /// lock.
    is_starting: AtomicBool,
    created_at: Instant,
    /// When the node stops serving unless its lease is renewed, in milliseconds after `created_at`.
    lease_end_ms: AtomicU64,
    connections: AtomicUsize,
    shed_at: Mutex<Option<Instant>>,
    has_older_peer: AtomicBool,
}

impl Default for ServingState {
    fn default() -> Self {
        Self {
            phase: watch::Sender::new((Phase::Starting, None)),
            is_starting: AtomicBool::new(true),
            created_at: Instant::now(),
            lease_end_ms: AtomicU64::new(u64::MAX),
            connections: AtomicUsize::default(),
            shed_at: Mutex::default(),
            has_older_peer: AtomicBool::default(),
        }
    }
}

impl ServingState {
    /// The node's phase. A ready node whose lease has run out counts as [`Phase::Starting`].
    pub fn phase(&self) -> Phase {
        self.phase_and_lag().0
    }

    /// Follows the phase, and the reason why the node is behind.
    pub fn phases(&self) -> watch::Receiver<(Phase, Option<Lag>)> {
        self.phase.subscribe()
    }

    /// Sets the phase, and the reason why the node is behind. Returns whether either has changed.
    pub fn set_phase(&self, phase: Phase, lag: Option<Lag>) -> bool {
        self.is_starting.store(phase == Phase::Starting, Ordering::Relaxed);
        self.phase.send_if_modified(|now| std::mem::replace(now, (phase, lag)) != (phase, lag))
    }

    /// Lets the node serve until `end`, or with `None` for good.
    ///
    /// When a process resumes from a pause, requests are already waiting in its sockets. The lease
    /// has then run out, so they are refused even before any thread has noticed the pause.
    pub fn renew_lease(&self, end: Option<Instant>) {
        let end_ms = end.map_or(u64::MAX, |end| (end - self.created_at).as_millis() as u64);
        self.lease_end_ms.store(end_ms, Ordering::Relaxed);
    }

    /// Fails while the node's data may be incomplete. Call it before serving each client's request.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        if !self.is_starting.load(Ordering::Relaxed) && self.has_lease() {
            return Ok(());
        }
        Err(self.phase_and_lag().1.map_or(Unavailable::Starting, Unavailable::Behind))
    }

    fn has_lease(&self) -> bool {
        let end_ms = self.lease_end_ms.load(Ordering::Relaxed);
        end_ms == u64::MAX || self.created_at.elapsed() < Duration::from_millis(end_ms)
    }

    /// The phase, and why the node is behind if it is.
    pub fn phase_and_lag(&self) -> (Phase, Option<Lag>) {
        match *self.phase.borrow() {
            (Phase::Ready, _) if !self.has_lease() => (Phase::Starting, Some(Lag::Paused)),
            set => set,
        }
    }

    /// Whether a peer in reach runs an older release, which cannot apply all of this release's
    /// writes.
    pub fn has_older_peer(&self) -> bool {
        self.has_older_peer.load(Ordering::Relaxed)
    }

    /// Sets what [`has_older_peer`](Self::has_older_peer) returns.
    pub fn set_has_older_peer(&self, has_older_peer: bool) {
        self.has_older_peer.store(has_older_peer, Ordering::Relaxed);
    }

    /// Refuses a weight outside the usual range while any peer runs 0.3.1 or earlier. Such a node
    /// ignores a frame that has one, and stops at a log entry that has one.
    pub fn check_weight(&self, instance: &Instance) -> Result<(), Invalid> {
        match Weight::try_from(instance.weight()) {
            Err(out_of_range) if self.has_older_peer() => Err(out_of_range),
            _ => Ok(()),
        }
    }

    /// How many gRPC clients the node has.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    /// Whether the node has just turned clients away.
    pub fn is_shedding(&self) -> bool {
        self.shed_at.lock().is_some_and(|at| at.elapsed() < SHEDDING_SHOWS_FOR)
    }

    /// Notes that a request was turned away, which may have been a beat.
    pub(crate) fn note_shedding(&self) {
        let before = self.shed_at.lock().replace(Instant::now());
        if before.is_none_or(|at| at.elapsed() >= SHEDDING_SHOWS_FOR) {
            tracing::warn!("turning clients away, for --max-connections, load or wrong passwords");
        }
    }

    /// Counts a gRPC connection for as long as the result is kept.
    pub(crate) fn count_connection(&self) -> impl Drop {
        struct Counted<'a>(&'a AtomicUsize);

        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        self.connections.fetch_add(1, Ordering::Relaxed);
        Counted(&self.connections)
    }
}
