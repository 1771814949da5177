//! Asks every node what only that node knows: its clients, its history and its figures.

mod clients;
mod history;
mod load;
mod vitals;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use clients::{ClientReport, Clients, Published};
use futures_util::future::try_join_all;
pub(crate) use history::History;
pub(crate) use load::{Load, Shed};
use rollcall_core::Unavailable;
use rollcall_transport::listener::Front;
use rollcall_transport::peer::Topic;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::spawn_local;
use tokio::time::timeout;
pub(crate) use vitals::{Vitals, VitalsReport};

use crate::admin::Admin;
use crate::cluster::Member;

/// A node that has not answered in this time counts as out of reach.
const PEER_TIMEOUT: Duration = Duration::from_secs(2);

/// A request that every node answers from its own data. It travels between nodes as JSON.
pub(crate) trait Question: Serialize + DeserializeOwned {
    /// The first byte of the message, which tells the receiver what type of question follows.
    const TAG: u8;
    type Answer: Serialize + DeserializeOwned;

    /// Answers the question from this node's data.
    async fn answer(&self, front: &Front, admin: &Admin) -> Result<Self::Answer, Unavailable>;
}

/// Asks every node, this one included. Returns the nodes in order of address, each with its answer,
/// or with `None` if it is out of reach.
pub(crate) async fn ask_all<Q: Question>(
    front: &Front,
    admin: &Admin,
    question: &Q,
) -> Result<Vec<(Member, Option<Q::Answer>)>, Unavailable> {
    let state = &admin.state;
    let body = [vec![Q::TAG], serde_json::to_vec(question).unwrap_or_default()].map(Bytes::from);
    let ask_peer = async |node| {
        let answer =
            timeout(PEER_TIMEOUT, state.rpc.call(node, Topic::ScatterGather, body.clone()));
        serde_json::from_slice(&answer.await.ok()?.ok()?).ok()
    };
    let ask = async |member: Member| {
        let answer = match member.report.map(|report| report.origin.node) {
            Some(node) if node == state.origin.node => Some(question.answer(front, admin).await?),
            Some(node) => ask_peer(node).await,
            None => None,
        };
        Ok((member, answer))
    };
    // A node may be listed under two names, and must be asked only once.
    let mut members = state.members();
    let mut nodes = hashbrown::HashSet::new();
    members.retain(|member| member.report.is_none_or(|report| nodes.insert(report.origin.node)));
    try_join_all(members.into_iter().map(ask)).await
}

/// Answers the questions that other nodes send.
pub(crate) async fn serve(front: &Front, admin: &Arc<Admin>) {
    let calls = admin.state.rpc.incoming(Topic::ScatterGather);
    while let Ok(call) = calls.recv_async().await {
        let front = front.clone();
        let admin = admin.clone();
        spawn_local(async move {
            let answer = match call.body.split_first()? {
                (&Clients::TAG, json) => answer::<Clients>(&front, &admin, json).await,
                (&History::TAG, json) => answer::<History>(&front, &admin, json).await,
                (&Load::TAG, json) => answer::<Load>(&front, &admin, json).await,
                (&Shed::TAG, json) => answer::<Shed>(&front, &admin, json).await,
                (&Vitals::TAG, json) => answer::<Vitals>(&front, &admin, json).await,
                _ => None,
            };
            call.answer(answer?);
            Some(())
        });
    }
}

async fn answer<Q: Question>(front: &Front, admin: &Admin, json: &[u8]) -> Option<Bytes> {
    let question: Q = serde_json::from_slice(json).ok()?;
    let answer = question.answer(front, admin).await.ok()?;
    serde_json::to_vec(&answer).ok().map(Bytes::from)
}
