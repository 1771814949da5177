//! A front thread's handle to the shards.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::{Semaphore, SemaphoreGuard};
use rollcall_model::{Address, Filter, Group, Instance, NameMatch, Search, ServiceKey};

use super::calls::{Pending, PendingCalls};
use super::channel::Hub;
use super::list_cache::ListCache;
use super::sessions::{Relocation, Sessions};
use super::{AllMeters, Call, Clock, Connector, Durable, Error, Event, Session, Unavailable};
use crate::history::Author;
use crate::layout::Layout;
use crate::metrics::Meter;
use crate::push::StampedList;
use crate::shard::{Command, Request, request};
use crate::store::{Lookup, ServicePage};

/// Once this many calls of one front thread wait on shards, the thread refuses further calls. Only
/// those that must not be lost, such as beats and deregistrations, still pass.
const CALLS_MAX: usize = 32 * 1024;
/// A page that ends beyond this many services is gathered in steps, so that it does not hold up a
/// shard.
const LISTED_AT_ONCE_MAX: usize = 16 * 1024;
/// A listing of services counts as long if it may have more names than this.
const SHORT_LISTING_MAX: usize = 256;
/// How many long listings a thread gathers at once. Each takes memory in proportion to the size of
/// the registry.
const LONG_LISTINGS_AT_ONCE: usize = 8;

/// The handle through which one thread calls the shards. It is cheap to clone, and cannot leave its
/// thread. [`Connector::attach`] makes it.
#[derive(Clone, Debug)]
pub struct Registry(pub(super) Rc<Shared>);

/// The state behind all clones of one thread's [`Registry`].
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) layout: Layout,
    pub(super) clock: Arc<Clock>,
    durable: Arc<Durable>,
    pub(super) meter: Arc<Meter>,
    all_meters: AllMeters,
    pub(super) hub: RefCell<Hub<Call, Event>>,
    pub(super) calls: PendingCalls,
    pub(super) sessions: RefCell<Sessions>,
    lists: RefCell<ListCache>,
    long_listings: Semaphore,
}

impl Registry {
    pub(super) fn new(connector: Connector) -> Self {
        let Connector { front, layout, clock, durable, meter, all_meters, hub } = connector;
        Self(Rc::new(Shared {
            layout,
            clock,
            durable,
            meter,
            all_meters,
            hub: RefCell::new(hub),
            calls: PendingCalls::default(),
            sessions: RefCell::new(Sessions::new(front)),
            lists: RefCell::default(),
            long_listings: Semaphore::new(LONG_LISTINGS_AT_ONCE),
        }))
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub fn durable(&self) -> &Durable {
        &self.0.durable
    }

    /// The meter in which this thread counts.
    pub fn meter(&self) -> &Meter {
        &self.0.meter
    }

    /// The meters of all of the node's threads, for a scrape to add up.
    pub fn meters(&self) -> &[Arc<Meter>] {
        self.0.all_meters.get().map_or(&[], Vec::as_slice)
    }

    /// Wakes the task of every session on this thread, so that each looks at its state again.
    pub fn wake_sessions(&self) {
        self.0.sessions.borrow().wake_all();
    }

    /// Starts a session for a client at `ip`. Dropping the session ends its instances and
    /// subscriptions.
    pub fn open_session(&self, ip: IpAddr) -> Session {
        Session::open(self.clone(), ip)
    }

    /// Asks some of this thread's clients to reconnect elsewhere. Their instances stay meanwhile.
    pub fn relocate(&self, order: &Relocation) {
        self.0.sessions.borrow().relocate(order, self.clock().now().moment);
    }

    /// Registers an instance that stays for as long as it [`beat`](Self::beat)s.
    pub async fn register(
        &self,
        service: ServiceKey,
        instance: Instance,
        by: Author,
    ) -> Result<(), Error> {
        self.check_load()?;
        let shard = self.shard_of(&service);
        Ok(self.send(Some(by), shard, request::Register { service, instance }).await?)
    }

    /// Removes what [`register`](Self::register) put at `address`, if anything.
    pub async fn deregister(
        &self,
        service: ServiceKey,
        address: Address,
        by: Author,
    ) -> Result<(), Unavailable> {
        let shard = self.shard_of(&service);
        // The load is not checked, because a refusal would leave the instance listed. The calls
        // stay bounded, as a connection has at most one under way.
        self.send(Some(by), shard, Command::Deregister { service, address }).await;
        Ok(())
    }

    /// Renews the instance at `address`, or registers `fallback` if it is unknown. Returns the
    /// interval at which to beat, or `None` if the caller has to register again.
    pub async fn beat(
        &self,
        service: ServiceKey,
        address: Address,
        fallback: Option<Instance>,
        by: Author,
    ) -> Result<Option<Duration>, Error> {
        let shard = self.shard_of(&service);
        // The load is not checked, because a refused beat could end a live instance. The calls stay
        // bounded, as a connection has at most one under way.
        Ok(self.send(Some(by), shard, request::Beat { service, address, fallback }).await?)
    }

    /// Returns the current list, which shows every write that this node has acknowledged.
    pub async fn query(
        &self,
        service: ServiceKey,
        filter: Filter,
    ) -> Result<StampedList, Unavailable> {
        let key = (service, filter);
        if let Some(list) = self.0.lists.borrow().get(&key, self.clock().now().epoch_ms()) {
            return Ok(list);
        }
        let (service, filter) = key;
        let list = self.call(self.shard_of(&service), request::Query { service, filter })?.await;
        self.0.lists.borrow_mut().insert(&list.content);
        Ok(list)
    }

    /// Returns the instance that is listed at `address`, even if it is disabled.
    pub async fn lookup(
        &self,
        service: ServiceKey,
        address: Address,
    ) -> Result<Lookup, Unavailable> {
        self.check_load()?;
        Ok(self.lookup_despite_load(service, address).await)
    }

    pub(super) async fn lookup_despite_load(
        &self,
        service: ServiceKey,
        address: Address,
    ) -> Lookup {
        self.send(None, self.shard_of(&service), request::Lookup { service, address }).await
    }

    /// Returns page `number` (from 1) of a group's services, in order of name.
    pub async fn list_services(
        &self,
        group: Group,
        number: usize,
        size: usize,
    ) -> Result<ServicePage, Unavailable> {
        let skip = number.saturating_sub(1).saturating_mul(size);
        let limit = skip.saturating_add(size);
        if limit > LISTED_AT_ONCE_MAX {
            let namespace = Some(group.namespace().into());
            let group = Some(NameMatch::Is(group.name().into()));
            return self
                .search(Search { namespace, group, ..Search::default() }.into(), skip, size)
                .await;
        }
        let _turn = self.turn_to_gather(limit).await;
        let request = request::ListServices { group, limit };
        let parts = self.on_each_shard(async |shard| Ok(self.call(shard, request.clone())?.await));
        Ok(ServicePage::merge(parts.await?, skip, size))
    }

    /// Makes every lease count its silence from now. Call this after the node has refused requests
    /// that may have been beats, so that no instance expires through the node's fault.
    pub fn excuse_silence(&self) {
        (0..self.0.layout.shards()).for_each(|shard| self.tell(shard, Command::ExcuseSilence));
    }

    /// Holds back the pushes of `service` to this thread's subscribers until `delay` has passed.
    /// They then get the current list, if they have missed any. A later call replaces the delay.
    pub fn defer_pushes(&self, service: ServiceKey, delay: Duration) {
        self.tell(self.shard_of(&service), Command::DeferPushes { service, delay });
    }

    /// Gives back the memory of this thread's tables that were once much fuller.
    pub fn shrink(&self) {
        self.0.calls.shrink();
        self.0.lists.borrow_mut().prune();
    }

    /// Gives back the memory of the shards' tables that were once much fuller.
    pub fn shrink_shards(&self) {
        (0..self.0.layout.shards()).for_each(|shard| self.tell(shard, Command::Shrink));
    }

    /// Waits until this thread may gather a listing of up to `names` services. Keep the result
    /// until the listing is complete.
    pub(super) async fn turn_to_gather(&self, names: usize) -> Option<SemaphoreGuard<'_>> {
        if names <= SHORT_LISTING_MAX {
            return None;
        }
        Some(self.0.long_listings.acquire().await)
    }

    pub(super) fn shard_of(&self, service: &ServiceKey) -> usize {
        self.0.layout.shard_of(service)
    }

    /// Sends a read to a shard, unless this thread is overloaded.
    pub(super) fn call<R: Request>(
        &self,
        shard: usize,
        request: R,
    ) -> Result<Pending<R::Response>, Unavailable> {
        self.check_load()?;
        Ok(self.send(None, shard, request))
    }

    pub(super) fn check_load(&self) -> Result<(), Unavailable> {
        (self.0.calls.len() < CALLS_MAX).then_some(()).ok_or(Unavailable::Overloaded)
    }

    /// Sends a command whatever the load, and does not wait for the reply. The number of such
    /// commands is bounded by what sessions hold.
    pub(super) fn tell(&self, shard: usize, command: Command) {
        drop(self.send(None, shard, command));
    }

    /// Sends a request to a shard, whatever the load. The history names `author` for its changes.
    pub(super) fn send<R: Request>(
        &self,
        author: Option<Author>,
        shard: usize,
        request: R,
    ) -> Pending<R::Response> {
        let (id, response) = self.0.calls.open();
        let mut hub = self.0.hub.borrow_mut();
        hub.channels[shard].send(Call { id, command: request.into(), author });
        // The driver runs after the tasks that are ready now, so it sends their calls in one batch.
        hub.notifier.notify();
        response
    }
}
