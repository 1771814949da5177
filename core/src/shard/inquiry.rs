//! What operators ask a shard, and its answers. None changes anything, and each takes little time.

use std::iter::Sum;
use std::sync::Arc;

use super::{Description, Outline, ServicePage, Shard};
use crate::durable::Write;
use crate::model::{Filter, Instance, Search, ServiceKey, SessionId};
use crate::time::Moment;

/// The services that one step of a search looks at, so that pushes get their turn.
const SEARCH_STEP: usize = 1024;
/// The most expired overlays that one answer names.
const EXPIRED_OVERLAYS_MAX: usize = 4096;

/// Each is answered by the [`Answer`] of the same name.
#[derive(Clone, Debug)]
pub enum Inquiry {
    Outline(ServiceKey),
    Description(ServiceKey),
    /// One step of a search, which keeps the first `keep` services that it finds.
    Search {
        search: Arc<Search>,
        after: Option<ServiceKey>,
        keep: usize,
    },
    Publishers(ServiceKey),
    Subscribers(ServiceKey),
    Holdings(SessionId),
    Census,
    ExpiredOverlays,
}

#[derive(Debug)]
pub enum Answer {
    /// `None` if there is no such service.
    Outline(Option<Outline>),
    Description(Option<Description>),
    /// With the last service that was looked at, if there may be more.
    Search(ServicePage, Option<ServiceKey>),
    /// Sessions on other nodes are not among them.
    Publishers(Vec<(Holder, Instance)>),
    Subscribers(Vec<(SessionId, Filter)>),
    Holdings(Holdings),
    Census(Census),
    /// The writes that remove some of the overlays that have outlived their instances.
    ExpiredOverlays(Vec<Write>),
}

/// What keeps an instance registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Session(SessionId),
    Beats,
    Disk,
}

/// All that one session has.
#[derive(Debug, Default)]
pub struct Holdings {
    pub published: Vec<(ServiceKey, Instance)>,
    pub subscribed: Vec<ServiceKey>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub services: usize,
    pub instances: usize,
    /// Those of this node's clients.
    pub subscriptions: usize,
}

impl Sum for Census {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| Self {
            services: all.services + part.services,
            instances: all.instances + part.instances,
            subscriptions: all.subscriptions + part.subscriptions,
        })
    }
}

impl Shard {
    pub(super) fn answer(&self, inquiry: Inquiry, now: Moment) -> Answer {
        let Self { store, feeds, publishers, .. } = self;
        match inquiry {
            Inquiry::Outline(service) => Answer::Outline(store.outline(&service)),
            Inquiry::Description(service) => Answer::Description(store.describe(&service)),
            Inquiry::Search { search, after, keep } => {
                let (page, last) = store.search(&search, after.as_ref(), SEARCH_STEP, keep);
                Answer::Search(page, last)
            }
            Inquiry::Publishers(service) => Answer::Publishers(store.publishers(&service)),
            Inquiry::Subscribers(service) => Answer::Subscribers(feeds.subscribers(&service)),
            Inquiry::Holdings(session) => Answer::Holdings(Holdings {
                published: publishers.published_by(store, session),
                subscribed: feeds.subscribed_by(session),
            }),
            Inquiry::Census => {
                let (services, instances) = store.counts();
                Answer::Census(Census {
                    services,
                    instances,
                    subscriptions: feeds.subscription_count(),
                })
            }
            Inquiry::ExpiredOverlays => {
                Answer::ExpiredOverlays(store.expired_overlays(now, EXPIRED_OVERLAYS_MAX))
            }
        }
    }
}
