//! What a front thread tracks for one connected client. Like a shard, it is told the time.

mod fuzzy;
mod liveness;
mod window;

pub use fuzzy::{FuzzyPush, FuzzyWatches};
pub use liveness::{Liveness, Verdict};
pub use window::{ACK_TIMEOUT, Parcel, Window};
