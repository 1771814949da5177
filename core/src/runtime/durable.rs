//! Gives every thread access to the node's durable data.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_channel::oneshot;
use rollcall_model::Switches;

use super::{Error, Unavailable};
use crate::durable::{Accounts, Namespaces, Row, Verdict, Write};

/// The most requests that may wait for Raft's thread. Further ones are refused, unless they
/// deregister.
const REQUESTS_MAX: usize = 32 * 1024;

/// What Raft's thread is asked to do.
#[derive(Debug)]
pub enum DurableRequest {
    /// Commit the write. Reply once a quorum has synced it and this node's shards have applied it.
    Write(Write, oneshot::Sender<Result<Verdict, Unavailable>>),
    /// Reply with all rows, for a backup.
    Backup(oneshot::Sender<Result<Arc<[Row]>, Unavailable>>),
}

/// Sends writes to the Raft log, and holds the durable data that belongs to no shard.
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
        let durable = Self {
            requests,
            switches: ArcSwap::default(),
            namespaces: ArcSwap::default(),
            accounts: ArcSwap::default(),
        };
        (Arc::new(durable), receiver)
    }

    /// Completes when `write` is safe on a quorum's disks, and shows on this node.
    pub async fn commit(&self, write: Write) -> Result<(), Error> {
        let (reply, verdict) = oneshot::channel();
        self.send(DurableRequest::Write(write, reply))?;
        let outcome = verdict.await.map_err(|_| Unavailable::Unconfirmed)?;
        let verdict = outcome?;
        Ok(verdict?)
    }

    /// Returns the rows of a backup. Backups of the same data share one copy of the rows.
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

    /// Returns the current accounts. Do not keep the result across an `await`: it is a guard, of
    /// which a thread has only a few cheap ones. Each change to the accounts makes a new `Arc`, so
    /// comparing pointers shows whether they have changed.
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
