//! Carries calls over a QUIC connection. Each call has its own stream, so a large one delays no
//! other.
//!
//! A request or an answer is its body, followed by a byte for the topic and by the body's length. A
//! stream that its writer drops halfway ends like a complete one, so the reader checks that tail.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use quinn::{Connection, ConnectionError, RecvStream, SendStream};
use tokio::task::spawn_local;

use super::{Link, PeerRpc};

/// The largest body is a snapshot of all durable data.
const BODY_BYTES_MAX: usize = 4 << 30;
/// Calls yield to the stream of the shards' frames, because subscribers are waiting for those.
const PRIORITY: i32 = -1;

impl Link for Connection {
    fn call(&self, topic: u8, parts: Vec<Bytes>) -> BoxFuture<'_, Option<Bytes>> {
        Box::pin(async move {
            let (request, mut answer) = self.open_bi().await.ok()?;
            write(request, topic, parts).await?;
            read(&mut answer).await.map(|(_, body)| body)
        })
    }
}

/// Takes the calls on `connection` until it ends.
pub(super) async fn serve(connection: &Connection, rpc: &Arc<PeerRpc>) -> ConnectionError {
    loop {
        match connection.accept_bi().await {
            Ok((answer, request)) => drop(spawn_local(serve_one(request, answer, rpc.clone()))),
            Err(error) => return error,
        }
    }
}

async fn serve_one(mut request: RecvStream, answer: SendStream, rpc: Arc<PeerRpc>) -> Option<()> {
    let (topic, body) = read(&mut request).await?;
    let body = tokio::select! {
        body = rpc.answer(topic, body) => body?,
        // The caller has given up, so a relay need not wait for the next node either.
        _ = answer.stopped() => return None,
    };
    write(answer, 0, vec![body]).await
}

async fn write(mut stream: SendStream, topic: u8, mut parts: Vec<Bytes>) -> Option<()> {
    let length = parts.iter().map(|part| part.len() as u64).sum::<u64>();
    parts.push([&[topic][..], &length.to_le_bytes()].concat().into());
    stream.set_priority(PRIORITY).ok()?;
    stream.write_all_chunks(&mut parts).await.ok()?;
    stream.finish().ok()
}

async fn read(stream: &mut RecvStream) -> Option<(u8, Bytes)> {
    let message = Bytes::from(stream.read_to_end(BODY_BYTES_MAX).await.ok()?);
    let (body, &[topic, length @ ..]) = message.split_last_chunk::<9>()?;
    (u64::from_le_bytes(length) == body.len() as u64).then(|| (topic, message.slice_ref(body)))
}
