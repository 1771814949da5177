//! Who changed what, and why: Nacos's trace events, as a bounded log in each shard.
//!
//! A change is recorded only on the node that made it, because no other knows its author and
//! reason.

mod event;
mod log;

pub use event::{Author, Detail, Event, EventKind, Reason};
pub(crate) use log::EventLog;
pub use log::{Excerpt, Order, Query};
