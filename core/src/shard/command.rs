//! What goes into a shard.

use std::time::Duration;

use rollcall_model::{Address, ServiceKey, SessionId, Switches};

use super::inquiry::AnyInquiry;
use super::request::{Beat, ListServices, Lookup, Publish, Query, Register, Subscribe, Withdraw};
use crate::durable::Fact;
use crate::history::{Event, Reason};

/// Says whom a reply is for. The shard returns the ticket of a command with its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// The front thread that sent the command.
    pub front: u16,
    /// That thread's number for the call.
    pub call: usize,
}

/// An operation on one shard. Its arguments were validated when they were made, so the only way in
/// which it can fail is [`PersistentService`](super::PersistentService).
///
/// The variants up to `Inquire` each hold a [`Request`](super::Request), which returns a value. The
/// reply to any other is [`Reply::Done`](super::Reply::Done).
#[derive(Clone, Debug)]
pub enum Command {
    Publish(Publish),
    Withdraw(Withdraw),
    Register(Register),
    Beat(Beat),
    Subscribe(Subscribe),
    Query(Query),
    Lookup(Lookup),
    ListServices(ListServices),
    Inquire(AnyInquiry),
    /// Reports that the client of a suspected session has answered its ping.
    ConfirmAlive {
        session: SessionId,
    },
    /// Ends the session's subscriptions. `close_reason` decides how soon its instances end.
    Disconnect {
        session: SessionId,
        close_reason: CloseReason,
    },
    /// Ends a lease. What sessions publish at the address stays.
    Deregister {
        service: ServiceKey,
        address: Address,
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
    /// Makes no push of `service` for the calling thread until `delay` has passed. That thread's
    /// subscribers then get the current list, if they have missed any.
    DeferPushes {
        service: ServiceKey,
        delay: Duration,
    },
    /// Takes in durable data that the Raft log has committed.
    Facts(Vec<(ServiceKey, Fact)>),
    /// Replaces the operators' switches, such as those that turn off pushes or health checks.
    Switches(Box<Switches>),
    /// Adds to the history the durable writes that this node has proposed and seen committed.
    Record(Vec<Event>),
    /// Sets whether the calling thread hears of services that get their first instance or lose
    /// their last. Fuzzy watches need that.
    WatchPopulation(bool),
    /// Makes every lease count its silence from now, because the node may have refused beats.
    ExcuseSilence,
    /// Takes the services that have neither instances nor settings off the list at once.
    UnlistEmptyServices,
    /// Gives back the memory of tables that were once much fuller.
    Shrink,
}

impl Command {
    /// The reason that the history gives for the command's changes. Facts have none, because the
    /// node that proposed the write records it with [`Command::Record`].
    pub(super) fn reason(&self) -> Option<Reason> {
        match self {
            Self::Facts(_) => None,
            Self::Disconnect { .. } => Some(Reason::Disconnect),
            Self::Beat(_) => Some(Reason::Beat),
            _ => Some(Reason::Request),
        }
    }
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    /// The client closed the connection, or died. Its instances go without a wait.
    Closed,
    /// The client fell silent. Its instances go once it is known not to be on another node.
    Silent,
    /// The client was asked to move, and has connected to another node. Its instances wait until it
    /// has had time to register them there.
    Moving,
    /// This node has closed the connection, and the client has yet to find another node. Its
    /// instances wait for the grace period.
    Evicted,
}
