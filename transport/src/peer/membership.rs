//! What the link needs from the part of a node that keeps track of the cluster.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::LocalBoxStream;
use rollcall_model::Origin;
use rollcall_wire::Endpoint;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Link;

/// How often a node sends each peer its status.
pub const STATUS_INTERVAL: Duration = Duration::from_millis(200);
/// How often [`Membership::review`] is to be called.
pub const REVIEW_INTERVAL: Duration = Duration::from_millis(100);

/// What a node tells a peer about itself: first on each connection, and then at intervals.
pub trait PeerStatus: Serialize + DeserializeOwned {
    /// The run of the node that has sent this status.
    fn origin(&self) -> Origin;
    /// Where the sender says that it is reached.
    fn address(&self) -> &Endpoint;
}

/// Knows which nodes the cluster has, and which are in reach. The link tells it what it hears.
pub trait Membership: 'static {
    /// What nodes tell each other about themselves.
    type Status: PeerStatus;

    /// This run of this node.
    fn origin(&self) -> Origin;
    /// Takes the other entries of the list of members.
    fn set_members(&mut self, list: &[Endpoint]);
    /// How many nodes the cluster is meant to have. Two names for one node count once.
    fn member_count(&self) -> usize;
    /// Notes that the sender of `status` is at `address`. The sender may be this node itself, under
    /// another name.
    fn set_occupant(&mut self, address: &Endpoint, status: &Self::Status);
    /// Takes a status that has come over `link`.
    fn handle_status(&mut self, status: Self::Status, link: Arc<dyn Link>);
    /// Forgets a peer whose last connection has ended.
    fn remove(&mut self, origin: Origin);
    /// Looks for links that have fallen silent.
    fn review(&mut self);
    /// The status to send to a peer. `receiver` is `None` until that peer's first status has
    /// arrived.
    fn status_for(&self, receiver: Option<Origin>) -> Self::Status;
    /// Yields at once, and then whenever peers should get a status before the next interval.
    fn status_changes(&self) -> LocalBoxStream<'static, ()>;
}
