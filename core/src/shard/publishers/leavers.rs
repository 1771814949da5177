//! Sessions that have ended, and whose claims are ended or parked a step at a time.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use rollcall_model::{Address, SessionId};
use smallvec::SmallVec;

use super::{Held, take_claims};
use crate::history::{Author, Reason};
use crate::replication::GRACE;
use crate::shard::retractions::retract;
use crate::shard::{Parting, STEP, Scene};
use crate::shrink::Shrink;
use crate::store::{Claim, ClaimId, Hold, Kind, Record, ServiceId};
use crate::time::Moment;

/// An SDK that moves connects to the new node before it leaves the old. The Java and C# SDKs then
/// register again on a timer of 3 s, so this allows for two rounds of that.
const MOVE_TIME: Duration = Duration::from_secs(7);

#[derive(Debug, Default)]
pub(in crate::shard) struct Leavers {
    by_session: HashMap<SessionId, Leaver>,
    turns: VecDeque<SessionId>,
}

#[derive(Debug)]
struct Leaver {
    author: Option<Author>,
    parked_until: Option<Moment>,
    /// The claims that it still has.
    held: Held,
}

impl Leavers {
    /// It gets the next turn, so a small session does not wait for large ones.
    pub(super) fn add(
        &mut self,
        scene: &Scene,
        (session, held): (SessionId, Held),
        parting: Parting,
        author: Option<&Author>,
    ) {
        let now = scene.now.moment;
        let parked_until = match parting {
            // A client that gave up on a paused node has closed its connection too.
            _ if scene.origins.trust.was_just_paused(now) => Some(now + GRACE),
            Parting::Evicted => Some(now + GRACE),
            Parting::Moving => Some(now + MOVE_TIME),
            Parting::Silent => Some(now),
            Parting::Closed => None,
        };
        self.by_session.insert(session, Leaver { author: author.cloned(), parked_until, held });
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
    pub(in crate::shard) fn leave_next(&mut self, scene: &mut Scene) -> Option<Author> {
        let session = self.turns.pop_front()?;
        let (mut leaver, mut count) = (self.by_session.remove(&session)?, 0);
        scene.store.reason = Some(Reason::Disconnect);
        while let Some(&(service, _)) = leaver.held.first().filter(|_| count < STEP) {
            for id in take_claims(&mut leaver.held, service) {
                match leaver.parked_until {
                    Some(due) => park(scene, id, due),
                    None => self.release(scene, id),
                }
                count += 1;
            }
        }
        let author = leaver.author.clone();
        if !leaver.held.is_empty() {
            self.by_session.insert(session, leaver);
            self.turns.push_back(session);
        }
        author
    }

    /// Ends any session's claim. The retraction has the claim's own stamp, so a later registration
    /// stands.
    pub(super) fn release(&mut self, scene: &mut Scene, id: ClaimId) {
        let Claim { service, ref record, .. } = *scene.store.claim(id);
        let (address, ended) =
            (record.instance.address().clone(), (Kind::SessionEnded, record.stamp));
        self.park_at(scene, service, &address);
        retract(scene.store, service, &address, ended, scene.origins.has_peers(), scene.now);
        scene.store.erase(id, scene.now.moment);
    }

    /// Parks at once what is to be parked at `address`. Call it before a session acts there: its
    /// client may have just moved, and only a parked claim can be taken over or retracted.
    pub(super) fn park_at(&mut self, scene: &mut Scene, service: ServiceId, address: &Address) {
        if self.is_empty() {
            return;
        }
        let holds: SmallVec<[_; 2]> =
            scene.store.claims_at(service, address).map(|(_, claim)| claim.hold).collect();
        for hold in holds {
            if let Hold::Session(session) = hold
                && let Some(Leaver { parked_until: Some(due), held, .. }) =
                    self.by_session.get_mut(&session)
            {
                take_claims(held, service).into_iter().for_each(|id| park(scene, id, *due));
            }
        }
    }
}

fn park(scene: &mut Scene, id: ClaimId, due: Moment) {
    let (Claim { service, record, .. }, now) = (scene.store.claim(id), scene.now.moment);
    let (service, parked) = (*service, Record { kind: Kind::Parked, ..record.clone() });
    scene.store.write(service, parked, Hold::Timer { heard_at: now, due }, now);
    scene.store.erase(id, now);
}
