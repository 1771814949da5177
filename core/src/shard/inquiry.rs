//! What operators ask a shard, and its answers. None changes anything.

use std::sync::Arc;

use rollcall_model::{Filter, Instance, Search, ServiceKey, SessionId};

use super::Shard;
use crate::durable::Write;
use crate::history::{Excerpt, Query};
use crate::store::{Census, Description, Holder, Outline, ServicePage};
use crate::time::Moment;

/// The services that one step of a search looks at, so that pushes get their turn.
const SEARCH_STEP: usize = 1024;
/// The most expired overlays that one answer names.
const EXPIRED_OVERLAYS_MAX: usize = 4096;

/// Each is answered by the [`Answer`] of the same name.
#[derive(Clone, Debug)]
pub enum Inquiry {
    Outline(ServiceKey),
    Description {
        service: ServiceKey,
        instances_max: usize,
    },
    /// One step of a search, which keeps the first `keep` services that it finds.
    Search {
        search: Arc<Search>,
        after: Option<ServiceKey>,
        keep: usize,
    },
    Publishers(ServiceKey),
    Subscribers(ServiceKey),
    Holdings(SessionId),
    Spellings(ServiceKey),
    IsSuffix(ServiceKey),
    /// One step of the query.
    History(Box<Query>),
    Census,
    ExpiredOverlays,
}

#[derive(Debug)]
pub enum Answer {
    /// `None` if there is no such service.
    Outline(Option<Outline>),
    /// `None` also if it has too many instances. Sorting them is left to the thread that asked.
    Description(Option<Description>),
    /// With the last service that was looked at, if there may be more.
    Search(ServicePage, Option<ServiceKey>),
    /// Sessions on other nodes are not among them.
    Publishers(Vec<(Holder, Instance)>),
    Subscribers(Vec<(SessionId, Filter)>),
    Holdings(Holdings),
    /// The services with that key in any letter case.
    Spellings(Vec<ServiceKey>),
    /// Whether a service's name ends in a dot and that name, in any letter case.
    IsSuffix(bool),
    History(Box<Excerpt>),
    Census(Census),
    /// The writes that remove some of the overlays that have outlived their instances.
    ExpiredOverlays(Vec<Write>),
}

/// All that one session has.
#[derive(Debug, Default)]
pub struct Holdings {
    pub published: Vec<(ServiceKey, Instance)>,
    pub subscribed: Vec<ServiceKey>,
}

impl Shard {
    pub(super) fn answer(&self, inquiry: Inquiry, now: Moment) -> Answer {
        let Self { store, feeds, publishers, .. } = self;
        match inquiry {
            Inquiry::Outline(service) => Answer::Outline(store.outline(&service)),
            Inquiry::Description { service, instances_max } => {
                Answer::Description(store.describe(&service, instances_max))
            }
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
            Inquiry::Spellings(service) => Answer::Spellings(store.spellings(&service)),
            Inquiry::IsSuffix(service) => Answer::IsSuffix(store.is_suffix(&service)),
            Inquiry::History(query) => Answer::History(self.history.read(&query).into()),
            Inquiry::Census => Answer::Census(Census {
                subscriptions: feeds.subscription_count(),
                pushes_owed: feeds.owed_count(),
                ..store.census()
            }),
            Inquiry::ExpiredOverlays => {
                Answer::ExpiredOverlays(store.expired_overlays(now, EXPIRED_OVERLAYS_MAX))
            }
        }
    }
}
