//! The reads that are not on a hot path, such as those of operators.
//!
//! An [`Inquiry`] is a function that runs on a shard's thread and calls the methods in this file. A
//! new read therefore needs one method here, and no new kind of command or reply.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use rollcall_model::{Filter, Instance, Search, ServiceKey, SessionId};

use super::{Command, Reply, Request, Response, Shard};
use crate::durable::Write;
use crate::history::{Excerpt, Query};
use crate::store::{Census, Description, Holder, Outline, ServicePage};
use crate::time::Moment;

/// The most services that one step of a search looks at, so that pushes get their turn.
const SEARCH_STEP: usize = 1024;
/// The most expired overlays that one answer names.
const EXPIRED_OVERLAYS_MAX: usize = 4096;

/// A request to read a `T` from a shard. It allocates, unlike the other requests.
#[derive(Debug)]
pub struct Inquiry<T> {
    read: AnyInquiry,
    answer: PhantomData<fn() -> T>,
}

impl<T: Any + Send> Inquiry<T> {
    /// `read` is given the shard and the time. It holds up the shard's other work, so keep it
    /// short.
    pub fn new(read: impl Fn(&Shard, Moment) -> T + Send + Sync + 'static) -> Self {
        let read = move |shard: &Shard, now| Box::new(read(shard, now)).into_reply();
        Self { read: AnyInquiry(Arc::new(read)), answer: PhantomData }
    }
}

impl<T: Any + Send> Request for Inquiry<T> {
    type Response = Box<T>;
}

impl<T> From<Inquiry<T>> for Command {
    fn from(inquiry: Inquiry<T>) -> Self {
        Self::Inquire(inquiry.read)
    }
}

/// An [`Inquiry`] without the type of its answer, so that it fits in a [`Command`].
#[derive(Clone)]
pub struct AnyInquiry(Arc<Read>);

type Read = dyn Fn(&Shard, Moment) -> Reply + Send + Sync;

impl AnyInquiry {
    pub(super) fn answer(&self, shard: &Shard, now: Moment) -> Reply {
        (self.0)(shard, now)
    }
}

impl fmt::Debug for AnyInquiry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("AnyInquiry").finish_non_exhaustive()
    }
}

/// All that one session publishes and subscribes to.
#[derive(Debug, Default)]
pub struct Holdings {
    pub published: Vec<(ServiceKey, Instance)>,
    pub subscribed: Vec<ServiceKey>,
}

impl Shard {
    /// Returns `None` if there is no such service.
    pub fn outline(&self, service: &ServiceKey) -> Option<Outline> {
        self.store.outline(service)
    }

    /// Returns `None` if there is no such service, or if it has more than `instances_max`
    /// instances. The instances are not sorted, so that the calling thread bears that cost.
    pub fn describe(&self, service: &ServiceKey, instances_max: usize) -> Option<Description> {
        self.store.describe(service, instances_max)
    }

    /// Runs one step of a search, and keeps the first `keep` services that it finds. If there may
    /// be more, it also returns the value of `after` for the next step.
    pub fn search(
        &self,
        search: &Search,
        after: Option<&ServiceKey>,
        keep: usize,
    ) -> (ServicePage, Option<ServiceKey>) {
        self.store.search(search, after, SEARCH_STEP, keep)
    }

    /// The service's instances, each with what keeps it registered. Instances that sessions on
    /// other nodes hold are left out.
    pub fn publishers(&self, service: &ServiceKey) -> Vec<(Holder, Instance)> {
        self.store.publishers(service)
    }

    /// The sessions on this node that subscribe to `service`.
    pub fn subscribers(&self, service: &ServiceKey) -> Vec<(SessionId, Filter)> {
        self.feeds.subscribers(service)
    }

    pub fn holdings(&self, session: SessionId) -> Holdings {
        Holdings {
            published: self.publishers.published_by(&self.store, session),
            subscribed: self.feeds.subscribed_by(session),
        }
    }

    /// The services whose key is that of `service` in any letter case.
    pub fn spellings(&self, service: &ServiceKey) -> Vec<ServiceKey> {
        self.store.spellings(service)
    }

    /// Whether a service in the same group has a name that ends in a dot and the name of `service`,
    /// in any letter case.
    pub fn is_suffix(&self, service: &ServiceKey) -> bool {
        self.store.is_suffix(service)
    }

    /// Runs one step of `query`. The excerpt says which span of time is still unread.
    pub fn history(&self, query: &Query) -> Excerpt {
        self.history.read(query)
    }

    pub fn census(&self) -> Census {
        Census {
            subscriptions: self.feeds.subscription_count(),
            pushes_owed: self.feeds.owed_count(),
            ..self.store.census()
        }
    }

    /// The writes that remove some of the overlays that have outlived their instances.
    pub fn expired_overlays(&self, now: Moment) -> Vec<Write> {
        self.store.expired_overlays(now, EXPIRED_OVERLAYS_MAX)
    }
}
