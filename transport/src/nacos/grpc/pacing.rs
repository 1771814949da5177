//! Keeps a connection from making long replies faster than its client reads them.

use std::sync::Arc;

use bytes::Buf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::outgoing::OutgoingBytes;

/// When this many bytes of long replies are unwritten, further long replies wait. A reply that is
/// longer than this goes out alone.
const UNSENT_BYTES_MAX: u32 = 16 * 1024 * 1024;
/// A reply below this size never waits, so `HealthCheckRequest`s and deregistrations are answered
/// even while long lists are queued.
const LONG_REPLY_BYTES: usize = 16 * 1024;

/// A reply that has to wait, and how much room it needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted(u32);

#[derive(Debug)]
pub(super) struct Pacing {
    /// Has a permit for each further byte of long replies that may be queued.
    room: Arc<Semaphore>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { room: Semaphore::new(UNSENT_BYTES_MAX as usize).into() }
    }
}

impl Pacing {
    /// Admits `reply` if it may be sent now. A long reply gets a permit, which it has to hold until
    /// it is written.
    pub(super) fn try_admit(
        &self,
        reply: &OutgoingBytes,
    ) -> Result<Option<OwnedSemaphorePermit>, Wanted> {
        if reply.remaining() < LONG_REPLY_BYTES {
            return Ok(None);
        }
        let bytes = reply.remaining().min(UNSENT_BYTES_MAX as usize) as u32;
        self.room.clone().try_acquire_many_owned(bytes).map(Some).map_err(|_| Wanted(bytes))
    }

    /// Waits until there is room for a reply. Replies get room in the order in which they asked.
    pub(super) async fn wait_for(&self, Wanted(bytes): Wanted) -> Option<OwnedSemaphorePermit> {
        self.room.clone().acquire_many_owned(bytes).await.ok()
    }
}
