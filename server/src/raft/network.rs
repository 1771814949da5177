//! What the nodes of a group ask one another, over the peer link.
//!
//! A request is a line of JSON. A snapshot's rows follow that line.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot};
use rollcall_transport::peer::{CallError, Topic};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::group::Group;
use super::log::LogStore;
use super::runtime::spawn_local;
use super::{Address, Batch, LogId, SnapshotMeta, Types, Vote};
use crate::cluster::{Member, NodeState};

/// Raft makes progress without a slow node, so this timeout only has to end a call that will never
/// be answered.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    Snapshot(Vote, SnapshotMeta),
    /// Asks the leader to commit writes that clients have sent to another node.
    Commit(Batch),
}

#[derive(Clone)]
pub(super) struct Network {
    pub(super) state: Arc<NodeState>,
    pub(super) log: LogStore,
}

/// Raft's client for one other node.
pub(super) struct Peer {
    network: Network,
    node: u64,
}

impl Network {
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        node: u64,
        request: &Request,
        rows: Bytes,
    ) -> Result<T, CallError> {
        let node = node.try_into().map_err(|_| CallError::Unreachable)?;
        let mut line =
            serde_json::to_vec(&(self.log.group(), request)).map_err(|_| CallError::Unreachable)?;
        line.push(b'\n');
        let answer = self.state.rpc.call(node, Topic::Durable, [line.into(), rows]).await?;
        serde_json::from_slice(&answer).map_err(|_| CallError::Unanswered)
    }
}

impl Peer {
    async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, RPCError<Types>> {
        let call = self.network.call(self.node, &request, Bytes::new());
        let answer = tokio::time::timeout(CALL_TIMEOUT, call).await;
        Ok(answer
            .unwrap_or(Err(CallError::Unanswered))
            .map_err(|error| Unreachable::new(&error))?)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, node: u64, _: &Address) -> Peer {
        Peer { network: self.clone(), node }
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Bytes;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let result: Result<Option<LogId>, StreamAppendError<Types>> =
            self.call(Request::Append(request)).await?;
        Ok(result.map_err(Into::into))
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Request::PreVote(request)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Request::Vote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.call(Request::Transfer(request)).await
    }

    /// Has no timeout, since a snapshot may be of any size. If the node has gone, the call ends
    /// when its link closes.
    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Bytes>,
        cancel: impl Future<Output = ReplicationClosed> + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let request = Request::Snapshot(vote, meta);
        // Raft reads the whole snapshot again for each try, so this try waits until the node is in
        // reach instead of failing at once.
        let sending = async {
            let is_linked = |peer: &Member| {
                peer.report.is_some_and(|it| u64::from(it.origin.node) == self.node)
            };
            let mut peers = self.network.state.peers.subscribe();
            drop(peers.wait_for(|peers| peers.iter().any(is_linked)).await);
            self.network.call(self.node, &request, snapshot).await
        };
        tokio::select! {
            biased;
            answer = sending => {
                Ok(answer.map_err(|error| Unreachable::new(&error))?)
            }
            closed = cancel => Err(closed.into()),
        }
    }
}

/// Answers the Raft calls of other nodes.
pub(super) async fn serve(group: &Rc<Group>) {
    let calls = group.state.rpc.incoming(Topic::Durable);
    while let Ok(call) = calls.recv_async().await {
        let group = group.clone();
        spawn_local(async move {
            if let Some(answer) = answer(&group, &call.body).await {
                call.answer(answer.into());
            }
        });
    }
}

/// Handles one call. Returns `None` if the call cannot be parsed, or comes from another group.
async fn answer(group: &Group, body: &Bytes) -> Option<Vec<u8>> {
    fn json(answer: &impl Serialize) -> Option<Vec<u8>> {
        serde_json::to_vec(answer).ok()
    }

    let line_bytes = body.iter().position(|&byte| byte == b'\n')?;
    let (caller, request): (u64, Request) = serde_json::from_slice(&body[..line_bytes]).ok()?;
    group.log.adopt(caller);
    if group.log.group() != Some(caller) {
        return None;
    }
    let raft = &group.raft;
    match request {
        Request::Append(request) => {
            json(&raft.append_entries(request).await.ok()?.map_err(StreamAppendError::from))
        }
        Request::PreVote(request) => json(&raft.pre_vote(request).await.ok()?),
        Request::Vote(request) => json(&raft.vote(request).await.ok()?),
        Request::Transfer(request) => json(&raft.handle_transfer_leader(request).await.ok()?),
        Request::Snapshot(vote, meta) => {
            let snapshot = Snapshot { meta, snapshot: body.slice(line_bytes + 1..) };
            json(&raft.install_full_snapshot(vote, snapshot).await.ok()?)
        }
        Request::Commit(batch) => json(&group.commit_as_leader(batch).await),
    }
}
