//! What nodes say about an address, and the rule for what is listed there.
//!
//! The rule looks at nothing but the claims, so nodes that hold the same claims list the same.

use rollcall_model::{Instance, Origin, SessionId};

use super::ServiceId;
use crate::time::Moment;

/// What a claim says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub(crate) enum ClaimKind {
    /// A connection to the origin holds the address.
    Session,
    /// One did, and its client has been sent to another node.
    Parked,
    /// The address was registered over HTTP, and the origin hears its beats.
    Lease,
    /// A retraction: a connection let the address go, so earlier ones elsewhere are past.
    SessionEnded,
    /// A retraction: the address was deregistered over HTTP.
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
    /// Orders the claims on an address: a hybrid of the clock and of the claims that the writer
    /// could see there.
    pub(crate) stamp: u64,
    /// For a session, the latest stamp at which its client is known to have been there. For a
    /// retraction, the date on which it was made.
    pub(crate) as_of: u64,
    /// A retraction's has only the address.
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
    /// Its origin, which is another.
    Peer,
    Session(SessionId),
    /// A look at it when `due` comes.
    Timer {
        heard_at: Moment,
        due: Moment,
    },
}

#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) service: ServiceId,
    pub(crate) origin: Origin,
    /// Its number in its origin's ledger.
    pub(crate) seq: u64,
    pub(crate) record: Record,
    pub(crate) hold: Hold,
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

    /// The highest is listed. Copies of one lease are healthy if any node hears the beats.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (self.record.stamp, self.record.instance.is_healthy(), self.origin, self.seq)
    }
}
