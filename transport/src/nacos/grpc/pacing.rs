//! Keeps a connection from making long replies faster than its client reads them.

use std::sync::Arc;

use bytes::Buf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::outgoing::OutgoingBytes;

/// With this much of long replies unwritten, further ones wait. A longer reply goes out alone.
const UNSENT_BYTES_MAX: u32 = 16 * 1024 * 1024;
/// A shorter reply never waits, so health checks and deregistrations pass those that do.
const LONG_REPLY_BYTES: usize = 16 * 1024;

/// A reply that has to wait, and how much room it needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted(u32);

#[derive(Debug)]
pub(super) struct Pacing {
    /// It has a permit for each byte.
    room: Arc<Semaphore>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { room: Semaphore::new(UNSENT_BYTES_MAX as usize).into() }
    }
}

impl Pacing {
    /// Returns what `reply` has to hold until it is written, if it may be sent now.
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

    /// Replies get their room in the order in which they asked.
    pub(super) async fn wait_for(&self, Wanted(bytes): Wanted) -> Option<OwnedSemaphorePermit> {
        self.room.clone().acquire_many_owned(bytes).await.ok()
    }
}
