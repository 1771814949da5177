//! What goes into a shard and what comes out.

use std::ops::Deref;
use std::time::Duration;

use rollcall_model::{Address, Filter, Group, Instance, ServiceKey, SessionId, Switches};
use smallvec::SmallVec;

use super::{Answer, Inquiry};
use crate::durable::Fact;
use crate::history::{Event, Reason};
use crate::push::StampedList;
use crate::store::{Lookup, ServicePage};

/// What one session publishes in one service: usually a single instance. They are in order of
/// address, and of several with one address the last counts.
#[derive(Clone, Debug, Default)]
pub struct Instances(SmallVec<[Instance; 1]>);

impl FromIterator<Instance> for Instances {
    fn from_iter<I: IntoIterator<Item = Instance>>(instances: I) -> Self {
        let mut instances = SmallVec::<[_; 1]>::from_iter(instances);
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

/// Pairs a reply with its command. The shard only hands it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    pub front: u16,
    pub call: usize,
}

/// An operation on one shard. Its arguments were validated when they were made, so the one way
/// to fail is [`Reply::Persistent`].
#[derive(Clone, Debug)]
pub enum Command {
    /// Replaces all that `session` publishes in `service`. No instances means deregister.
    /// Replies [`Reply::Replaced`], as does the next.
    Publish {
        session: SessionId,
        service: ServiceKey,
        instances: Instances,
    },
    /// Ends all that `session` publishes in `service`. If that is nothing, its client may have
    /// just changed node, and what it left at `address` on the other one ends instead.
    Withdraw {
        session: SessionId,
        service: ServiceKey,
        address: Address,
    },
    /// Reports that the client of a doubted session has answered.
    ConfirmAlive {
        session: SessionId,
    },
    /// Ends the session's subscriptions, and sooner or later its instances.
    Disconnect {
        session: SessionId,
        close_reason: CloseReason,
    },
    /// Registers an instance on a lease, which lasts while beats arrive.
    Register {
        service: ServiceKey,
        instance: Instance,
    },
    /// Ends a lease. What sessions publish at the address stays.
    Deregister {
        service: ServiceKey,
        address: Address,
    },
    /// Renews a lease, or registers `fallback` if there is none. Replies [`Reply::Beat`].
    Beat {
        service: ServiceKey,
        address: Address,
        fallback: Option<Instance>,
    },
    /// Replaces the session's subscription to `service`. Replies [`Reply::List`].
    Subscribe {
        session: SessionId,
        service: ServiceKey,
        filter: Filter,
    },
    /// Ends the subscription, whatever its filter.
    Unsubscribe {
        session: SessionId,
        service: ServiceKey,
    },
    /// Pushes the current list again to a subscriber that did not acknowledge it.
    Resend {
        session: SessionId,
        service: ServiceKey,
    },
    /// Makes no push of `service` for the calling thread until `delay` has passed. Its subscribers
    /// then get the current list, if they have missed any.
    DeferPushes {
        service: ServiceKey,
        delay: Duration,
    },
    /// Replies [`Reply::List`].
    Query {
        service: ServiceKey,
        filter: Filter,
    },
    /// Replies [`Reply::Lookup`].
    Lookup {
        service: ServiceKey,
        address: Address,
    },
    /// Replies [`Reply::Services`] with the shard's first `limit` services in `group`.
    ListServices {
        group: Group,
        limit: usize,
    },
    /// Replies [`Reply::Answer`].
    Inquire(Inquiry),
    /// Takes in durable data that the log has committed.
    Facts(Vec<(ServiceKey, Fact)>),
    Switches(Box<Switches>),
    /// Adds to the history what this node has had the log commit.
    Record(Vec<Event>),
    /// Sets whether the calling thread hears of services that get their first instance or lose
    /// their last.
    WatchPopulation(bool),
    /// Beats may have been turned away until now, so silence so far does not count.
    ExcuseSilence,
    /// Takes the services that have neither instances nor settings off the list at once.
    UnlistEmptyServices,
    /// Gives back the memory of tables that were once much fuller.
    Shrink,
}

impl Command {
    /// The reason for whatever it changes, or `None` if that is recorded otherwise.
    pub(super) fn reason(&self) -> Option<Reason> {
        match self {
            Self::Facts(_) => None,
            Self::Disconnect { .. } => Some(Reason::Disconnect),
            Self::Beat { .. } => Some(Reason::Beat),
            _ => Some(Reason::Request),
        }
    }
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    /// The client closed it, or died. Its instances go without a wait.
    Closed,
    /// The client fell silent. Its instances go once it is known not to be on another node.
    Silent,
    /// The client was asked to move, and has connected to another node. Its instances wait until it
    /// has had time to register them there.
    Moving,
    /// This node has closed it, and the client has yet to find another. Its instances wait for the
    /// grace period.
    Evicted,
}

/// The answer to a [`Command`].
#[derive(Debug)]
pub enum Reply {
    Done,
    /// How many instances the session had published in the service before.
    Replaced(usize),
    /// The interval at which to beat, or `None` if there is no such lease.
    Beat(Option<Duration>),
    List(StampedList),
    Lookup(Lookup),
    Services(ServicePage),
    /// The service takes no ephemeral instance.
    Persistent(ServiceKey),
    Answer(Answer),
}
