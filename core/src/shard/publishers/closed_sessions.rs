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
    turns: VecDeque<SessionId>,
}

#[derive(Debug)]
struct ClosedSession {
    author: Option<Author>,
    parked_until: Option<Moment>,
    /// The claims that it still has.
    held: Held,
}

impl ClosedSessions {
    /// It gets the next turn, so a small session does not wait for large ones.
    pub(super) fn add(
        &mut self,
        context: &ClaimContext,
        (session, held): (SessionId, Held),
        close_reason: CloseReason,
        author: Option<&Author>,
    ) {
        let now = context.now.moment;
        let parked_until = match close_reason {
            // A client that gave up on a paused node has closed its connection too.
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

    /// Works off about a step of one session's claims, and all that it has in a service at once.
    /// Returns whose they were.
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

    /// Ends any session's claim. The retraction has the claim's own stamp, so a later registration
    /// stands.
    pub(super) fn release(&mut self, context: &mut ClaimContext, id: ClaimId) {
        let Claim { service, ref record, .. } = *context.store.claim(id);
        let address = record.instance.address().clone();
        let stamp = record.stamp;
        self.park_at(context, service, &address);
        retract(context, service, &address, ClaimKind::SessionEnded, stamp);
        context.erase(id);
    }

    /// Parks at once what is to be parked at `address`. Call it before a session acts there: its
    /// client may have just moved, and only a parked claim can be taken over or retracted.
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

fn park(context: &mut ClaimContext, id: ClaimId, due: Moment) {
    let Claim { service, ref record, .. } = *context.store.claim(id);
    let parked = Record { kind: ClaimKind::Parked, ..record.clone() };
    context.write(service, parked, Hold::Timer { heard_at: context.now.moment, due });
    context.erase(id);
}
