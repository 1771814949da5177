//! The pushes that a shard holds back from threads that cannot take them yet.
//!
//! Nothing is queued for such a thread. The shard only notes which services it has missed, and
//! makes their lists once it can take them. All other threads are pushed to as usual meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_model::{ServiceKey, SessionId};

use crate::time::Moment;

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// The threads whose channels are full. They get no push at all.
    backed_up: BTreeSet<u16>,
    /// For a thread and a service, the time until which the thread has asked for no push.
    deferred: BTreeMap<(u16, ServiceKey), Moment>,
    /// The services whose pushes each thread has missed, with the time of the earliest missed
    /// change.
    missed: BTreeMap<u16, BTreeMap<ServiceKey, Option<Moment>>>,
}

impl Backlog {
    /// Notes whether the thread's channel is full. Returns the services that the thread can now
    /// catch up on.
    pub(super) fn set_backed_up(&mut self, front: u16, is_backed_up: bool) -> Vec<ServiceKey> {
        if is_backed_up {
            self.backed_up.insert(front);
        } else if self.backed_up.remove(&front)
            && let Some(missed) = self.missed.get(&front)
        {
            return missed.keys().cloned().collect();
        }
        Vec::new()
    }

    /// Holds back the thread's pushes of `service`. The caller must call
    /// [`catch_up`](Self::catch_up) at `until`, which ends the deferral.
    pub(super) fn defer(&mut self, front: u16, service: ServiceKey, until: Moment) {
        self.deferred.insert((front, service), until);
    }

    /// Takes the sessions of threads that have to wait out of `audience`, and notes what they miss.
    pub(super) fn hold_back(
        &mut self,
        service: &ServiceKey,
        audience: &mut Vec<SessionId>,
        changed_at: Option<Moment>,
    ) {
        if self.backed_up.is_empty() && self.deferred.is_empty() {
            return;
        }
        let mut fronts = Vec::from_iter(audience.iter().map(|session| session.front()));
        fronts.dedup();
        for front in fronts {
            if self.must_wait(front, service) {
                audience.retain(|session| session.front() != front);
                let missed = self.missed.entry(front).or_default();
                let first_change = missed.entry(service.clone()).or_default();
                *first_change = first_change.or(changed_at);
            }
        }
    }

    /// Returns what the thread has missed of `service`, if it can take a push now.
    pub(super) fn catch_up(
        &mut self,
        front: u16,
        service: &ServiceKey,
        now: Moment,
    ) -> Option<Missed> {
        let key = (front, service.clone());
        if self.deferred.get(&key).is_some_and(|until| *until <= now) {
            self.deferred.remove(&key);
        }
        if self.must_wait(front, service) {
            return None;
        }
        let changed_at = self.missed.get_mut(&front)?.remove(service)?;
        Some(Missed { changed_at })
    }

    fn must_wait(&self, front: u16, service: &ServiceKey) -> bool {
        self.backed_up.contains(&front) || self.deferred.contains_key(&(front, service.clone()))
    }
}

/// One or more pushes of a service that a thread did not get.
#[derive(Debug)]
pub(super) struct Missed {
    /// The time of the earliest change, or `None` if the pushes would only have repeated the list.
    pub(super) changed_at: Option<Moment>,
}
