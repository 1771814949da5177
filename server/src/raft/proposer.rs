//! Gathers the writes of this node's clients into batches, and proposes each batch as one log
//! entry. The writes that arrive while a batch is being committed form the next batch, so under
//! load many writes share a sync.

use std::rc::Rc;
use std::time::Duration;

use futures_channel::oneshot;
use rollcall_core::Unavailable;
use rollcall_core::durable::Verdict;
use rollcall_core::runtime::DurableRequest;
use serde_json::value::RawValue;

use super::Batch;
use super::backup::Backups;
use super::group::Group;
use super::runtime::spawn_local;

/// A batch takes no further write once it has this many bytes.
const BATCH_BYTES: usize = 512 * 1024;
/// The longest that the next batch waits for the one before it. If a batch is stuck, later writes
/// still get their own refusals in time.
const HOLD_MAX: Duration = Duration::from_millis(50);

type Replies = Vec<oneshot::Sender<Result<Verdict, Unavailable>>>;

impl Batch {
    pub(super) fn empty() -> Self {
        Self(serde_json::value::to_raw_value(&[(); 0]).unwrap_or_default().into())
    }
}

pub(super) async fn serve(group: &Rc<Group>, requests: flume::Receiver<DurableRequest>) {
    let backups = Rc::new(Backups::default());
    while let Ok(first) = requests.recv_async().await {
        let mut json = Vec::new();
        let mut replies = Replies::new();
        for request in [first].into_iter().chain(requests.try_iter()) {
            match request {
                DurableRequest::Backup(reply) => {
                    let group = group.clone();
                    let backups = backups.clone();
                    spawn_local(async move { reply.send(backups.take(&group).await) });
                }
                DurableRequest::Write(write, reply) => {
                    json.push(if replies.is_empty() { b'[' } else { b',' });
                    // If encoding fails, the batch is invalid JSON, which is detected below.
                    let _ = serde_json::to_writer(&mut json, &write);
                    replies.push(reply);
                }
            }
            if json.len() >= BATCH_BYTES {
                break;
            }
        }
        json.push(b']');
        if let Some(json) =
            String::from_utf8(json).ok().and_then(|json| RawValue::from_string(json).ok())
        {
            let committing = spawn_local(commit(group.clone(), Batch(json.into()), replies));
            let _ = tokio::time::timeout(HOLD_MAX, committing).await;
        }
    }
}

async fn commit(group: Rc<Group>, batch: Batch, replies: Replies) {
    let outcomes = match group.commit(batch).await {
        Ok(verdicts) => verdicts.into_iter().map(Ok).collect(),
        Err(cause) => vec![Err(cause); replies.len()],
    };
    // Sending fails if the caller no longer waits, which does no harm.
    replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| drop(reply.send(outcome)));
}
