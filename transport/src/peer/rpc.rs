//! Requests between nodes, sent straight or relayed by other nodes where a link is cut.
//!
//! A relayed call names its whole path. Each node on the path takes the next one off it, and passes
//! the call on over its own link to that node.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::BoxFuture;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

/// How long a call may still finish on a route that has been replaced. The old route may work yet,
/// as when a cut link has come back and the call is on its way through a relay.
const REPLACED_ROUTE_WAIT: Duration = Duration::from_millis(100);

/// A call of up to this size fails when its route is replaced, so that the caller can try the new
/// one. A larger call, which is a snapshot, keeps its route until a connection on it ends. If it
/// started again whenever a link came and went, it might never get through.
const RESTARTABLE_BYTES_MAX: usize = 4 * 1024 * 1024;

/// The topic of a call that is to be passed on. Its body is the next node, a topic and a body.
const RELAY: u8 = u8::MAX;

/// The part of the other node that answers a call.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// The durable store, for Raft's messages and the requests that go to its leader.
    Durable,
    /// The part that answers a question which is put to every node.
    ScatterGather,
}

const TOPICS: usize = 2;

/// Why a call has no answer.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Nothing was sent.
    #[error("the node is out of reach")]
    Unreachable,
    /// The call may have been sent, and the other node may have acted on it.
    #[error("the node did not answer")]
    Unanswered,
}

/// A connection that carries calls to one peer, which hands them to [`PeerRpc::answer`].
pub trait Link: Debug + Send + Sync {
    /// Sends `parts` as one body. Gives `None` if the connection ends or the peer does not answer.
    fn call(&self, topic: u8, parts: Vec<Bytes>) -> BoxFuture<'_, Option<Bytes>>;
}

/// The way to one node.
#[derive(Clone, Debug)]
pub struct PeerRoute {
    /// The link to the first node of the path.
    pub link: Arc<dyn Link>,
    /// The nodes that a call passes, ending with the one that it is for.
    pub path: Vec<u32>,
}

impl PartialEq for PeerRoute {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.link, &other.link) && self.path == other.path
    }
}

/// Makes and takes calls, on any thread.
#[derive(Debug)]
pub struct PeerRpc {
    /// The route to each node that is in reach.
    routes: watch::Sender<BTreeMap<u32, PeerRoute>>,
    /// A queue for each topic. The links' limit on concurrent calls bounds these queues.
    inboxes: [(flume::Sender<Incoming>, flume::Receiver<Incoming>); TOPICS],
}

/// A call from a peer. Dropping it leaves the call unanswered.
#[derive(Debug)]
pub struct Incoming {
    /// What the caller has sent.
    pub body: Bytes,
    answer: oneshot::Sender<Bytes>,
}

impl Incoming {
    /// Sends `body` back to the caller.
    pub fn answer(self, body: Bytes) {
        // This fails only if the caller has given up.
        let _ = self.answer.send(body);
    }
}

impl Default for PeerRpc {
    fn default() -> Self {
        Self {
            routes: watch::Sender::default(),
            inboxes: std::array::from_fn(|_| flume::unbounded()),
        }
    }
}

impl PeerRpc {
    /// Calls `node` with `parts` as one body. The call waits for as long as its route lasts, so the
    /// caller should set a timeout.
    pub async fn call(
        &self,
        node: u32,
        topic: Topic,
        parts: impl IntoIterator<Item = Bytes>,
    ) -> Result<Bytes, CallError> {
        let mut routes = self.routes.subscribe();
        let route = routes.borrow().get(&node).cloned().ok_or(CallError::Unreachable)?;
        let (topic, head) = address(topic, &route.path);
        let parts = Vec::from_iter(head.into_iter().chain(parts));
        let is_restartable = parts.iter().map(Bytes::len).sum::<usize>() <= RESTARTABLE_BYTES_MAX;
        let exchange = route.link.call(topic, parts);
        let replaced = async {
            drop(routes.wait_for(|routes| routes.get(&node) != Some(&route)).await);
            sleep(REPLACED_ROUTE_WAIT).await;
        };
        tokio::select! {
            biased;
            answer = exchange => answer.ok_or(CallError::Unanswered),
            () = replaced, if is_restartable => Err(CallError::Unanswered),
        }
    }

    /// The calls that peers make on `topic`.
    pub fn incoming(&self, topic: Topic) -> flume::Receiver<Incoming> {
        self.inboxes[topic as usize].1.clone()
    }

    /// Handles a call that has come over a link.
    pub async fn answer(&self, topic: u8, body: Bytes) -> Option<Bytes> {
        if topic == RELAY {
            return self.relay(body).await;
        }
        let (inbox, _) = self.inboxes.get(usize::from(topic))?;
        let (answer, answered) = oneshot::channel();
        inbox.send(Incoming { body, answer }).ok()?;
        answered.await.ok()
    }

    /// Replaces the routes to all nodes. A node that has none is out of reach.
    pub fn set_routes(&self, new: BTreeMap<u32, PeerRoute>) {
        self.routes.send_if_modified(|routes| {
            let has_changed = *routes != new;
            *routes = new;
            has_changed
        });
    }

    async fn relay(&self, mut body: Bytes) -> Option<Bytes> {
        let next = body.try_get_u32_le().ok()?;
        let topic = body.try_get_u8().ok()?;
        // A relay uses only its own link, so that no call can go round in a circle.
        let route =
            self.routes.borrow().get(&next).filter(|route| route.path == [next]).cloned()?;
        route.link.call(topic, vec![body]).await
    }
}

/// The topic for the first link of `path`, and what has to precede the body for the relays.
fn address(topic: Topic, path: &[u32]) -> (u8, Option<Bytes>) {
    let [_, relays @ .., last] = path else { return (topic as u8, None) };
    let mut head = Vec::new();
    for &relay in relays {
        head.put_u32_le(relay);
        head.put_u8(RELAY);
    }
    head.put_u32_le(*last);
    head.put_u8(topic as u8);
    (RELAY, Some(head.into()))
}
