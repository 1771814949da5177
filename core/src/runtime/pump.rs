//! The task that moves a front thread's calls out, and its replies and pushes in.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::vec;

use super::lane::Duplex;
use super::registry::Shared;
use super::{Event, Registry};
use crate::client::Parcel;
use crate::model::SessionId;
use crate::shard::Push;

/// Subscribers woken before other work gets a turn. Pushes take turns at this, so one with
/// thousands of subscribers does not hold up one with few.
const SUBSCRIBERS_PER_TURN: usize = 64;

/// With this many pushes half delivered, the lanes are left to fill, and shards coalesce.
const DELIVERIES_MAX: usize = 1024;

/// Calls are held back while each look at the sockets brings more, up to this many. A lone call
/// waits for one look, and under load shards are woken less often.
const GATHERED_CALLS_MAX: usize = 64;

#[derive(Default)]
struct Pump {
    /// The calls that were held back at the last turn.
    gathered: usize,
    deliveries: VecDeque<(Rc<Parcel>, vec::IntoIter<SessionId>)>,
    parcels_made: u64,
}

pub(super) async fn run(registry: Registry, wake_after_io: fn(&mut Context)) {
    let mut pump = Pump::default();
    poll_fn(|cx| {
        // Take a pending ring first: anything that arrives during the turn then wakes the task.
        registry.0.hub.borrow().bell.listen(cx);
        if pump.turn(&registry.0) {
            cx.waker().wake_by_ref();
        } else if pump.gathered > 0 {
            wake_after_io(cx);
        }
        Poll::Pending
    })
    .await
}

impl Pump {
    /// Returns whether there is more to do.
    fn turn(&mut self, shared: &Shared) -> bool {
        let mut hub = shared.hub.borrow_mut();
        let unsent = hub.lanes.iter().map(Duplex::unsent).sum();
        self.gathered =
            if (self.gathered + 1..GATHERED_CALLS_MAX).contains(&unsent) { unsent } else { 0 };
        if self.gathered == 0 {
            if unsent > 0 {
                shared.meter().queue_depths.record(shared.calls.borrow().len() as u64);
            }
            hub.flush();
        }

        let mut more = self.deliveries.len() >= DELIVERIES_MAX;
        if !more {
            for event in hub.lanes.iter().filter_map(Duplex::receive).flatten() {
                self.handle(event, shared);
            }
            more = hub.lanes.iter().any(Duplex::has_incoming);
        }
        self.deliver(shared);
        more || !self.deliveries.is_empty()
    }

    fn handle(&mut self, event: Event, shared: &Shared) {
        match event {
            Event::Reply { call, reply } => {
                if let Some(caller) = shared.calls.borrow_mut().try_remove(call) {
                    // The caller may have gone.
                    let _ = caller.send(reply);
                }
            }
            Event::Doubt(session) => shared.sessions.borrow().doubt(session),
            Event::Populated(service, is_populated) => {
                shared.sessions.borrow().tell_watchers(&service, is_populated);
            }
            Event::Push(Push { list, sessions, changed_at }) => {
                self.parcels_made += 1;
                let parcel = Parcel::new(self.parcels_made, list, changed_at);
                self.deliveries.push_back((parcel, sessions.into_iter()));
            }
        }
    }

    fn deliver(&mut self, shared: &Shared) {
        let sessions = shared.sessions.borrow();
        let mut budget = SUBSCRIBERS_PER_TURN;
        while budget > 0
            && let Some((parcel, mut audience)) = self.deliveries.pop_front()
        {
            for session in audience.by_ref().take(budget) {
                sessions.deliver(session, &parcel);
                budget -= 1;
            }
            if audience.len() > 0 {
                self.deliveries.push_back((parcel, audience));
            }
        }
    }
}
