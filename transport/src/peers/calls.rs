//! Requests between nodes. Each has a QUIC stream of its own, so a large one delays no other.
//!
//! A request or an answer is its body, a byte for the topic and the body's length. A stream that
//! is dropped halfway seems to end well, and only that tail tells the difference.

use std::collections::BTreeMap;

use bytes::Bytes;
use quinn::{Connection, RecvStream, SendStream};
use tokio::sync::watch;
use tokio::task::spawn_local;

/// The largest is a snapshot of all durable data.
const BODY_BYTES_MAX: usize = 4 << 30;
/// Below that of the stream with the shards' frames, which subscribers are waiting for.
const PRIORITY: i32 = -1;

/// Who takes a call on the other node.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Durable,
    Survey,
}

const TOPICS: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Nothing was sent.
    #[error("the node is out of reach")]
    Unreachable,
    #[error("the node did not answer")]
    Unanswered,
}

/// Makes and takes calls, on any thread.
#[derive(Debug)]
pub struct Calls {
    /// By node.
    links: watch::Sender<BTreeMap<u32, Connection>>,
    /// QUIC's limit on open streams bounds them.
    inboxes: [(flume::Sender<Incoming>, flume::Receiver<Incoming>); TOPICS],
}

/// A call from a peer. Dropping it leaves the call unanswered.
#[derive(Debug)]
pub struct Incoming {
    pub body: Bytes,
    answer: SendStream,
}

impl Default for Calls {
    fn default() -> Self {
        Self {
            links: watch::Sender::default(),
            inboxes: std::array::from_fn(|_| flume::unbounded()),
        }
    }
}

impl Calls {
    /// Sends `parts` as one body. It waits for as long as the link lasts, so give it a timeout.
    pub async fn call(
        &self,
        node: u32,
        topic: Topic,
        parts: impl IntoIterator<Item = Bytes>,
    ) -> Result<Bytes, CallError> {
        let mut links = self.links.subscribe();
        let link = links.borrow().get(&node).cloned().ok_or(CallError::Unreachable)?;
        let mut chunks = seal(topic as u8, parts);
        let exchange = async {
            let (mut request, mut answer) = link.open_bi().await.ok()?;
            request.set_priority(PRIORITY).ok()?;
            request.write_all_chunks(&mut chunks).await.ok()?;
            request.finish().ok()?;
            read(&mut answer).await
        };
        // A node that has restarted will never answer on its old link.
        let is_replaced = |links: &BTreeMap<u32, Connection>| {
            links.get(&node).is_none_or(|current| current.stable_id() != link.stable_id())
        };
        tokio::select! {
            answer = exchange => answer.map(|(_, body)| body).ok_or(CallError::Unanswered),
            _ = links.wait_for(is_replaced) => Err(CallError::Unanswered),
        }
    }

    /// The calls that peers make on `topic`.
    pub fn incoming(&self, topic: Topic) -> flume::Receiver<Incoming> {
        self.inboxes[topic as usize].1.clone()
    }

    pub(super) fn set_links(&self, links: BTreeMap<u32, Connection>) {
        self.links.send_replace(links);
    }

    /// Takes the calls on `link` until it ends.
    pub(super) async fn serve(&self, link: &Connection) -> quinn::ConnectionError {
        loop {
            match link.accept_bi().await {
                Ok((answer, request)) => {
                    let inboxes = self.inboxes.each_ref().map(|(inbox, _)| inbox.clone());
                    spawn_local(receive(request, answer, inboxes));
                }
                Err(error) => return error,
            }
        }
    }
}

async fn receive(
    mut request: RecvStream,
    answer: SendStream,
    inboxes: [flume::Sender<Incoming>; TOPICS],
) -> Option<()> {
    let (topic, body) = read(&mut request).await?;
    answer.set_priority(PRIORITY).ok()?;
    inboxes.get(usize::from(topic))?.send(Incoming { body, answer }).ok()
}

fn seal(topic: u8, parts: impl IntoIterator<Item = Bytes>) -> Vec<Bytes> {
    let mut chunks = Vec::from_iter(parts);
    let length = chunks.iter().map(|part| part.len() as u64).sum::<u64>();
    chunks.push([&[topic][..], &length.to_le_bytes()].concat().into());
    chunks
}

async fn read(stream: &mut RecvStream) -> Option<(u8, Bytes)> {
    let message = Bytes::from(stream.read_to_end(BODY_BYTES_MAX).await.ok()?);
    let (body, &[topic, length @ ..]) = message.split_last_chunk::<9>()?;
    (u64::from_le_bytes(length) == body.len() as u64).then(|| (topic, message.slice_ref(body)))
}

impl Incoming {
    pub async fn answer(mut self, body: Bytes) {
        // This fails only if the caller has given up. Dropping the stream ends it.
        let _ = self.answer.write_all_chunks(&mut seal(0, [body])).await;
    }
}
