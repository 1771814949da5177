//! How a change in the store becomes a list that a subscriber receives.
//!
//! On the shard, a feed turns one service's changes into stamped lists, and decides when to push
//! them. On the thread that serves a client, a [`Window`] holds that client's pushes until they are
//! acknowledged. Both are state machines that are told the time.

mod backlog;
mod feed;
mod feeds;
mod fuzzy;
mod list;
mod shared;
mod window;

pub(crate) use feed::Size;
pub(crate) use feeds::Feeds;
pub use fuzzy::{FuzzyPush, FuzzyWatches};
pub use list::{Encoder, ListContent, StampedList};
use rollcall_model::SessionId;
pub use shared::SharedPush;
pub use window::{ACK_TIMEOUT, Window};

use crate::time::Moment;

/// A list, and the sessions to send it to.
#[derive(Debug)]
pub struct Push {
    pub list: StampedList,
    /// The sessions in ascending order, so that those of one front thread are adjacent.
    pub sessions: Vec<SessionId>,
    /// The time of the earliest change that the push reports, or `None` if it only repeats the
    /// list.
    pub changed_at: Option<Moment>,
    /// Whether the service keeps changing, so that this push comes within the gap that follows its
    /// earlier pushes.
    pub is_churning: bool,
}
