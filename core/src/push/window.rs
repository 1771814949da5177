//! The pushes on their way to one client.
//!
//! A subscription has at most one push in flight and one waiting, which each newer list replaces.
//! So a client that stops reading costs no more as time passes, and ends on the last state.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;
use rollcall_model::{Filter, ServiceKey};

use super::{SharedPush, StampedList};
use crate::time::Moment;

/// A push that is not acknowledged in this time is sent again, with the list as it then is.
pub const ACK_TIMEOUT: Duration = Duration::from_secs(5);

/// The most pushes in flight to one client. Further subscriptions wait their turn.
const IN_FLIGHT_MAX: usize = 256;

/// One client's subscriptions, with the pushes that wait to be sent or acknowledged.
#[derive(Debug, Default)]
pub struct Window {
    subscriptions: HashMap<ServiceKey, Subscription>,
    /// The queue of exactly those subscriptions that have a push waiting and none in flight.
    ready: Turns,
    /// The pushes that have been sent and not acknowledged, oldest first.
    in_flight: VecDeque<InFlight>,
}

#[derive(Debug, Default)]
struct Subscription {
    filter: Filter,
    newest_stamp_ms: u64,
    waiting: Option<Rc<SharedPush>>,
    /// The time of the earliest change that the client has not been sent.
    owed_since: Option<Moment>,
    /// The id of the push that the client has yet to acknowledge.
    in_flight: Option<u64>,
    /// The subscription's latest place in the `ready` queue.
    turn: u64,
}

#[derive(Debug)]
struct InFlight {
    id: u64,
    service: ServiceKey,
    timeout_at: Moment,
}

/// A queue that any of its services can leave without a search.
#[derive(Debug, Default)]
struct Turns {
    waiting: BTreeMap<u64, ServiceKey>,
    given: u64,
}

impl Turns {
    /// Adds `service` at the back. Returns its place, which is never 0, so a subscription that was
    /// never queued matches no place.
    fn push(&mut self, service: ServiceKey) -> u64 {
        self.given += 1;
        self.waiting.insert(self.given, service);
        self.given
    }
}

impl Window {
    pub fn subscribe(&mut self, service: &ServiceKey, filter: &Filter) {
        if self.subscriptions.get(service).is_none_or(|known| known.filter != *filter) {
            self.unsubscribe(service);
            let subscription = Subscription { filter: filter.clone(), ..Subscription::default() };
            self.subscriptions.insert(service.clone(), subscription);
        }
    }

    /// How many subscriptions the client has besides any to `service`.
    pub fn others(&self, service: &ServiceKey) -> usize {
        self.subscriptions.len() - usize::from(self.subscriptions.contains_key(service))
    }

    pub fn unsubscribe(&mut self, service: &ServiceKey) {
        if let Some(ended) = self.subscriptions.remove(service) {
            self.ready.waiting.remove(&ended.turn);
        }
    }

    /// Takes a push, unless it is outdated. Returns whether there is now something new to send.
    pub fn offer(&mut self, shared_push: &Rc<SharedPush>) -> bool {
        let StampedList { content, stamp_ms } = &shared_push.list;
        let Some(subscription) = self.subscriptions.get_mut(content.service()) else {
            return false;
        };
        if *stamp_ms <= subscription.newest_stamp_ms || subscription.filter != *content.filter() {
            return false;
        }
        subscription.newest_stamp_ms = *stamp_ms;
        subscription.owed_since = subscription.owed_since.or(shared_push.changed_at);
        let was_idle = subscription.waiting.replace(shared_push.clone()).is_none()
            && subscription.in_flight.is_none();
        if was_idle {
            subscription.turn = self.ready.push(content.service().clone());
        }
        was_idle
    }

    /// Whether [`poll_send`](Self::poll_send) has something to give.
    pub fn can_send(&self) -> bool {
        !self.ready.waiting.is_empty() && self.in_flight.len() < IN_FLIGHT_MAX
    }

    /// The next push to write, and how long a change has waited for it. Call it only when the
    /// connection can take one.
    pub fn poll_send(&mut self, now: Moment) -> Option<(Rc<SharedPush>, Option<Duration>)> {
        if !self.can_send() {
            return None;
        }
        let (_, service) = self.ready.waiting.pop_first()?;
        let subscription = self.subscriptions.get_mut(&service)?;
        let shared_push = subscription.waiting.take()?;
        subscription.in_flight = Some(shared_push.id);
        self.in_flight.push_back(InFlight {
            id: shared_push.id,
            service,
            timeout_at: now + ACK_TIMEOUT,
        });
        Some((shared_push, subscription.owed_since.take().map(|changed_at| now.since(changed_at))))
    }

    pub fn handle_ack(&mut self, id: u64) {
        if let Some(index) = self.in_flight.iter().position(|push| push.id == id) {
            self.end_flight(index);
        }
    }

    /// When to call [`poll_resend`](Self::poll_resend).
    pub fn timeout_at(&self) -> Option<Moment> {
        self.in_flight.front().map(|push| push.timeout_at)
    }

    /// Gives up on overdue pushes. Yields each service that needs its list fetched again.
    pub fn poll_resend(&mut self, now: Moment) -> Option<ServiceKey> {
        while self.timeout_at()? <= now {
            if let Some(idle) = self.end_flight(0) {
                return Some(idle);
            }
        }
        None
    }

    /// Stops waiting for the acknowledgement of the push at `index`, and queues the subscription's
    /// next push. If no push is waiting, returns the service instead.
    fn end_flight(&mut self, index: usize) -> Option<ServiceKey> {
        let InFlight { id, service, .. } = self.in_flight.remove(index)?;
        let subscription = self.subscriptions.get_mut(&service)?;
        subscription.in_flight.take_if(|current| *current == id)?;
        if subscription.waiting.is_none() {
            return Some(service);
        }
        subscription.turn = self.ready.push(service);
        None
    }
}
