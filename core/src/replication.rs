//! Copies a shard's claims to the other nodes, and to the journal that a restart reads.
//!
//! Each origin writes only its own ledgers, and every node keeps a copy of every ledger.
//!
//! | Frame | When | What |
//! |---|---|---|
//! | Deltas | At once, to all | The sender's own changes |
//! | Digest | Every second, to all | Its version of every ledger, and when it last heard of each origin |
//! | Ask, Piece | When a delta or digest shows a gap | One slot, from whichever peer is ahead |
//! | Beats, Renewed | Every tick, to a lease's origin | Beats that came to the sender |
//!
//! Any frame may be lost, late or repeated. `docs/replication.md` has the reasoning and a worked
//! example, and `docs/glossary.md` defines the words.

mod beats;
mod frame;
mod journal;
mod origins;
mod readiness;
mod repair;
mod replica;
mod trust;
mod wire;

use std::time::Duration;

pub(crate) use beats::{Beats, Relayed};
use bytes::Bytes;
pub use frame::{FRAME_BYTES_MAX, FRAME_VERSION, FrameError, slots_of_frame};
pub use journal::JournalRecord;
pub(crate) use origins::{Origins, PRESENT_FOR};
pub(crate) use replica::Replica;
use rollcall_model::Origin;

/// How long a client has to register again after its node has died or has closed its connection.
/// Its instances stay listed meanwhile.
pub const GRACE: Duration = Duration::from_secs(30);
/// How long a node that hears no majority keeps the claims of the nodes that it cannot hear. It
/// waits longer than [`GRACE`] because it is probably the one that is cut off.
pub const HOLD: Duration = Duration::from_secs(180);

/// A shard's connection to the other nodes. A link may lose, delay and repeat frames.
pub trait Link {
    /// Sends `frame` to the peer `to`, or to every peer if `to` is `None`.
    fn send(&mut self, to: Option<Origin>, frame: Bytes);

    /// Returns the next event that is waiting, without blocking.
    fn receive(&mut self) -> Option<LinkEvent>;
}

/// What a [`Link`] tells a shard.
#[derive(Clone, Debug)]
pub enum LinkEvent {
    /// The cluster is meant to have this many nodes, this one included.
    Members(usize),
    /// Frames can now reach this peer.
    Connected(Origin),
    /// A frame that concerns some of the shard's slots. The link has checked only its header.
    Frame { from: Origin, frame: Bytes },
}
