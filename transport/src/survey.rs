//! Asks every node about its own clients, which only that node knows.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use rollcall_core::Unavailable;
use rollcall_core::model::{Address, Instance, ServiceKey, SessionId};
use rollcall_core::shard::Holder;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_local;

use crate::directory::ClientInfo;
use crate::front::Front;
use crate::peers::Topic;

/// A node that has not answered by then is left out, as is one that is out of reach.
const PEER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// All clients, without what they hold.
    Clients,
    /// The client with this id, and all that it holds.
    Client(String),
    /// Clients with what they hold in this service.
    Publishers(ServiceKey),
    Subscribers(ServiceKey),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ClientReport {
    pub(crate) client: Arc<ClientInfo>,
    pub(crate) published: Vec<Published>,
    /// Each with its list of clusters, where the question is about one service.
    pub(crate) subscribed: Vec<(ServiceKey, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Published {
    pub(crate) service: ServiceKey,
    pub(crate) address: Address,
    pub(crate) cluster: String,
}

impl Published {
    pub(crate) fn new(service: &ServiceKey, instance: &Instance) -> Self {
        Self {
            service: service.clone(),
            address: instance.address().clone(),
            cluster: instance.cluster().into(),
        }
    }
}

/// The answers of all nodes, in order of client.
pub(crate) async fn ask_all(
    front: &Front,
    question: &Question,
) -> Result<Vec<ClientReport>, Unavailable> {
    let state = &front.site.state;
    let body = Bytes::from(serde_json::to_vec(question).unwrap_or_default());
    let mut nodes = Vec::from_iter(
        state.peers.borrow().iter().filter_map(|peer| Some(peer.report?.origin.node)),
    );
    nodes.sort_unstable();
    nodes.dedup();
    let ask_peer = async |node| {
        let answer = tokio::time::timeout(
            PEER_TIMEOUT,
            state.calls.call(node, Topic::Survey, [body.clone()]),
        );
        serde_json::from_slice::<Vec<ClientReport>>(&answer.await.ok()?.ok()?).ok()
    };
    let (own, others) =
        tokio::join!(ask_here(front, question), join_all(nodes.into_iter().map(ask_peer)));
    let mut all = Vec::from_iter(own?.into_iter().chain(others.into_iter().flatten().flatten()));
    all.sort_by(|a, b| a.client.id.cmp(&b.client.id));
    Ok(all)
}

pub(crate) async fn ask_here(
    Front { registry, site }: &Front,
    question: &Question,
) -> Result<Vec<ClientReport>, Unavailable> {
    let report = |session: SessionId, published, subscribed| {
        Some(ClientReport { client: site.directory.get(session)?, published, subscribed })
    };
    Ok(match question {
        Question::Clients => {
            let bare = |(_, client)| ClientReport {
                client,
                published: Vec::new(),
                subscribed: Vec::new(),
            };
            site.directory.all().into_iter().map(bare).collect()
        }
        Question::Client(id) => {
            let Some((session, _)) =
                site.directory.all().into_iter().find(|(_, client)| client.id == *id)
            else {
                return Ok(Vec::new());
            };
            let holdings = registry.holdings(session).await?;
            let published = holdings
                .published
                .iter()
                .map(|(service, instance)| Published::new(service, instance));
            let subscribed =
                holdings.subscribed.into_iter().map(|service| (service, String::new()));
            Vec::from_iter(report(session, published.collect(), subscribed.collect()))
        }
        Question::Publishers(service) => {
            let of_session = |(holder, instance)| match holder {
                Holder::Session(session) => {
                    report(session, vec![Published::new(service, &instance)], Vec::new())
                }
                Holder::Beats | Holder::Disk => None,
            };
            registry.publishers(service).await?.into_iter().filter_map(of_session).collect()
        }
        Question::Subscribers(service) => (registry.subscribers(service).await?.into_iter())
            .filter_map(|(session, filter)| {
                report(session, Vec::new(), vec![(service.clone(), filter.clusters().into())])
            })
            .collect(),
    })
}

/// Answers the other nodes.
pub(crate) async fn serve(front: &Front) {
    let calls = front.site.state.calls.incoming(Topic::Survey);
    while let Ok(call) = calls.recv_async().await {
        let front = front.clone();
        spawn_local(async move {
            let reports = ask_here(&front, &serde_json::from_slice(&call.body).ok()?).await.ok()?;
            call.answer(serde_json::to_vec(&reports).ok()?.into()).await;
            Some(())
        });
    }
}
