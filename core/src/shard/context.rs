//! What the rules for sessions, leases and retractions need in order to change claims.

use crate::history::Reason;
use crate::replication::Origins;
use crate::store::{Cause, ClaimId, Hold, Record, ServiceId, Store};
use crate::time::Now;

/// The store, borrowed for changes that are made at one time and for one reason.
pub(super) struct ClaimContext<'a> {
    pub(super) store: &'a mut Store,
    /// What this shard knows of the other nodes.
    pub(super) origins: &'a Origins,
    pub(super) now: Now,
    reason: Option<Reason>,
}

impl<'a> ClaimContext<'a> {
    /// The history gives `reason` for each change to a list. With `None`, it records no change.
    pub(super) fn new(
        store: &'a mut Store,
        origins: &'a Origins,
        now: Now,
        reason: Option<Reason>,
    ) -> Self {
        Self { store, origins, now, reason }
    }

    /// A context for changes that have a reason of their own. This context keeps its reason.
    pub(super) fn because(&mut self, reason: Reason) -> ClaimContext<'_> {
        ClaimContext::new(self.store, self.origins, self.now, Some(reason))
    }

    pub(super) fn cause(&self) -> Cause {
        Cause { at: self.now.moment, reason: self.reason }
    }

    /// Adds a claim of this origin's. See [`Store::write`].
    pub(super) fn write(&mut self, service: ServiceId, record: Record, hold: Hold) -> ClaimId {
        self.store.write(service, record, hold, self.cause())
    }

    /// Drops a claim of this origin's.
    pub(super) fn erase(&mut self, id: ClaimId) {
        self.store.erase(id, self.cause());
    }
}
