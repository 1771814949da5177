//! A shard's latest events, and how they are read.
//!
//! Each class of event has a ring of its own. So no storm of updates, subscriptions or pushes can
//! displace the record of why an instance went.

use std::collections::VecDeque;
use std::ops::Range;

use rollcall_model::{Address, ServiceKey};
use serde::{Deserialize, Serialize};

use super::{Event, EventKind, Reason};

/// How many events each ring keeps, at about 150 bytes each. [`ring_of`] gives the index.
const CAPACITIES: [usize; 4] = [32 * 1024, 4096, 8192, 4096];
/// How many events of each ring one step of a query looks at. Pushes get their turn between steps.
const STEP: usize = 2048;

/// Selects events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub namespace: Option<String>,
    pub group: Option<String>,
    pub service: Option<ServiceKey>,
    pub address: Option<Address>,
    /// The kinds of event to select. An empty list selects all kinds but pushes.
    pub kinds: Vec<EventKind>,
    pub time_us: Range<u64>,
    pub order: Order,
    /// The most events to return. Events of one microsecond stay together, so an answer may have a
    /// few more.
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// One page of the answer to a [`Query`]. It has all selected events outside `unread_us`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Excerpt {
    pub events: Vec<Event>,
    /// The part of the query's time that is still to be read. Query it to get the next page.
    pub unread_us: Range<u64>,
    /// Whether the log has dropped events from the query's time, which it might have selected.
    pub has_gap: bool,
}

#[derive(Debug, Default)]
pub(crate) struct EventLog {
    rings: [Ring; 4],
    latest_us: u64,
}

#[derive(Debug, Default)]
struct Ring {
    /// The oldest event comes first.
    events: VecDeque<Event>,
    /// The time of the latest event that was dropped to make room.
    dropped_us: Option<u64>,
}

/// The index of the ring that keeps such events. Each frequent class has its own: clients' updates,
/// subscriptions, and pushes. All other events share ring 0.
fn ring_of(kind: EventKind, reason: Reason) -> usize {
    match (kind, reason) {
        (EventKind::UpdateInstance, Reason::Request) => 1,
        (EventKind::SubscribeService | EventKind::UnsubscribeService, _) => 2,
        (EventKind::PushService, _) => 3,
        _ => 0,
    }
}

impl EventLog {
    /// Appends `event` at `now_us`, or just after the latest event, so that no two events of a
    /// shard have the same time.
    pub(crate) fn record(&mut self, event: Event, now_us: u64) {
        let index = ring_of(event.kind, event.reason);
        let Ring { events, dropped_us } = &mut self.rings[index];
        if events.len() == CAPACITIES[index] {
            *dropped_us = events.pop_front().map(|oldest| oldest.time_us);
        }
        self.latest_us = now_us.max(self.latest_us + 1);
        events.push_back(Event { time_us: self.latest_us, ..event });
    }

    /// Runs one step of `query`. The excerpt says what is left to read.
    pub(crate) fn read(&self, query: &Query) -> Excerpt {
        let rings = self.rings.iter().enumerate().filter(|(index, _)| query.concerns(*index));
        Excerpt::merge(rings.map(|(_, ring)| ring.read(query)), query)
    }
}

impl Ring {
    fn read(&self, query: &Query) -> Excerpt {
        let Range { start, end } = query.time_us;
        let [first, last] = [start, end.max(start)]
            .map(|time_us| self.events.partition_point(|event| event.time_us < time_us));
        let (looked_at, unread_us) = match query.order {
            _ if last - first <= STEP => (first..last, query.nothing()),
            Order::OldestFirst => (first..first + STEP, self.events[first + STEP].time_us..end),
            Order::NewestFirst => (last - STEP..last, start..self.events[last - STEP].time_us),
        };
        let selected = self.events.range(looked_at).filter(|it| query.selects(it));
        // One event past the limit makes the merge cut the excerpt, and note where it did.
        let most = query.limit.saturating_add(1);
        let events = match query.order {
            Order::OldestFirst => selected.take(most).cloned().collect(),
            Order::NewestFirst => selected.rev().take(most).cloned().collect(),
        };
        Excerpt { events, unread_us, has_gap: self.dropped_us >= Some(start) }
    }
}

impl Query {
    /// Whether the ring with this index can hold events that the query selects.
    fn concerns(&self, ring: usize) -> bool {
        let is_there = |&kind| {
            [Reason::Request, Reason::Operator].iter().any(|&reason| ring_of(kind, reason) == ring)
        };
        self.kinds.iter().any(is_there)
            || self.kinds.is_empty() && !is_there(&EventKind::PushService)
    }

    fn selects(&self, event: &Event) -> bool {
        self.service.as_ref().is_none_or(|service| *service == event.service)
            && self.namespace.as_ref().is_none_or(|id| id == event.service.namespace())
            && self.group.as_ref().is_none_or(|name| name == event.service.group())
            && (self.address.is_none() || self.address == event.detail.address)
            && (self.kinds.is_empty() || self.kinds.contains(&event.kind))
    }

    /// The empty range at the far end of the query's time, which says that nothing is left to read.
    fn nothing(&self) -> Range<u64> {
        let Range { start, end } = self.time_us;
        if self.order == Order::OldestFirst { end.max(start)..end } else { start..start }
    }
}

impl Excerpt {
    /// Joins the answers of several logs to one query. The result covers only the time that all of
    /// them have read, so that paging skips no event.
    pub fn merge(parts: impl IntoIterator<Item = Self>, query: &Query) -> Self {
        let mut all = Self { unread_us: query.nothing(), ..Self::default() };
        for Self { events, unread_us, has_gap } in parts {
            all.events.extend(events);
            all.has_gap |= has_gap;
            match query.order {
                Order::OldestFirst => {
                    all.unread_us.start = all.unread_us.start.min(unread_us.start)
                }
                Order::NewestFirst => all.unread_us.end = all.unread_us.end.max(unread_us.end),
            }
        }
        all.events.sort_by_key(|event| event.time_us);
        if query.order == Order::NewestFirst {
            all.events.reverse();
        }
        all.cut(query);
        all
    }

    /// Appends `next`, the answer to the same query about the time that this excerpt left unread.
    pub(crate) fn extend(&mut self, next: Self, query: &Query) {
        self.events.extend(next.events);
        self.unread_us = next.unread_us;
        self.has_gap |= next.has_gap;
        self.cut(query);
    }

    /// Drops the events in the unread time, and those past the query's limit, whose time then
    /// becomes unread.
    fn cut(&mut self, query: &Query) {
        let Self { events, unread_us, .. } = self;
        events.retain(|event| !unread_us.contains(&event.time_us));
        if events.len() > query.limit {
            let last_us = events[query.limit.saturating_sub(1)].time_us;
            match query.order {
                Order::OldestFirst => unread_us.start = last_us + 1,
                Order::NewestFirst => unread_us.end = last_us,
            }
            events.retain(|event| !unread_us.contains(&event.time_us));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Detail;
    use super::*;

    fn event(kind: EventKind, service: &str) -> Event {
        Event::new(kind, &service.parse().unwrap(), Reason::Request, Detail::default())
    }

    fn query(order: Order, limit: usize) -> Query {
        Query {
            namespace: None,
            group: None,
            service: None,
            address: None,
            kinds: Vec::new(),
            time_us: 0..u64::MAX,
            order,
            limit,
        }
    }

    #[test]
    fn pages_of_two_logs_give_each_event_once_in_either_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut logs = [EventLog::default(), EventLog::default()];
        let mut expected = Vec::new();
        for now_us in (0..12_000).map(|step| step / 2) {
            let kinds =
                [EventKind::RegisterInstance, EventKind::UpdateInstance, EventKind::PushService];
            let kind = kinds[random.usize(..5) % 3];
            let is_wanted = random.usize(..4) == 0;
            let log = &mut logs[random.usize(..2)];
            log.record(event(kind, if is_wanted { "pay" } else { "cart" }), now_us);
            expected.extend((is_wanted && kind != EventKind::PushService).then_some(log.latest_us));
        }
        expected.sort_unstable();
        for (order, limit) in
            [(Order::OldestFirst, 97), (Order::NewestFirst, 97), (Order::NewestFirst, 9999)]
        {
            let mut query = Query { service: "pay".parse().ok(), ..query(order, limit) };
            let mut times = Vec::new();
            while !query.time_us.is_empty() {
                let page = Excerpt::merge(logs.iter().map(|log| log.read(&query)), &query);
                assert!(page.events.len() <= limit + 1 && !page.has_gap);
                times.extend(page.events.iter().map(|event| event.time_us));
                query.time_us = page.unread_us;
            }
            if order == Order::NewestFirst {
                times.reverse();
            }
            assert_eq!(times, expected);
        }
    }

    #[test]
    fn a_group_selects_the_events_of_its_services() {
        let mut log = EventLog::default();
        for name in ["shop@@pay", "pay"] {
            log.record(event(EventKind::RegisterInstance, name), 1);
        }
        let found = log.read(&Query { group: Some("shop".into()), ..query(Order::NewestFirst, 9) });
        assert_eq!(Vec::from_iter(found.events.iter().map(|it| it.service.group())), ["shop"]);
    }

    #[test]
    fn a_storm_of_updates_leaves_a_gap_only_among_updates() {
        let mut log = EventLog::default();
        log.record(event(EventKind::DeregisterInstance, "pay"), 1);
        (0..100_000)
            .for_each(|now_us| log.record(event(EventKind::UpdateInstance, "cart"), now_us));
        let removals =
            Query { kinds: vec![EventKind::DeregisterInstance], ..query(Order::NewestFirst, 9) };
        let found = log.read(&removals);
        assert_eq!((found.events.len(), found.has_gap), (1, false));
        assert!(log.read(&query(Order::NewestFirst, 9)).has_gap);
        assert_eq!(log.rings[1].events.len(), CAPACITIES[1]);
    }
}
