//! The reads that are not on a hot path, such as those of operators.

use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use rollcall_model::{Filter, Instance, Search, ServiceKey, SessionId};

use super::{Registry, Unavailable};
use crate::durable::Write;
use crate::history::{Excerpt, Query};
use crate::shard::{Holdings, Inquiry, Shard};
use crate::store::{Census, Description, Holder, Outline, ServicePage};
use crate::time::Moment;

/// How many services a walk over many services asks about at once.
pub const WALK_AHEAD: usize = 32;
/// A service with more instances than this is not fetched ahead, but alone when its turn comes.
const WALK_AHEAD_INSTANCES_MAX: usize = 128;

impl Registry {
    /// Returns `None` if there is no such service.
    pub async fn outline(&self, service: &ServiceKey) -> Result<Option<Outline>, Unavailable> {
        self.inquire_about(service, Shard::outline).await
    }

    /// Returns `None` if there is no such service.
    pub async fn describe(&self, service: &ServiceKey) -> Result<Option<Description>, Unavailable> {
        self.describe_up_to(service, usize::MAX).await
    }

    async fn describe_up_to(
        &self,
        service: &ServiceKey,
        instances_max: usize,
    ) -> Result<Option<Description>, Unavailable> {
        let mut found = self
            .inquire_about(service, move |shard, service| shard.describe(service, instances_max))
            .await?;
        if let Some(Description { instances, .. }) = &mut found {
            instances.sort_unstable_by(|a, b| a.address().cmp(b.address()));
        }
        Ok(found)
    }

    /// Describes each of `services` that still exists, in their order. Between two items the stream
    /// holds only a few small descriptions and no call, so its reader may be as slow as it likes.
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

    /// Sorts the services that `search` selects by name, and returns `take` of them after the first
    /// `skip`.
    pub async fn search(
        &self,
        search: Arc<Search>,
        skip: usize,
        take: usize,
    ) -> Result<ServicePage, Unavailable> {
        let wanted = skip.saturating_add(take);
        let _turn = self.turn_to_gather(wanted).await;
        let parts =
            self.on_each_shard(async |shard| self.search_shard(shard, &search, wanted).await);
        Ok(ServicePage::merge(parts.await?, skip, take))
    }

    /// Counts all that `search` selects on one shard, and names the first `wanted` services.
    async fn search_shard(
        &self,
        shard: usize,
        search: &Arc<Search>,
        wanted: usize,
    ) -> Result<ServicePage, Unavailable> {
        // A regular expression may be slow, so this thread matches the names instead of the shard.
        let has_expression = search.has_expression();
        let on_shard = if has_expression {
            Arc::new(Search { group: None, name: None, ..Search::clone(search) })
        } else {
            search.clone()
        };
        let mut all = ServicePage::default();
        let mut after = None;
        loop {
            let room = wanted - all.services.len();
            let keep = if has_expression { usize::MAX } else { room };
            let on_shard = on_shard.clone();
            let step = move |shard: &Shard, _| shard.search(&on_shard, after.as_ref(), keep);
            let (mut found, last) = self.inquire(shard, step).await?;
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
    }

    /// The service's instances, each with what keeps it registered. Instances that sessions on
    /// other nodes hold are left out.
    pub async fn publishers(
        &self,
        service: &ServiceKey,
    ) -> Result<Vec<(Holder, Instance)>, Unavailable> {
        self.inquire_about(service, Shard::publishers).await
    }

    /// The sessions on this node that subscribe to `service`.
    pub async fn subscribers(
        &self,
        service: &ServiceKey,
    ) -> Result<Vec<(SessionId, Filter)>, Unavailable> {
        self.inquire_about(service, Shard::subscribers).await
    }

    /// All that `session` publishes and subscribes to.
    pub async fn holdings(&self, session: SessionId) -> Result<Holdings, Unavailable> {
        let mut all = Holdings::default();
        for part in self.inquire_all(move |shard, _| shard.holdings(session)).await? {
            all.published.extend(part.published);
            all.subscribed.extend(part.subscribed);
        }
        Ok(all)
    }

    /// The services whose key is that of `service` in any letter case.
    pub async fn spellings(&self, service: &ServiceKey) -> Result<Vec<ServiceKey>, Unavailable> {
        let service = service.clone();
        let parts = self.inquire_all(move |shard, _| shard.spellings(&service)).await?;
        Ok(parts.concat())
    }

    /// Whether a service in the same group has a name that ends in a dot and the name of `service`.
    pub async fn is_suffix(&self, service: &ServiceKey) -> Result<bool, Unavailable> {
        let service = service.clone();
        let parts = self.inquire_all(move |shard, _| shard.is_suffix(&service)).await?;
        Ok(parts.contains(&true))
    }

    /// The events that match `query`, among those that this node has recorded.
    pub async fn history(&self, query: &Query) -> Result<Excerpt, Unavailable> {
        let mut all = Excerpt { unread_us: query.time_us.clone(), ..Excerpt::default() };
        while !all.unread_us.is_empty() && all.events.len() < query.limit {
            let rest = Arc::new(Query { time_us: all.unread_us.clone(), ..query.clone() });
            let for_shards = rest.clone();
            let parts = self.inquire_all(move |shard, _| shard.history(&for_shards)).await?;
            all.extend(Excerpt::merge(parts, &rest), query);
        }
        Ok(all)
    }

    /// Counts the services, instances and subscriptions that this node holds.
    pub async fn census(&self) -> Result<Census, Unavailable> {
        let parts = self.inquire_all(|shard, _| shard.census()).await?;
        Ok(parts.into_iter().sum())
    }

    /// The writes that remove some of the overlays whose address has had no instance for a minute.
    pub async fn expired_overlays(&self) -> Result<Vec<Write>, Unavailable> {
        Ok(self.inquire_all(Shard::expired_overlays).await?.concat())
    }

    /// Runs `read` on the thread of one shard.
    async fn inquire<T: Send + 'static>(
        &self,
        shard: usize,
        read: impl Fn(&Shard, Moment) -> T + Send + Sync + 'static,
    ) -> Result<T, Unavailable> {
        Ok(*self.call(shard, Inquiry::new(read))?.await)
    }

    /// Runs `read` on the thread of the shard that holds `service`.
    async fn inquire_about<T: Send + 'static>(
        &self,
        service: &ServiceKey,
        read: impl Fn(&Shard, &ServiceKey) -> T + Send + Sync + 'static,
    ) -> Result<T, Unavailable> {
        let service = service.clone();
        self.inquire(self.shard_of(&service), move |shard, _| read(shard, &service)).await
    }

    /// Runs `read` on the thread of every shard.
    async fn inquire_all<T: Send + 'static>(
        &self,
        read: impl Fn(&Shard, Moment) -> T + Clone + Send + Sync + 'static,
    ) -> Result<Vec<T>, Unavailable> {
        self.on_each_shard(async |shard| self.inquire(shard, read.clone()).await).await
    }

    /// Runs `ask` for all shards at once, and gathers the results in the order of the shards.
    pub(super) async fn on_each_shard<T>(
        &self,
        ask: impl AsyncFn(usize) -> Result<T, Unavailable>,
    ) -> Result<Vec<T>, Unavailable> {
        try_join_all((0..self.0.layout.shards()).map(|shard| ask(shard))).await
    }
}
