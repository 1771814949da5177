//! Sessions that have ended, and whose claims are ended or parked a step at a time.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use rollcall_model::{Address, SessionId};
use smallvec::SmallVec;

use super::{Held, take_claims};
use crate::history::Author;
use crate::replication::GRACE;
use crate::shard::retractions::retract;
use crate::shard::{ClaimContext, CloseReason, STEP};
use crate::shrink::Shrink;
use crate::store::{Claim, ClaimId, ClaimKind, Hold, Record, ServiceId};
use crate::time::Moment;

/// An SDK that moves connects to the new node before it leaves the old. The Java and C# SDKs then
/// register again on a timer of 3 s, so this allows for two rounds of that.
const MOVE_TIME: Duration = Duration::from_secs(7);

#[derive(Debug, Default)]
pub(in crate::shard) struct ClosedSessions {
    by_session: HashMap<SessionId, ClosedSession>,
    /// The order in which the sessions get their next step.
    turns: VecDeque<SessionId>,
}

#[derive(Debug)]
struct ClosedSession {
    author: Option<Author>,
    /// How long the claims stay listed. With `None`, they end without being parked.
    parked_until: Option<Moment>,
    /// The claims that have yet to be ended or parked.
    held: Held,
}

impl ClosedSessions {
    /// Adds a session at the front of the queue, so that a small session does not wait for large
    /// ones.
    pub(super) fn add(
        &mut self,
        context: &ClaimContext,
        (session, held): (SessionId, Held),
        close_reason: CloseReason,
        author: Option<&Author>,
    ) {
        let now = context.now.moment;
        let parked_until = match close_reason {
            // A client that gave up on this node during a pause has closed its connection too, but
            // is alive and looking for another node.
            _ if context.origins.trust.was_just_paused(now) => Some(now + GRACE),
            CloseReason::Evicted => Some(now + GRACE),
            CloseReason::Moving => Some(now + MOVE_TIME),
            CloseReason::Silent => Some(now),
            CloseReason::Closed => None,
        };
        self.by_session
            .insert(session, ClosedSession { author: author.cloned(), parked_until, held });
        self.turns.push_front(session);
    }

    pub(super) fn shrink(&mut self) {
        self.by_session.shrink_if_sparse();
        self.turns.shrink_if_sparse();
    }

    pub(in crate::shard) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Ends or parks about [`STEP`] claims of the next session. Its claims in one service go
    /// together, so that subscribers see one change. Returns the session's author, for the history.
    pub(in crate::shard) fn end_closed_claims(
        &mut self,
        context: &mut ClaimContext,
    ) -> Option<Author> {
        let session = self.turns.pop_front()?;
        let mut closed = self.by_session.remove(&session)?;
        let mut count = 0;
        while let Some(&(service, _)) = closed.held.first().filter(|_| count < STEP) {
            for id in take_claims(&mut closed.held, service) {
                match closed.parked_until {
                    Some(due) => park(context, id, due),
                    None => self.release(context, id),
                }
                count += 1;
            }
        }
        let author = closed.author.clone();
        if !closed.held.is_empty() {
            self.by_session.insert(session, closed);
            self.turns.push_back(session);
        }
        author
    }

    /// Ends a claim of an open or a closed session. The retraction has the claim's own stamp, so it
    /// does not cover a later registration.
    pub(super) fn release(&mut self, context: &mut ClaimContext, id: ClaimId) {
        let Claim { service, ref record, .. } = *context.store.claim(id);
        let address = record.instance.address().clone();
        let stamp = record.stamp;
        self.park_at(context, service, &address);
        retract(context, service, &address, ClaimKind::SessionEnded, stamp);
        context.erase(id);
    }

    /// Parks the claims on `address` that are still waiting for their step. Call this before a
    /// session acts on the address: its client may have just moved, and only a parked claim can be
    /// taken over or retracted.
    pub(super) fn park_at(
        &mut self,
        context: &mut ClaimContext,
        service: ServiceId,
        address: &Address,
    ) {
        if self.is_empty() {
            return;
        }
        let holds: SmallVec<[_; 2]> =
            context.store.claims_at(service, address).map(|(_, claim)| claim.hold).collect();
        for hold in holds {
            if let Hold::Session(session) = hold
                && let Some(ClosedSession { parked_until: Some(due), held, .. }) =
                    self.by_session.get_mut(&session)
            {
                take_claims(held, service).into_iter().for_each(|id| park(context, id, *due));
            }
        }
    }
}

/// Replaces a session's claim by a parked one, which ends at `due`.
fn park(context: &mut ClaimContext, id: ClaimId, due: Moment) {
    let Claim { service, ref record, .. } = *context.store.claim(id);
    let parked = Record { kind: ClaimKind::Parked, ..record.clone() };
    context.write(service, parked, Hold::Timer { heard_at: context.now.moment, due });
    context.erase(id);
}
