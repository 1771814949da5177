//! The reads that operators make.

use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use rollcall_model::{Filter, Instance, Search, ServiceKey, SessionId};

use super::registry::reply;
use super::{Registry, Unavailable};
use crate::durable::Write;
use crate::history::{Excerpt, Query};
use crate::shard::{Answer, Command, Holdings, Inquiry, Reply};
use crate::store::{Census, Description, Holder, Outline, ServicePage};

/// Services that a walk over many asks about at once.
pub const WALK_AHEAD: usize = 32;
/// A service with more instances than this is not fetched ahead, but alone when its turn comes.
const WALK_AHEAD_INSTANCES_MAX: usize = 128;

/// Asks one shard, and takes the answer of the same name.
macro_rules! inquire {
    ($registry:expr, $shard:expr, $inquiry:expr, $answer:pat => $value:expr) => {
        reply!($registry.call($shard, Command::Inquire($inquiry))?, Reply::Answer($answer) => $value)
    };
}

impl Registry {
    /// `None` if there is no such service.
    pub async fn outline(&self, service: &ServiceKey) -> Result<Option<Outline>, Unavailable> {
        inquire!(self, self.shard_of(service), Inquiry::Outline(service.clone()), Answer::Outline(it) => it)
    }

    /// `None` if there is no such service.
    pub async fn describe(&self, service: &ServiceKey) -> Result<Option<Description>, Unavailable> {
        self.describe_up_to(service, usize::MAX).await
    }

    async fn describe_up_to(
        &self,
        service: &ServiceKey,
        instances_max: usize,
    ) -> Result<Option<Description>, Unavailable> {
        let inquiry = Inquiry::Description { service: service.clone(), instances_max };
        let mut found =
            inquire!(self, self.shard_of(service), inquiry, Answer::Description(it) => it)?;
        if let Some(Description { instances, .. }) = &mut found {
            instances.sort_unstable_by(|a, b| a.address().cmp(b.address()));
        }
        Ok(found)
    }

    /// Those of `services` that still exist, in their order. Between two items the stream holds
    /// only a few small descriptions and no call, so its reader may take any time.
    pub fn describe_each(
        &self,
        services: &[ServiceKey],
    ) -> impl Stream<Item = Result<Description, Unavailable>> {
        let if_small = move |service| async move {
            Ok((service, self.describe_up_to(service, WALK_AHEAD_INSTANCES_MAX).await?))
        };
        let whatever_its_size = move |(service, small): (_, Option<_>)| async move {
            match small {
                Some(description) => Ok(Some(description)),
                None => self.describe(service).await,
            }
        };
        stream::iter(services.chunks(WALK_AHEAD))
            .then(move |batch| join_all(batch.iter().map(if_small)))
            .flat_map(stream::iter)
            .try_filter_map(whatever_its_size)
    }

    /// In order of name, `take` of the services that `search` selects, after the first `skip`.
    pub async fn search(
        &self,
        search: Arc<Search>,
        skip: usize,
        take: usize,
    ) -> Result<ServicePage, Unavailable> {
        let unnamed = || Search { group: None, name: None, ..Search::clone(&search) }.into();
        let (has_expression, wanted) = (search.has_expression(), skip.saturating_add(take));
        let _turn = self.turn_to_gather(wanted).await;
        let on_shard = if has_expression { unnamed() } else { search.clone() };
        let parts = self.on_each_shard(async |shard| {
            let (mut all, mut after) = (ServicePage::default(), None);
            loop {
                let room = wanted - all.services.len();
                let keep = if has_expression { usize::MAX } else { room };
                let step = Inquiry::Search { search: on_shard.clone(), after, keep };
                let (mut found, last) =
                    inquire!(self, shard, step, Answer::Search(found, last) => (found, last))?;
                if has_expression {
                    found.services.retain(|service| search.matches_name(service));
                    found.total = found.services.len();
                }
                all.total += found.total;
                all.services.extend(found.services.into_iter().take(room));
                if last.is_none() {
                    return Ok(all);
                }
                after = last;
            }
        });
        Ok(ServicePage::merge(parts.await?, skip, take))
    }

    /// Sessions on other nodes are not among them.
    pub async fn publishers(
        &self,
        service: &ServiceKey,
    ) -> Result<Vec<(Holder, Instance)>, Unavailable> {
        let inquiry = Inquiry::Publishers(service.clone());
        inquire!(self, self.shard_of(service), inquiry, Answer::Publishers(it) => it)
    }

    /// This node's.
    pub async fn subscribers(
        &self,
        service: &ServiceKey,
    ) -> Result<Vec<(SessionId, Filter)>, Unavailable> {
        let inquiry = Inquiry::Subscribers(service.clone());
        inquire!(self, self.shard_of(service), inquiry, Answer::Subscribers(it) => it)
    }

    pub async fn holdings(&self, session: SessionId) -> Result<Holdings, Unavailable> {
        let parts = self.on_each_shard(async |shard| {
            inquire!(self, shard, Inquiry::Holdings(session), Answer::Holdings(it) => it)
        });
        Ok(parts.await?.into_iter().fold(Holdings::default(), |mut all, part| {
            all.published.extend(part.published);
            all.subscribed.extend(part.subscribed);
            all
        }))
    }

    /// The services whose key is that of `service` in any letter case.
    pub async fn spellings(&self, service: &ServiceKey) -> Result<Vec<ServiceKey>, Unavailable> {
        let parts = self.on_each_shard(async |shard| {
            inquire!(self, shard, Inquiry::Spellings(service.clone()), Answer::Spellings(it) => it)
        });
        Ok(parts.await?.concat())
    }

    /// Whether a service in the same group has a name that ends in a dot and the name of `service`.
    pub async fn is_suffix(&self, service: &ServiceKey) -> Result<bool, Unavailable> {
        let parts = self.on_each_shard(async |shard| {
            inquire!(self, shard, Inquiry::IsSuffix(service.clone()), Answer::IsSuffix(it) => it)
        });
        Ok(parts.await?.contains(&true))
    }

    /// What this node has recorded.
    pub async fn history(&self, query: &Query) -> Result<Excerpt, Unavailable> {
        let mut all = Excerpt { unread_us: query.time_us.clone(), ..Excerpt::default() };
        while !all.unread_us.is_empty() && all.events.len() < query.limit {
            let rest = Box::new(Query { time_us: all.unread_us.clone(), ..query.clone() });
            let parts = self.on_each_shard(async |shard| {
                inquire!(self, shard, Inquiry::History(rest.clone()), Answer::History(it) => *it)
            });
            all.extend(Excerpt::merge(parts.await?, &rest), query);
        }
        Ok(all)
    }

    pub async fn census(&self) -> Result<Census, Unavailable> {
        let parts = self.on_each_shard(
            async |shard| inquire!(self, shard, Inquiry::Census, Answer::Census(it) => it),
        );
        Ok(parts.await?.into_iter().sum())
    }

    /// The writes that remove some of the overlays whose address has had no instance for a minute.
    pub async fn expired_overlays(&self) -> Result<Vec<Write>, Unavailable> {
        let parts = self.on_each_shard(async |shard| {
            inquire!(self, shard, Inquiry::ExpiredOverlays, Answer::ExpiredOverlays(it) => it)
        });
        Ok(parts.await?.concat())
    }

    pub(super) async fn on_each_shard<T>(
        &self,
        ask: impl AsyncFn(usize) -> Result<T, Unavailable>,
    ) -> Result<Vec<T>, Unavailable> {
        try_join_all((0..self.0.layout.shards()).map(|shard| ask(shard))).await
    }
}
