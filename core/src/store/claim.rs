//! What nodes say about an address, and the rule for what is listed there.
//!
//! The rule looks at nothing but the claims, so nodes that hold the same claims list the same.

use rollcall_model::{Instance, Origin, SessionId};

use super::ServiceId;
use crate::time::Moment;

/// What a claim says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub(crate) enum ClaimKind {
    /// A client that is connected to the origin has registered the address.
    Session,
    /// The client's connection has closed, and the client may be on its way to another node. The
    /// address stays listed meanwhile.
    Parked,
    /// The address was registered over HTTP, and the origin hears its beats.
    Lease,
    /// A retraction: a connection has let the address go. It covers the earlier claims of
    /// connections to other nodes, which may be the same client's.
    SessionEnded,
    /// A retraction: the address was deregistered over HTTP, or its lease has expired.
    LeaseEnded,
}

impl ClaimKind {
    pub(crate) fn is_retraction(self) -> bool {
        matches!(self, Self::SessionEnded | Self::LeaseEnded)
    }
}

/// The part of a claim that is replicated. It never changes: a new claim replaces it.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) kind: ClaimKind,
    /// Orders the claims on an address. It is the date in microseconds, raised if need be above
    /// every claim that the writer could see there.
    pub(crate) stamp: u64,
    /// For a session, the latest stamp at which its client is known to have been there. For a
    /// retraction, the date on which it was made.
    pub(crate) as_of: u64,
    /// The registered instance. In a retraction, only its address has a meaning.
    pub(crate) instance: Instance,
}

impl Record {
    pub(crate) fn new(kind: ClaimKind, stamp: u64, instance: Instance) -> Self {
        Self { kind, stamp, as_of: stamp, instance }
    }
}

/// What ends a claim.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Hold {
    /// The claim was made by another origin, and only that origin ends it.
    Peer,
    /// The claim lasts as long as this session.
    Session(SessionId),
    /// The shard looks at the claim at `due`. A parked claim or a retraction then ends, and a lease
    /// is checked for missed beats.
    Timer {
        /// For a lease, when its last beat arrived.
        heard_at: Moment,
        due: Moment,
    },
}

impl Hold {
    pub(super) fn due(self) -> Option<Moment> {
        match self {
            Self::Timer { due, .. } => Some(due),
            Self::Peer | Self::Session(_) => None,
        }
    }
}

/// One origin's statement about one address in a service.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) service: ServiceId,
    pub(crate) origin: Origin,
    /// The version of its origin's ledger that added the claim.
    pub(crate) seq: u64,
    pub(crate) record: Record,
    pub(crate) hold: Hold,
    /// Whether this is the claim that has been elected for its address.
    pub(crate) listed: bool,
}

const _: () = assert!(size_of::<Claim>() <= 72, "a node holds millions of these");

impl Claim {
    /// Whether this is a retraction that keeps `other` off the list.
    pub(crate) fn retracts(&self, other: &Self) -> bool {
        match (self.record.kind, other.record.kind) {
            (ClaimKind::LeaseEnded, ClaimKind::Lease) => self.record.stamp > other.record.stamp,
            // An origin knows its own connections, and ends their claims itself.
            (ClaimKind::SessionEnded, ClaimKind::Session) if self.origin == other.origin => false,
            (ClaimKind::SessionEnded, ClaimKind::Session | ClaimKind::Parked) => {
                self.record.stamp > other.record.as_of
            }
            _ => false,
        }
    }

    /// Of the claims on an address, the one with the highest rank is listed. Copies of one lease
    /// have the same stamp, and a healthy copy wins, so the instance is healthy if any node hears
    /// its beats.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (self.record.stamp, self.record.instance.is_healthy(), self.origin, self.seq)
    }
}
