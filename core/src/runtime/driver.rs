//! The task that moves a front thread's calls out, and its replies and pushes in.

use std::future::poll_fn;
use std::task::{Context, Poll};

use super::channel::Duplex;
use super::fan_out::FanOut;
use super::registry::Shared;
use super::{Event, Registry};

/// Calls are held back for as long as each poll of the sockets brings more, up to this many. So a
/// lone call waits for one poll, and under load the shards are woken less often. With larger
/// batches, front and shard threads would take turns instead of working side by side.
const GATHERED_CALLS_MAX: usize = 32;

#[derive(Default)]
struct Driver {
    /// How many calls were held back at the last turn.
    gathered: usize,
    fan_out: FanOut,
}

pub(super) async fn run(registry: Registry, wake_after_io: fn(&mut Context)) {
    let mut driver = Driver::default();
    poll_fn(|cx| {
        // Clear any notification first, so that whatever arrives during the turn wakes the task
        // again.
        registry.0.hub.borrow().notifier.listen(cx);
        if driver.turn(&registry.0) {
            cx.waker().wake_by_ref();
        } else if driver.gathered > 0 {
            wake_after_io(cx);
        }
        Poll::Pending
    })
    .await
}

impl Driver {
    /// Sends the gathered calls, takes in the shards' events, and hands some pushes to their
    /// sessions. Returns whether there is more to do.
    fn turn(&mut self, shared: &Shared) -> bool {
        let mut hub = shared.hub.borrow_mut();
        let unsent = hub.channels.iter().map(Duplex::unsent).sum();
        let is_growing = unsent > self.gathered && unsent < GATHERED_CALLS_MAX;
        self.gathered = if is_growing { unsent } else { 0 };
        if self.gathered == 0 {
            if unsent > 0 {
                shared.meter.queue_depths.record(shared.calls.len() as u64);
            }
            hub.flush();
        }

        let mut more = self.fan_out.is_full();
        if !more {
            for event in hub.channels.iter().filter_map(Duplex::receive).flatten() {
                self.handle(event, shared);
            }
            more = hub.channels.iter().any(Duplex::has_incoming);
        }
        self.fan_out.turn(&shared.sessions.borrow()) || more
    }

    fn handle(&mut self, event: Event, shared: &Shared) {
        match event {
            Event::Reply { call, reply } => shared.calls.answer(call, reply),
            Event::CheckAlive(session) => shared.sessions.borrow().check_alive(session),
            Event::Populated(service, is_populated) => self.fan_out.add_news(service, is_populated),
            Event::Push(push) => self.fan_out.add_push(push),
        }
    }
}
