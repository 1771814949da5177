//! Questions about a node's clients.

use std::sync::Arc;

use rollcall_core::Unavailable;
use rollcall_core::store::Holder;
use rollcall_model::{Address, Instance, ServiceKey, SessionId};
use rollcall_transport::listener::Front;
use rollcall_transport::listener::directory::ClientInfo;
use serde::{Deserialize, Serialize};

use super::{Question, ask_all};
use crate::admin::Admin;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Clients {
    /// All clients, without their instances and subscriptions.
    All,
    /// The client with this id, with all its instances and subscriptions.
    One(String),
    /// The clients that have registered an instance in this service, each with that instance.
    Publishers(ServiceKey),
    /// The clients that subscribe to this service, each with that subscription.
    Subscribers(ServiceKey),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ClientReport {
    pub(crate) client: Arc<ClientInfo>,
    pub(crate) published: Vec<Published>,
    /// The services that the client subscribes to, each with the clusters that it has asked for.
    /// The clusters are filled in only for [`Clients::Subscribers`].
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

impl Clients {
    /// Asks all nodes, and returns their reports in order of client id.
    pub(crate) async fn everywhere(
        &self,
        front: &Front,
        admin: &Admin,
    ) -> Result<Vec<ClientReport>, Unavailable> {
        let answers = ask_all(front, admin, self).await?.into_iter();
        let mut all = Vec::from_iter(answers.filter_map(|(_, reports)| reports).flatten());
        all.sort_by(|a, b| a.client.id.cmp(&b.client.id));
        Ok(all)
    }
}

impl Question for Clients {
    const TAG: u8 = b'c';
    type Answer = Vec<ClientReport>;

    async fn answer(
        &self,
        Front { registry, context }: &Front,
        _: &Admin,
    ) -> Result<Self::Answer, Unavailable> {
        let report = |session: SessionId, published, subscribed| {
            Some(ClientReport { client: context.directory.get(session)?, published, subscribed })
        };
        Ok(match self {
            Self::All => {
                let bare = |(_, client)| ClientReport {
                    client,
                    published: Vec::new(),
                    subscribed: Vec::new(),
                };
                context.directory.all().into_iter().map(bare).collect()
            }
            Self::One(id) => {
                let Some((session, _)) =
                    context.directory.all().into_iter().find(|(_, client)| client.id == *id)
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
            Self::Publishers(service) => {
                let of_session = |(holder, instance)| match holder {
                    Holder::Session(session) => {
                        report(session, vec![Published::new(service, &instance)], Vec::new())
                    }
                    Holder::Beats { .. } | Holder::Disk => None,
                };
                registry.publishers(service).await?.into_iter().filter_map(of_session).collect()
            }
            Self::Subscribers(service) => (registry.subscribers(service).await?.into_iter())
                .filter_map(|(session, filter)| {
                    report(session, Vec::new(), vec![(service.clone(), filter.clusters().into())])
                })
                .collect(),
        })
    }
}
