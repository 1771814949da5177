//! The registry's side of one client connection.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::task::{Context, Poll};

use rollcall_model::{AccountName, Address, Filter, FuzzyPattern, ServiceKey, SessionId};
use smallvec::SmallVec;

use super::calls::Pending;
use super::sessions::{Inbox, MOVE_WITHIN};
use super::{Error, Notice, Registry, Unavailable};
use crate::durable::Rejection;
use crate::history::Author;
use crate::push::{FuzzyPush, SharedPush, StampedList};
use crate::shard::{CloseReason, Command, Instances, request};
use crate::store::Holder;
use crate::time::Moment;

/// The most instances that one session may publish.
pub const INSTANCES_MAX: usize = 100_000;
/// The most services that one session may subscribe to.
pub const SUBSCRIPTIONS_MAX: usize = 100_000;
/// The most patterns that one session may watch.
pub const FUZZY_PATTERNS_MAX: usize = 100;

/// Something to send to the client.
#[derive(Debug)]
pub enum NextPush {
    List(Rc<SharedPush>),
    Fuzzy(FuzzyPush),
}

/// Holds a connection's instances and subscriptions until it is dropped.
#[derive(Debug)]
pub struct Session {
    id: SessionId,
    registry: Registry,
    /// The client's address, and the user of its latest request.
    author: RefCell<Author>,
    inbox: Rc<RefCell<Inbox>>,
    /// The shards that the session has used, which have to be told when it ends.
    shards: RefCell<SmallVec<[usize; 2]>>,
    close_reason: Cell<CloseReason>,
    /// How many instances the session publishes, counting those whose call is under way.
    instances: Cell<usize>,
    /// The size of the session's batch in each service where it has more than one instance.
    batches: RefCell<BTreeMap<ServiceKey, usize>>,
}

impl Session {
    pub(super) fn open(registry: Registry, ip: IpAddr) -> Self {
        let (id, inbox) = registry.0.sessions.borrow_mut().open(registry.clock().now().moment);
        Self {
            id,
            registry,
            author: RefCell::new(Author { ip, user: None }),
            inbox,
            shards: RefCell::default(),
            close_reason: Cell::new(CloseReason::Closed),
            instances: Cell::new(0),
            batches: RefCell::default(),
        }
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn author(&self) -> Author {
        self.author.borrow().clone()
    }

    /// Notes that the client's SDK moves to another node when it is asked to.
    pub fn allow_moves(&self) {
        self.inbox.borrow_mut().can_move = true;
    }

    /// Sets the user whom the history names for the session's next requests.
    pub fn set_user(&self, name: &AccountName) {
        let user = &mut self.author.borrow_mut().user;
        if user.as_ref() != Some(name) {
            *user = Some(name.clone());
        }
    }

    /// Replaces all that this session publishes in `service`. An empty batch deregisters.
    pub async fn publish(&self, service: ServiceKey, instances: Instances) -> Result<(), Error> {
        let shard = self.enter_shard_of(&service);
        let count = instances.len();
        // SDKs deregister part of a batch by publishing the rest, and that is never refused.
        let deregisters = count < self.batches.borrow().get(&service).copied().unwrap_or(1);
        if !deregisters {
            if self.instances.get() + count > INSTANCES_MAX {
                Box::pin(self.check_room(&service, count)).await?;
            }
            self.registry.check_load()?;
        }
        self.note_batch(&service, count);
        let request = request::Publish { session: self.id, service, instances };
        let call = self.registry.send(Some(self.author()), shard, request);
        self.instances.update(|held| held + count);
        let outcome = call.await;
        // If the new instances were refused, they are the ones that no longer count.
        let gone = *outcome.as_ref().unwrap_or(&count);
        self.instances.update(|held| held.saturating_sub(gone));
        outcome?;
        Ok(())
    }

    fn note_batch(&self, service: &ServiceKey, count: usize) {
        let mut batches = self.batches.borrow_mut();
        if count > 1 {
            batches.insert(service.clone(), count);
        } else {
            batches.remove(service);
        }
    }

    /// Checks the limit exactly, by asking the shard how many of the session's instances the
    /// `count` new ones would replace.
    async fn check_room(&self, service: &ServiceKey, count: usize) -> Result<(), Error> {
        let publishers = self.registry.publishers(service).await?;
        let replaced =
            publishers.iter().filter(|(holder, _)| *holder == Holder::Session(self.id)).count();
        if count > replaced && self.instances.get() + count - replaced > INSTANCES_MAX {
            return Err(too_many("instances", INSTANCES_MAX));
        }
        Ok(())
    }

    /// Ends all that this session publishes in `service`. If that is nothing, it ends what the
    /// client left at `address` on the node that it came from.
    pub async fn withdraw(&self, service: ServiceKey, address: Address) -> Result<(), Unavailable> {
        let shard = self.enter_shard_of(&service);
        self.note_batch(&service, 0);
        let request = request::Withdraw { session: self.id, service, address };
        // The load is not checked, because a refusal would leave the instances listed. A connection
        // bounds its own calls.
        let replaced = self.registry.send(Some(self.author()), shard, request).await;
        self.instances.update(|held| held.saturating_sub(replaced));
        Ok(())
    }

    /// Subscribes at once, replacing any earlier filter. The future gives the current list.
    pub fn subscribe(
        &self,
        service: &ServiceKey,
        filter: &Filter,
    ) -> Result<impl Future<Output = Result<StampedList, Unavailable>> + use<>, Error> {
        if self.inbox.borrow().window.others(service) >= SUBSCRIPTIONS_MAX {
            return Err(too_many("subscriptions", SUBSCRIPTIONS_MAX));
        }
        self.registry.check_load()?;
        let call = self.start_subscription(service, filter);
        Ok(async { Ok(call.await) })
    }

    /// Starts again a subscription that the server had ended. No request is waiting for the list,
    /// so the client gets it as a push.
    pub fn resubscribe(&self, service: &ServiceKey, filter: &Filter) {
        drop(self.start_subscription(service, filter));
    }

    fn start_subscription(&self, service: &ServiceKey, filter: &Filter) -> Pending<StampedList> {
        self.inbox.borrow_mut().window.subscribe(service, filter);
        let request = request::Subscribe {
            session: self.id,
            service: service.clone(),
            filter: filter.clone(),
        };
        self.registry.send(Some(self.author()), self.enter_shard_of(service), request)
    }

    /// Ends the subscription to `service`, if there is one.
    pub fn unsubscribe(&self, service: ServiceKey) {
        self.inbox.borrow_mut().window.unsubscribe(&service);
        let shard = self.registry.shard_of(&service);
        self.tell(shard, Command::Unsubscribe { session: self.id, service });
    }

    /// Starts or renews a fuzzy watch. `received` holds the services that the client already knows,
    /// and it is sent the difference to those that match now.
    pub async fn watch(
        &self,
        pattern: FuzzyPattern,
        is_initial: bool,
        received: BTreeSet<ServiceKey>,
    ) -> Result<(), Error> {
        if self.inbox.borrow().fuzzy.others(&pattern) >= FUZZY_PATTERNS_MAX {
            return Err(too_many("fuzzy patterns", FUZZY_PATTERNS_MAX));
        }
        if self.inbox.borrow().fuzzy.searches() >= FUZZY_PATTERNS_MAX {
            return Err(Unavailable::Overloaded.into());
        }
        let is_new = !self.is_watching(&pattern);
        self.inbox.borrow_mut().fuzzy.start(&pattern);
        self.set_watcher(true);
        let found = self.registry.search(pattern.search(), 0, usize::MAX).await;
        let outcome = found.as_ref().map(drop).map_err(|&cause| cause.into());
        let found = found.ok().map(|page| page.services);
        self.inbox.borrow_mut().fuzzy.finish(&pattern, is_initial, received, found);
        self.inbox.borrow().wake();
        if is_new && outcome.is_err() {
            self.unwatch(&pattern);
        }
        outcome
    }

    pub fn is_watching(&self, pattern: &FuzzyPattern) -> bool {
        self.inbox.borrow().fuzzy.has(pattern)
    }

    /// About how much memory the unsent messages of the session's fuzzy watches take.
    pub fn unsent_news_bytes(&self) -> usize {
        self.inbox.borrow().fuzzy.unsent_bytes()
    }

    pub fn unwatch(&self, pattern: &FuzzyPattern) {
        self.inbox.borrow_mut().fuzzy.cancel(pattern);
        self.set_watcher(!self.inbox.borrow().fuzzy.is_empty());
    }

    /// Ready if there is a push to [`take`](Self::take_push). Poll it again after
    /// [`handle_ack`](Self::handle_ack) or [`handle_timeout`](Self::handle_timeout).
    pub fn poll_can_push(&self, cx: &Context) -> Poll<()> {
        let mut inbox = self.inbox.borrow_mut();
        if inbox.window.can_send() || inbox.fuzzy.can_send() {
            return Poll::Ready(());
        }
        inbox.waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }

    /// Takes the next push. Call this only when the connection can write, because until then a
    /// newer list can replace the one that waits.
    pub fn take_push(&self) -> Option<NextPush> {
        let mut inbox = self.inbox.borrow_mut();
        let Some((shared_push, delay)) = inbox.window.poll_send(self.registry.clock().now().moment)
        else {
            return inbox.fuzzy.poll_send().map(NextPush::Fuzzy);
        };
        let meter = self.registry.meter();
        meter.pushes.add(1);
        meter.empty_pushes.add(shared_push.list.content.instances().is_empty().into());
        delay.inspect(|&delay| meter.push_delays_us.record_duration(delay));
        Some(NextPush::List(shared_push))
    }

    /// Takes the next notice. A notice wakes the task that last called
    /// [`poll_can_push`](Self::poll_can_push), but does not make that method ready. So take notices
    /// at every poll, before calling it.
    pub fn take_notice(&self) -> Option<Notice> {
        self.inbox.borrow_mut().notices.pop()
    }

    /// Reports that the client has answered after a [`Notice::CheckAlive`].
    pub fn confirm_alive(&self) {
        self.tell_shards(&Command::ConfirmAlive { session: self.id });
    }

    /// Notes that the connection is being closed because its client does not answer.
    pub fn mark_silent(&self) {
        self.close_reason.set(CloseReason::Silent);
    }

    /// Reports that the client has acknowledged the push with this [`id`](SharedPush::id).
    pub fn handle_ack(&self, push_id: u64) {
        self.inbox.borrow_mut().window.handle_ack(push_id);
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn timeout_at(&self) -> Option<Moment> {
        self.inbox.borrow().window.timeout_at()
    }

    /// Retries the pushes that were not acknowledged in time.
    pub fn handle_timeout(&self, now: Moment) {
        while let Some(service) = self.inbox.borrow_mut().window.poll_resend(now) {
            self.registry.meter().failed_pushes.add(1);
            let shard = self.registry.shard_of(&service);
            self.registry.tell(shard, Command::Resend { session: self.id, service });
        }
    }

    /// Shards report to a thread only while it has a fuzzy watcher, so this tells them when the
    /// first one comes or the last one goes.
    fn set_watcher(&self, is_watcher: bool) {
        let Registry(shared) = &self.registry;
        if let Some(has_any) = shared.sessions.borrow_mut().set_watcher(self.id, is_watcher) {
            (0..shared.layout.shards())
                .for_each(|shard| self.registry.tell(shard, Command::WatchPopulation(has_any)));
        }
    }

    fn tell_shards(&self, command: &Command) {
        self.shards.borrow().iter().for_each(|&shard| self.tell(shard, command.clone()));
    }

    fn tell(&self, shard: usize, command: Command) {
        drop(self.registry.send(Some(self.author()), shard, command));
    }

    /// Returns the shard of `service`, and notes that it has to be told when the session ends.
    fn enter_shard_of(&self, service: &ServiceKey) -> usize {
        let shard = self.registry.shard_of(service);
        let mut shards = self.shards.borrow_mut();
        if !shards.contains(&shard) {
            shards.push(shard);
        }
        shard
    }
}

fn too_many(what: &str, max: usize) -> Error {
    Rejection::TooMany { what: format!("{what} on a connection"), max }.into()
}

impl Drop for Session {
    fn drop(&mut self) {
        self.set_watcher(false);
        self.registry.0.sessions.borrow_mut().close(self.id);
        let inbox = self.inbox.borrow();
        let close_reason = if inbox.is_evicted {
            CloseReason::Evicted
        } else if self.registry.clock().now().moment.since(inbox.asked_at) < MOVE_WITHIN {
            CloseReason::Moving
        } else {
            self.close_reason.get()
        };
        self.tell_shards(&Command::Disconnect { session: self.id, close_reason });
    }
}
