//! Sessions whose client may have reconnected to this same node, while the old socket still looks
//! open.
//!
//! When a new session claims an address, the sessions that held it before are pinged. If one does
//! not answer in time, its claim on that address is set aside, so that it is not listed again when
//! the new session deregisters. A late answer brings the claim back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rollcall_model::{Address, ServiceKey, SessionId};

use crate::store::Record;
use crate::time::Moment;

/// How long a session has to answer a ping. A live client answers within a round trip. A late
/// answer does harm only if the client shares its address with another, and that one leaves
/// meanwhile.
const ANSWER_WAIT: Duration = Duration::from_millis(500);

/// A claim whose session has been pinged.
#[derive(Debug)]
pub(super) struct Suspect {
    pub(super) session: SessionId,
    pub(super) service: ServiceKey,
    pub(super) address: Address,
    pinged_at: Moment,
}

#[derive(Debug, Default)]
pub(super) struct Suspects {
    /// The sessions that are yet to be sent their ping.
    pub(super) unpinged: BTreeSet<SessionId>,
    /// The suspects whose time to answer is running, oldest first.
    waiting: VecDeque<Suspect>,
    /// Since when each session has owed an answer.
    unanswered: BTreeMap<SessionId, Moment>,
    /// The claims that were taken out of the store because their session did not answer.
    set_aside: BTreeMap<SessionId, Vec<(ServiceKey, Record)>>,
}

impl Suspects {
    pub(super) fn add(
        &mut self,
        session: SessionId,
        service: ServiceKey,
        address: Address,
        now: Moment,
    ) {
        self.unpinged.insert(session);
        self.unanswered.entry(session).or_insert(now);
        self.waiting.push_back(Suspect { session, service, address, pinged_at: now });
    }

    /// The next suspect whose time is up, and whether its session has failed to answer.
    pub(super) fn pop_due(&mut self, now: Moment) -> Option<(Suspect, bool)> {
        let suspect = self.waiting.pop_front_if(|one| now >= one.pinged_at + ANSWER_WAIT)?;
        let owed_since = self.unanswered.get(&suspect.session);
        let is_silent = owed_since.is_some_and(|&since| since <= suspect.pinged_at);
        Some((suspect, is_silent))
    }

    pub(super) fn set_aside(&mut self, session: SessionId, service: ServiceKey, record: Record) {
        self.set_aside.entry(session).or_default().push((service, record));
    }

    /// Clears the suspicion of a session that has answered or ended. Returns its claims that were
    /// set aside.
    pub(super) fn clear(&mut self, session: SessionId) -> Vec<(ServiceKey, Record)> {
        self.unanswered.remove(&session);
        self.set_aside.remove(&session).unwrap_or_default()
    }
}
