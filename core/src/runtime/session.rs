//! The registry's side of one client connection.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use smallvec::SmallVec;

use super::registry::{admitted, reply};
use super::sessions::Inbox;
use super::{Error, Notice, Registry, Unavailable};
use crate::client::Parcel;
use crate::model::{Address, Filter, ServiceKey, SessionId};
use crate::shard::{Command, Instances, Parting, Reply, StampedList};
use crate::time::Moment;

/// A client that leaves this soon after it was asked to is moving. Some SDKs ignore the request,
/// and when their connection ends later, so do their instances.
const MOVE_WITHIN: Duration = Duration::from_secs(10);

/// Holds a connection's instances and subscriptions until it is dropped.
#[derive(Debug)]
pub struct Session {
    id: SessionId,
    registry: Registry,
    inbox: Rc<RefCell<Inbox>>,
    /// The shards to tell when it ends.
    shards: RefCell<SmallVec<[usize; 2]>>,
    parting: Cell<Parting>,
}

impl Session {
    pub(super) fn open(registry: Registry) -> Self {
        let (id, inbox) = registry.0.sessions.borrow_mut().open(registry.clock().now().moment);
        Self {
            id,
            registry,
            inbox,
            shards: RefCell::default(),
            parting: Cell::new(Parting::Closed),
        }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Replaces all that this session publishes in `service`. No instances means deregister.
    pub async fn publish(&self, service: ServiceKey, instances: Instances) -> Result<(), Error> {
        let shard = self.enter_shard_of(&service);
        let command = Command::Publish { session: self.id, service, instances };
        admitted(self.registry.call(shard, command)?).await.map(drop)
    }

    /// Ends all that this session publishes in `service`, or else what its client left at
    /// `address` on the node that it came from.
    pub async fn withdraw(&self, service: ServiceKey, address: Address) -> Result<(), Unavailable> {
        let shard = self.enter_shard_of(&service);
        let command = Command::Withdraw { session: self.id, service, address };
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

    /// The task that last polled [`poll_can_push`](Self::poll_can_push) is woken for these too.
    pub fn take_notice(&self) -> Option<Notice> {
        self.inbox.borrow_mut().notices.pop()
    }

    /// Reports that the client has answered after a [`Notice::Doubt`].
    pub fn vouch(&self) {
        self.tell_shards(&Command::Vouch { session: self.id });
    }

    /// Notes that the connection is being closed because its client does not answer.
    pub fn mark_silent(&self) {
        self.parting.set(Parting::Silent);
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

    fn tell_shards(&self, command: &Command) {
        self.shards.borrow().iter().for_each(|&shard| self.registry.tell(shard, command.clone()));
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
        self.registry.0.sessions.borrow_mut().close(self.id);
        let is_moving =
            self.registry.clock().now().moment.since(self.inbox.borrow().asked_at) < MOVE_WITHIN;
        let parting = if is_moving { Parting::Moving } else { self.parting.get() };
        self.tell_shards(&Command::Disconnect { session: self.id, parting });
    }
}
