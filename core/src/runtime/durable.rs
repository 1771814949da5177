//! Any thread's way to the node's durable data.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_channel::oneshot;
use rollcall_model::Switches;

use super::{Error, Unavailable};
use crate::durable::{Accounts, Namespaces, Row, Verdict, Write};

/// Requests that wait for the log's thread. Further ones are refused, unless they deregister.
const REQUESTS_MAX: usize = 32 * 1024;

/// What the log's thread is asked to do.
#[derive(Debug)]
pub enum DurableRequest {
    /// Reply once a quorum has synced it, and this node's shards have it.
    Write(Write, oneshot::Sender<Result<Verdict, Unavailable>>),
    /// Reply with all rows, for a backup.
    Backup(oneshot::Sender<Result<Arc<[Row]>, Unavailable>>),
}

/// Sends writes to the log, and holds the parts of its data that belong to no shard.
#[derive(Debug)]
pub struct Durable {
    requests: flume::Sender<DurableRequest>,
    pub(super) switches: ArcSwap<Switches>,
    pub(super) namespaces: ArcSwap<Namespaces>,
    pub(super) accounts: ArcSwap<Accounts>,
}

impl Durable {
    pub(super) fn new() -> (Arc<Self>, flume::Receiver<DurableRequest>) {
        let (requests, receiver) = flume::unbounded();
        let (switches, namespaces, accounts) = Default::default();
        (Arc::new(Self { requests, switches, namespaces, accounts }), receiver)
    }

    /// Completes when `write` is safe on a quorum's disks, and shows on this node.
    pub async fn commit(&self, write: Write) -> Result<(), Error> {
        let (reply, verdict) = oneshot::channel();
        self.send(DurableRequest::Write(write, reply))?;
        Ok(verdict.await.map_err(|_| Unavailable::Unconfirmed)???)
    }

    /// The rows of a backup. Backups of the same data share them.
    pub async fn backup(&self) -> Result<Arc<[Row]>, Unavailable> {
        let (reply, backup) = oneshot::channel();
        self.send(DurableRequest::Backup(reply))?;
        backup.await.map_err(|_| Unavailable::Stopping)?
    }

    pub fn switches(&self) -> Switches {
        **self.switches.load()
    }

    pub fn namespaces(&self) -> Arc<Namespaces> {
        self.namespaces.load_full()
    }

    /// Do not keep it across a wait. Each change gives another `Arc`.
    pub fn accounts(&self) -> impl Deref<Target = Arc<Accounts>> + use<> {
        self.accounts.load()
    }

    fn send(&self, request: DurableRequest) -> Result<(), Unavailable> {
        let always_passes =
            matches!(&request, DurableRequest::Write(write, _) if write.is_deregistration());
        if self.requests.len() >= REQUESTS_MAX && !always_passes {
            return Err(Unavailable::Overloaded);
        }
        self.requests.send(request).map_err(|_| Unavailable::Stopping)
    }
}
