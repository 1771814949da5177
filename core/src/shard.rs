//! One partition of the registry, as a state machine that is told the time.
//!
//! | In | Out |
//! |---|---|
//! | [`Shard::handle_command`] | [`Shard::poll_reply`], once per command |
//! | [`Shard::handle_timeout`], at [`Shard::timeout_at`] | [`Shard::poll_push`], from [`Shard::push_at`] on |
//!
//! The store holds every claim on an address and elects the one that is listed. Sessions and
//! leases are the two ways to make a claim. Feeds turn the store's changes into stamped lists.

mod catalog;
mod command;
mod feed;
mod feeds;
mod layout;
mod leases;
mod listing;
mod publishers;
mod store;

use std::collections::VecDeque;
use std::time::Duration;

pub use command::{Command, Instances, Lookup, Push, Reply, ServicePage, Ticket};
pub use layout::Layout;
pub use listing::{Encoder, Listing, StampedList};

use crate::model::{Filter, ServiceKey};
use crate::time::{Moment, Now, PAUSE};
use feeds::Feeds;
use leases::Leases;
use publishers::Publishers;
use store::Store;

/// How often slow timers are looked at. They fire up to this late; pushes never wait for it.
pub const TICK: Duration = Duration::from_millis(100);

/// The most timers of each kind that one timeout handles, so that commands get their turn.
const TIMERS_PER_STEP: usize = 256;

/// How long a read waits when a list has changed faster than its stamp can rise.
const READ_RETRY: Duration = Duration::from_millis(1);

/// The services that hash to one shard, with their publishers and subscribers.
#[derive(Debug)]
pub struct Shard {
    store: Store,
    publishers: Publishers,
    leases: Leases,
    feeds: Feeds,
    replies: VecDeque<(Ticket, Reply)>,
    /// Bounded by the calls that the handles allow in flight.
    waiting_reads: Vec<(Ticket, ServiceKey, Filter)>,
    timeout_at: Moment,
}

impl Shard {
    pub fn new(encoder: Encoder, now: Now) -> Self {
        Self {
            store: Store::default(),
            publishers: Publishers::default(),
            leases: Leases::default(),
            feeds: Feeds::new(encoder),
            replies: VecDeque::new(),
            waiting_reads: Vec::new(),
            timeout_at: now.moment + TICK,
        }
    }

    /// Applies `command`. Its reply comes out of [`poll_reply`](Self::poll_reply) with `ticket`.
    pub fn handle_command(&mut self, ticket: Ticket, command: Command, now: Now) {
        let store = &mut self.store;
        let reply = match command {
            Command::Publish { session, service, instances } => {
                self.publishers.publish(store, session, &service, instances, now);
                Reply::Done
            }
            Command::Disconnect { session } => {
                self.feeds.disconnect(session);
                self.publishers.disconnect(store, session, now);
                Reply::Done
            }
            Command::Register { service, instance } => {
                self.leases.register(store, &service, instance, now);
                Reply::Done
            }
            Command::Deregister { service, address } => {
                self.leases.deregister(store, &service, &address, now);
                Reply::Done
            }
            Command::Beat { service, address, fallback } => {
                Reply::Beat(self.leases.beat(store, &service, &address, fallback, now))
            }
            Command::Subscribe { session, service, filter } => {
                self.feeds.subscribe(session, &service, &filter, now.moment);
                return self.read(ticket, service, filter, now);
            }
            Command::Unsubscribe { session, service, filter } => {
                self.feeds.unsubscribe(session, &service);
                return self.read(ticket, service, filter, now);
            }
            Command::Resend { session, service } => {
                self.feeds.resend(session, service, now.moment);
                Reply::Done
            }
            Command::Query { service, filter } => return self.read(ticket, service, filter, now),
            Command::Lookup { service, address } => Reply::Lookup(store.lookup(&service, &address)),
            Command::ListServices { group, limit } => Reply::Services(store.page(&group, limit)),
        };
        // Lists are retired before the write is acknowledged, so its author never reads an old one.
        self.announce_changes(now);
        self.replies.push_back((ticket, reply));
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn timeout_at(&self) -> Moment {
        self.timeout_at
    }

    /// Runs a bounded share of the timers that are due.
    pub fn handle_timeout(&mut self, now: Now) {
        if now.moment.since(self.timeout_at) >= PAUSE {
            self.leases.distrust_silence_before(now.moment);
        }
        let mut more_due = true;
        for _ in 0..TIMERS_PER_STEP {
            more_due = self.leases.check_next(&mut self.store, now)
                | self.store.clean_up_next(now.moment)
                | self.feeds.sweep_next(now.moment);
            if !more_due {
                break;
            }
        }
        self.announce_changes(now);
        self.timeout_at = if more_due { now.moment } else { now.moment + TICK };
        for (ticket, service, filter) in std::mem::take(&mut self.waiting_reads) {
            self.read(ticket, service, filter, now);
        }
    }

    pub fn poll_reply(&mut self) -> Option<(Ticket, Reply)> {
        self.replies.pop_front()
    }

    /// When [`poll_push`](Self::poll_push) next has something to give.
    pub fn push_at(&self) -> Option<Moment> {
        self.feeds.push_at()
    }

    /// Makes the next push that is due. Changes coalesce for as long as this is not called.
    pub fn poll_push(&mut self, now: Now) -> Option<Push> {
        self.feeds.poll_push(&self.store, now)
    }

    fn read(&mut self, ticket: Ticket, service: ServiceKey, filter: Filter, now: Now) {
        if let Some(list) = self.feeds.read(&self.store, &service, &filter, now) {
            self.replies.push_back((ticket, Reply::List(list)));
        } else {
            self.waiting_reads.push((ticket, service, filter));
            self.timeout_at = self.timeout_at.min(now.moment + READ_RETRY);
        }
    }

    fn announce_changes(&mut self, now: Now) {
        for (service, change) in self.store.drain_changes() {
            self.feeds.handle_change(service, &change, now);
        }
    }
}
