//! The subscriber index, and the schedule of pushes across a shard's services.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use rollcall_model::{Filter, ServiceKey, SessionId, Switches};

use super::backlog::Backlog;
use super::feed::{Feed, Size};
use super::list::{ListFormat, ListSource};
use super::{Encoder, Push, StampedList};
use crate::shrink::Shrink;
use crate::store::{Change, Store};
use crate::time::{Moment, Now, Timers};

/// A new subscriber is pushed the list once more after this long. The Rust SDK ignores the reply
/// to a subscription, and in the others a late reply can overwrite a newer push. The delay
/// outlasts the lead of a stamp that the client brought from another node.
const FOLLOW_UP_AFTER: Duration = Duration::from_millis(200);
/// Follow-up pushes are rounded up to a multiple of this, so that subscribers who come together
/// share one push.
const FOLLOW_UP_SPAN: Duration = Duration::from_millis(50);

/// If the date jumps forward by more than this, the follow-up push may not have been enough, and
/// every list is pushed again.
const DATE_STEP_MAX: Duration = Duration::from_millis(100);

/// How long a list is kept for further readers.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// Which of a service's subscribers a scheduled push is for.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Audience {
    All,
    /// The subscribers on one thread, if they have missed a push.
    Front(u16),
    One(SessionId),
}

/// When each push is due. Large lists have a queue of their own, so that no small one waits in it.
#[derive(Debug, Default)]
struct Schedule {
    small: Timers<(ServiceKey, Audience)>,
    large: Timers<(ServiceKey, Audience)>,
}

impl Schedule {
    fn of(&mut self, size: Size) -> &mut Timers<(ServiceKey, Audience)> {
        match size {
            Size::Small => &mut self.small,
            Size::Large => &mut self.large,
        }
    }
}

/// The feeds of all of a shard's services. A feed exists while its service is read or subscribed
/// to, whether or not the service has instances.
#[derive(Debug)]
pub(crate) struct Feeds {
    format: ListFormat,
    /// The operators' switch for pushes.
    is_pushing: bool,
    feeds: HashMap<ServiceKey, Feed>,
    subscriptions: HashMap<SessionId, HashSet<ServiceKey>>,
    subscription_count: usize,
    owed: Schedule,
    backlog: Backlog,
    /// The pushes that have been made and not yet taken. They are all of one service, at most one
    /// for each filter.
    made: VecDeque<Push>,
    /// When each feed next frees its lists.
    sweeps: Timers<ServiceKey>,
    /// The time at the last call of `handle_date`.
    dated: Now,
}

impl Feeds {
    pub(crate) fn new(encoder: Encoder, now: Now) -> Self {
        Self {
            format: ListFormat { encoder, cache_ms: Switches::default().cache_ms },
            is_pushing: true,
            feeds: HashMap::new(),
            subscriptions: HashMap::new(),
            subscription_count: 0,
            owed: Schedule::default(),
            backlog: Backlog::default(),
            made: VecDeque::new(),
            sweeps: Timers::default(),
            dated: now,
        }
    }

    /// Subscribes `session`, and schedules its follow-up push. Returns whether the session is new
    /// to the service.
    pub(crate) fn subscribe(
        &mut self,
        session: SessionId,
        service: &ServiceKey,
        filter: &Filter,
        now: Moment,
    ) -> bool {
        self.open(service, now).subscribe(session, filter);
        let follow_up_at = (now + FOLLOW_UP_AFTER).rounded_up(FOLLOW_UP_SPAN);
        self.resend(session, service.clone(), follow_up_at);
        let is_new = self.subscriptions.entry(session).or_default().insert(service.clone());
        self.subscription_count += usize::from(is_new);
        is_new
    }

    /// Returns whether there was such a subscription.
    pub(crate) fn unsubscribe(&mut self, session: SessionId, service: &ServiceKey) -> bool {
        let was_there = self.subscriptions.get_mut(&session).is_some_and(|all| all.remove(service));
        if was_there {
            self.leave(session, service);
        }
        was_there
    }

    /// Ends all of the session's subscriptions, and returns their services.
    pub(crate) fn disconnect(&mut self, session: SessionId) -> HashSet<ServiceKey> {
        let services = self.subscriptions.remove(&session).unwrap_or_default();
        services.iter().for_each(|service| self.leave(session, service));
        services
    }

    fn leave(&mut self, session: SessionId, service: &ServiceKey) {
        self.subscription_count -= 1;
        if let Some(feed) = self.feeds.get_mut(service) {
            feed.unsubscribe(session);
        }
    }

    pub(crate) fn subscribers(&self, service: &ServiceKey) -> Vec<(SessionId, Filter)> {
        self.feeds.get(service).into_iter().flat_map(Feed::subscribers).collect()
    }

    pub(crate) fn subscribed_by(&self, session: SessionId) -> Vec<ServiceKey> {
        self.subscriptions.get(&session).into_iter().flatten().cloned().collect()
    }

    pub(crate) fn subscription_count(&self) -> usize {
        self.subscription_count
    }

    pub(crate) fn owed_count(&self) -> usize {
        self.owed.small.len() + self.owed.large.len() + self.made.len()
    }

    pub(crate) fn resend(&mut self, session: SessionId, service: ServiceKey, due: Moment) {
        self.owe(service, Audience::One(session), due);
    }

    pub(crate) fn set_backed_up(&mut self, front: u16, is_backed_up: bool, now: Moment) {
        for service in self.backlog.set_backed_up(front, is_backed_up) {
            self.owe(service, Audience::Front(front), now);
        }
    }

    /// Makes no push of `service` for the subscribers on thread `front` before `until`.
    pub(crate) fn defer(&mut self, front: u16, service: ServiceKey, until: Moment) {
        self.backlog.defer(front, service.clone(), until);
        self.owe(service, Audience::Front(front), until);
    }

    fn owe(&mut self, service: ServiceKey, audience: Audience, due: Moment) {
        let size = self.feeds.get(&service).map_or(Size::Small, Feed::size);
        self.owed.of(size).set(due, (service, audience));
    }

    /// Returns the current list. If a new one may not be made yet, the error says when to ask
    /// again.
    pub(crate) fn read(
        &mut self,
        store: &Store,
        service: &ServiceKey,
        filter: &Filter,
        now: Now,
    ) -> Result<StampedList, Moment> {
        let source = ListSource { store, service, format: self.format };
        if self.feeds.contains_key(service) || store.find(service).is_some() {
            return self.open(service, now.moment).read(source, filter, now);
        }
        // An unknown name gets no feed, so that queries for such names take no memory. The stamp is
        // a millisecond old, so that a list made later in this millisecond outranks it.
        let list = source.list(filter, now.epoch_ms().saturating_sub(1), []);
        list.content.retire();
        Ok(list)
    }

    pub(crate) fn handle_change(&mut self, service: &ServiceKey, change: &Change, now: Now) {
        if let Some(feed) = self.feeds.get_mut(service)
            && feed.handle_change(change, now.moment)
        {
            self.owed.of(feed.size()).set(feed.push_at(now), (service.clone(), Audience::All));
        }
    }

    /// Pushes every list again if the date has leapt forward. This node was then behind its peers,
    /// and a client that came from one of them has been dropping its lists as outdated.
    pub(crate) fn handle_date(&mut self, now: Now) {
        let before = std::mem::replace(&mut self.dated, now);
        let expected = before + now.moment.since(before.moment);
        if now.epoch_us > (expected + DATE_STEP_MAX).epoch_us {
            self.owe_all(now);
        }
    }

    pub(crate) fn set_switches(&mut self, switches: &Switches, now: Now) {
        if self.format.cache_ms != switches.cache_ms {
            self.format.cache_ms = switches.cache_ms;
            // The lists that are kept have the old value in them.
            self.feeds.values_mut().for_each(|feed| _ = feed.sweep());
        }
        let was_pushing = std::mem::replace(&mut self.is_pushing, switches.pushes);
        if self.is_pushing && !was_pushing {
            self.owe_all(now);
        }
    }

    fn owe_all(&mut self, now: Now) {
        for (service, feed) in &mut self.feeds {
            if feed.owe_all() {
                self.owed.of(feed.size()).set(feed.push_at(now), (service.clone(), Audience::All));
            }
        }
    }

    pub(crate) fn push_at(&self) -> Option<Moment> {
        if !self.made.is_empty() {
            return Some(Moment::default());
        }
        self.owed.small.next_due().into_iter().chain(self.owed.large.next_due()).min()
    }

    /// Makes the next push that is due among the services whose lists have `size`.
    pub(crate) fn poll_push(&mut self, store: &Store, size: Size, now: Now) -> Option<Push> {
        let owed = self.owed.of(size);
        while self.made.is_empty() {
            let due = owed.next_due()?;
            let (service, audience) = owed.pop_due(now.moment)?;
            let source = ListSource { store, service: &service, format: self.format };
            match (audience, self.feeds.get_mut(&service)) {
                (Audience::All, Some(feed)) => {
                    feed.push_to_all(source, &mut self.backlog, now, &mut self.made);
                }
                (Audience::Front(front), feed) => {
                    let missed = self.backlog.catch_up(front, &service, now.moment);
                    let Some(missed) = missed else { continue };
                    let Some(feed) = feed else { continue };
                    let sessions = feed.subscribers().map(|(session, _)| session);
                    let sessions = Vec::from_iter(sessions.filter(|one| one.front() == front));
                    feed.push_to(source, &sessions, missed.changed_at, now, &mut self.made);
                }
                (Audience::One(first), Some(feed)) => {
                    // Gather the service's other single subscribers that are due at the same time.
                    // `One` is the last variant of `Audience`, so they come next, in ascending
                    // order.
                    let mut sessions = vec![first];
                    while let Some((_, Audience::One(session))) =
                        owed.pop_due_if(due, |(other, _)| *other == service)
                    {
                        sessions.push(session);
                    }
                    self.backlog.hold_back(&service, &mut sessions, None);
                    feed.push_to(source, &sessions, None, now, &mut self.made);
                }
                (Audience::All | Audience::One(_), None) => {}
            }
            if !self.is_pushing {
                self.made.clear();
            }
        }
        self.made.pop_front()
    }

    /// Frees one feed's lists, and the feed if it is unused. Returns whether one was due.
    pub(crate) fn sweep_next(&mut self, now: Moment) -> bool {
        let Some(service) = self.sweeps.pop_due(now) else { return false };
        if self.feeds.get_mut(&service).is_some_and(Feed::sweep) {
            self.sweeps.set(now + SWEEP_INTERVAL, service);
        } else {
            self.feeds.remove(&service);
        }
        true
    }

    pub(crate) fn shrink(&mut self) {
        self.feeds.shrink_if_sparse();
        self.subscriptions.shrink_if_sparse();
    }

    fn open(&mut self, service: &ServiceKey, now: Moment) -> &mut Feed {
        self.feeds.entry_ref(service).or_insert_with(|| {
            self.sweeps.set(now + SWEEP_INTERVAL, service.clone());
            Feed::default()
        })
    }
}
