//! The commands that return a value, each with the type of that value.
//!
//! A request travels to its shard as a [`Command`], and its response comes back as a `Reply`.
//! Those two enums let one queue carry every kind without an allocation. [`Request::Response`] ties
//! the two ends together: the shard has to produce that type, and the caller receives it.

use std::ops::Deref;
use std::time::Duration;

use rollcall_model::{Address, Filter, Group, Instance, ServiceKey, SessionId};
use smallvec::SmallVec;

use super::Command;
use super::reply::{PersistentService, Response};
use crate::push::StampedList;
use crate::store::{self, ServicePage};

/// A command whose response has a known type.
pub trait Request: Into<Command> {
    type Response: Response;
}

/// The caller of a plain command learns only that the shard has applied it.
impl Request for Command {
    type Response = ();
}

/// Declares the response of each request. The request's variant of [`Command`] has the same name.
macro_rules! responses {
    ($($request:ident => $response:ty,)*) => {$(
        impl Request for $request {
            type Response = $response;
        }

        impl From<$request> for Command {
            fn from(request: $request) -> Self {
                Self::$request(request)
            }
        }
    )*};
}

responses! {
    Publish => Result<usize, PersistentService>,
    Withdraw => usize,
    Register => Result<(), PersistentService>,
    Beat => Result<Option<Duration>, PersistentService>,
    Subscribe => StampedList,
    Query => StampedList,
    Lookup => store::Lookup,
    ListServices => ServicePage,
}

/// Replaces all that `session` publishes in `service`. An empty batch deregisters. The response is
/// the number of instances that the session had there before.
#[derive(Clone, Debug)]
pub struct Publish {
    pub session: SessionId,
    pub service: ServiceKey,
    pub instances: Instances,
}

/// Ends all that `session` publishes in `service`. The response is the number of those instances.
///
/// If there are none, the client may have just come from another node. What it left at `address`
/// on that node then ends instead.
#[derive(Clone, Debug)]
pub struct Withdraw {
    pub session: SessionId,
    pub service: ServiceKey,
    pub address: Address,
}

/// Registers an instance on a lease, which lasts while beats arrive.
#[derive(Clone, Debug)]
pub struct Register {
    pub service: ServiceKey,
    pub instance: Instance,
}

/// Renews the lease on `address`, or registers `fallback` if there is no such lease. The response
/// is the interval at which to beat, or `None` if there is neither a lease nor a fallback.
#[derive(Clone, Debug)]
pub struct Beat {
    pub service: ServiceKey,
    pub address: Address,
    pub fallback: Option<Instance>,
}

/// Subscribes `session` to `service`, replacing any earlier filter, and reads the current list.
#[derive(Clone, Debug)]
pub struct Subscribe {
    pub session: SessionId,
    pub service: ServiceKey,
    pub filter: Filter,
}

/// Reads the current list.
#[derive(Clone, Debug)]
pub struct Query {
    pub service: ServiceKey,
    pub filter: Filter,
}

impl From<Subscribe> for Query {
    fn from(Subscribe { service, filter, .. }: Subscribe) -> Self {
        Self { service, filter }
    }
}

/// Reads the instance that is listed at one address.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub service: ServiceKey,
    pub address: Address,
}

/// Reads the names of the shard's first `limit` services in `group`.
#[derive(Clone, Debug)]
pub struct ListServices {
    pub group: Group,
    pub limit: usize,
}

/// What one session publishes in one service, which is usually a single instance. The instances are
/// sorted by address. If a batch names an address twice, the later instance counts.
#[derive(Clone, Debug, Default)]
pub struct Instances(SmallVec<[Instance; 1]>);

impl FromIterator<Instance> for Instances {
    fn from_iter<I: IntoIterator<Item = Instance>>(instances: I) -> Self {
        let mut instances = SmallVec::<[_; 1]>::from_iter(instances);
        // The sort is stable and `dedup_by` keeps the first of a run, so reversing keeps the last.
        instances.reverse();
        instances.sort_by(|a, b| a.address().cmp(b.address()));
        instances.dedup_by(|a, b| a.address() == b.address());
        Self(instances)
    }
}

impl Deref for Instances {
    type Target = [Instance];

    fn deref(&self) -> &[Instance] {
        &self.0
    }
}
