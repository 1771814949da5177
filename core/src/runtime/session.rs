//! The registry's side of one client connection.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::registry::reply;
use super::{Registry, Unavailable};
use crate::client::{Parcel, Window};
use crate::model::{Filter, ServiceKey, SessionId};
use crate::shard::{Command, Instances, Reply, StampedList};
use crate::time::Moment;

/// Holds a connection's instances and subscriptions until it is dropped.
#[derive(Debug)]
pub struct Session {
    id: SessionId,
    registry: Registry,
    inbox: Rc<RefCell<Inbox>>,
    /// The shards to tell when it ends.
    shards: RefCell<SmallVec<[usize; 2]>>,
}

#[derive(Debug, Default)]
struct Inbox {
    window: Window,
    waker: Option<Waker>,
}

impl Session {
    pub(super) fn open(registry: Registry) -> Self {
        let (id, inbox) = registry.0.sessions.borrow_mut().open();
        Self { id, registry, inbox, shards: RefCell::default() }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Replaces all that this session publishes in `service`. No instances means deregister.
    pub async fn publish(
        &self,
        service: ServiceKey,
        instances: Instances,
    ) -> Result<(), Unavailable> {
        let shard = self.enter_shard_of(&service);
        let command = Command::Publish { session: self.id, service, instances };
        reply!(self.registry.call(shard, command)?, Reply::Done => ())
    }

    /// Subscribes, replacing any earlier filter, and returns the current list.
    pub async fn subscribe(
        &self,
        service: ServiceKey,
        filter: Filter,
    ) -> Result<StampedList, Unavailable> {
        let command = Command::Subscribe {
            session: self.id,
            service: service.clone(),
            filter: filter.clone(),
        };
        let call = self.registry.call(self.enter_shard_of(&service), command)?;
        self.inbox.borrow_mut().window.subscribe(&service, &filter);
        reply!(call, Reply::List(list) => list)
    }

    /// Ends the subscription to `service`, and returns the current list for `filter`.
    pub async fn unsubscribe(
        &self,
        service: ServiceKey,
        filter: Filter,
    ) -> Result<StampedList, Unavailable> {
        let command = Command::Unsubscribe { session: self.id, service: service.clone(), filter };
        let call = self.registry.call(self.registry.shard_of(&service), command)?;
        self.inbox.borrow_mut().window.unsubscribe(&service);
        reply!(call, Reply::List(list) => list)
    }

    /// Ready if there is a push to [`take`](Self::take_push). Poll it again after
    /// [`handle_ack`](Self::handle_ack) or [`handle_timeout`](Self::handle_timeout).
    pub fn poll_can_push(&self, cx: &Context) -> Poll<()> {
        let mut inbox = self.inbox.borrow_mut();
        if inbox.window.can_send() {
            return Poll::Ready(());
        }
        inbox.waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }

    /// The next push. Take it only when the connection can write it: until then, it stays fresh.
    pub fn take_push(&self) -> Option<Rc<Parcel>> {
        self.inbox.borrow_mut().window.poll_send(self.registry.clock().now().moment)
    }

    pub fn handle_ack(&self, parcel_id: u64) {
        self.inbox.borrow_mut().window.handle_ack(parcel_id);
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn timeout_at(&self) -> Option<Moment> {
        self.inbox.borrow().window.timeout_at()
    }

    /// Retries the pushes that were not acknowledged in time.
    pub fn handle_timeout(&self, now: Moment) {
        while let Some(service) = self.inbox.borrow_mut().window.poll_resend(now) {
            let shard = self.registry.shard_of(&service);
            self.registry.tell(shard, Command::Resend { session: self.id, service });
        }
    }

    fn enter_shard_of(&self, service: &ServiceKey) -> usize {
        let shard = self.registry.shard_of(service);
        let mut shards = self.shards.borrow_mut();
        if !shards.contains(&shard) {
            shards.push(shard);
        }
        shard
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.registry.0.sessions.borrow_mut().inboxes.remove(&self.id);
        for &shard in self.shards.get_mut().iter() {
            self.registry.tell(shard, Command::Disconnect { session: self.id });
        }
    }
}

/// The open sessions of one front thread.
#[derive(Debug)]
pub(super) struct Sessions {
    front: u16,
    opened: u64,
    inboxes: HashMap<SessionId, Rc<RefCell<Inbox>>>,
}

impl Sessions {
    pub(super) fn new(front: u16) -> Self {
        Self { front, opened: 0, inboxes: HashMap::new() }
    }

    fn open(&mut self) -> (SessionId, Rc<RefCell<Inbox>>) {
        self.opened += 1;
        let id = SessionId::new(self.front, self.opened);
        (id, self.inboxes.entry(id).or_default().clone())
    }

    pub(super) fn deliver(&self, session: SessionId, parcel: &Rc<Parcel>) {
        let Some(inbox) = self.inboxes.get(&session) else { return };
        let mut inbox = inbox.borrow_mut();
        if inbox.window.offer(parcel)
            && let Some(waker) = &inbox.waker
        {
            waker.wake_by_ref();
        }
    }
}
