//! One service as its readers see it: its lists, their stamps, and the pace of its pushes.
//!
//! After a push, a service waits before the next: three times what the push cost, from 1 to 200 ms.
//! Changes during this *gap* go out together. A quiet service may skip two gaps, so a short burst
//! is not delayed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rollcall_model::{Filter, SessionId};
use smallvec::SmallVec;

use super::backlog::Backlog;
use super::list::ListSource;
use super::{ListContent, Push, StampedList};
use crate::store::Change;
use crate::time::{Moment, Now};

/// How far a stamp may run ahead of the clock. Each new list needs a higher millisecond, so a
/// service that is changed and read more than 1,000 times a second makes its readers wait.
const STAMP_LEAD_MS_MAX: u64 = 50;

/// How many lists are kept for filters that are queried but not subscribed to.
const QUERY_VIEWS_MAX: usize = 16;

/// A list of this size takes long enough to make that pushes of smaller ones go first.
const LARGE_LIST_BYTES: usize = 64 * 1024;

// The estimated time that a push takes a front thread, for each subscriber and for each KiB sent.
const COST_PER_SUBSCRIBER: Duration = Duration::from_micros(5);
const COST_PER_KIB: Duration = Duration::from_nanos(400);
/// The estimated time that making a list takes the shard, for each instance in it.
const COST_PER_INSTANCE: Duration = Duration::from_nanos(150);
/// The gap after a push is this many times the push's cost, but from `GAP_MIN` to `GAP_MAX`.
const GAP_PER_COST: u32 = 3;
const GAP_MIN: Duration = Duration::from_millis(1);
const GAP_MAX: Duration = Duration::from_millis(200);
/// How many gaps a quiet service may skip, as when an instance leaves and its successor joins.
const BURST: u32 = 2;
/// A list that is made for a query or a subscription is followed by a gap too. Such gaps are
/// skipped until they add up to this much. After that, readers wait and share the next list.
/// Otherwise a fleet that registers and subscribes at once would have a list made for each member.
const READ_GAPS_SKIPPED: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(super) struct Feed {
    /// One view for each filter that is in use.
    views: SmallVec<[View; 1]>,
    stamps: Stamps,
    /// When the gaps after all past pushes end, if they are laid end to end.
    gaps_end_at: Moment,
    /// The gap after the latest push.
    gap: Duration,
    /// When the gaps end that follow the lists which were made for readers.
    read_gaps_end_at: Moment,
    /// The size of the service's largest list, as of the last time that one was made.
    size: Size,
}

/// How long a service's lists take to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Size {
    #[default]
    Small,
    Large,
}

/// The service as the readers with one filter see it.
#[derive(Debug)]
struct View {
    filter: Filter,
    /// The current list, if one has been made since the last change.
    content: Option<Arc<ListContent>>,
    subscribers: BTreeSet<SessionId>,
    /// Whether the subscribers are owed a push.
    changed: bool,
    /// The time of the earliest change that the subscribers have not been sent.
    changed_at: Option<Moment>,
}

/// Keeps a service's stamps rising, because SDKs drop a list that is older than the one they have.
#[derive(Debug, Default)]
struct Stamps {
    /// The highest stamp that a retired list went out with.
    highest_ms: u64,
    /// The lowest stamp that a new list may have.
    floor_ms: u64,
}

impl Feed {
    pub(super) fn size(&self) -> Size {
        self.size
    }
    pub(super) fn subscribe(&mut self, session: SessionId, filter: &Filter) {
        self.unsubscribe(session);
        let index = self.view_index(filter);
        self.views[index].subscribers.insert(session);
    }

    pub(super) fn unsubscribe(&mut self, session: SessionId) {
        for view in &mut self.views {
            view.subscribers.remove(&session);
        }
    }

    pub(super) fn subscribers(&self) -> impl Iterator<Item = (SessionId, Filter)> {
        self.views
            .iter()
            .flat_map(|view| view.subscribers.iter().map(|&one| (one, view.filter.clone())))
    }

    /// Retires the lists that `change` touches. Returns whether a push is owed now but was not.
    pub(super) fn handle_change(&mut self, change: &Change, now: Moment) -> bool {
        let owed = self.owes_push();
        for view in &mut self.views {
            let is_touched = match change {
                Change::Listed { before, after, .. } => {
                    before.iter().chain(after).any(|one| view.filter.selects(one))
                }
                Change::Threshold => true,
                Change::Populated(_) => false,
            };
            if is_touched {
                view.retire(&mut self.stamps);
                view.changed = !view.subscribers.is_empty();
                view.changed_at = view.changed.then(|| view.changed_at.unwrap_or(now));
            }
        }
        self.stamps.floor_ms = self.stamps.highest_ms + 1;
        !owed && self.owes_push()
    }

    /// Marks every subscriber as owed a push. Returns whether a push is owed now but was not
    /// before.
    pub(super) fn owe_all(&mut self) -> bool {
        let owed = self.owes_push();
        self.views.iter_mut().for_each(|view| view.changed = !view.subscribers.is_empty());
        !owed && self.owes_push()
    }

    /// Returns the current list. If a new one may not be made yet, the error says when to ask
    /// again.
    pub(super) fn read(
        &mut self,
        source: ListSource,
        filter: &Filter,
        now: Now,
    ) -> Result<StampedList, Moment> {
        let index = self.view_index(filter);
        if self.views[index].content.is_some() {
            return Ok(self.list(index, source, now));
        }
        let paced_at = self.read_gaps_end_at - READ_GAPS_SKIPPED;
        let ready_at = paced_at.max(now.moment + self.stamps.wait(now));
        if ready_at > now.moment {
            return Err(ready_at);
        }
        let list = self.list(index, source, now);
        let cost = COST_PER_INSTANCE * list.content.instances().len() as u32;
        self.read_gaps_end_at = self.read_gaps_end_at.max(now.moment) + cost * GAP_PER_COST;
        Ok(list)
    }

    /// The earliest moment for the next push to all subscribers.
    pub(super) fn push_at(&self, now: Now) -> Moment {
        let pace = self.gaps_end_at.since(now.moment).saturating_sub(self.gap * BURST);
        now.moment + pace.max(self.stamps.wait(now))
    }

    /// Makes the pushes that are owed, one per filter.
    pub(super) fn push_to_all(
        &mut self,
        source: ListSource,
        backlog: &mut Backlog,
        now: Now,
        out: &mut impl Extend<Push>,
    ) {
        let is_churning = self.gaps_end_at > now.moment;
        let mut cost = Duration::ZERO;
        for index in 0..self.views.len() {
            let view = &mut self.views[index];
            let changed_at = view.changed_at.take();
            if !std::mem::take(&mut view.changed) {
                continue;
            }
            let mut sessions = Vec::from_iter(view.subscribers.iter().copied());
            backlog.hold_back(source.service, &mut sessions, changed_at);
            if sessions.is_empty() {
                continue;
            }
            let list = self.list(index, source, now);
            let kib = (list.content.encoded().len() / 1024) as u32;
            cost += (COST_PER_SUBSCRIBER + COST_PER_KIB * kib) * sessions.len() as u32;
            cost += COST_PER_INSTANCE * list.content.instances().len() as u32;
            out.extend([Push { list, sessions, changed_at, is_churning }]);
        }
        self.gap = (cost * GAP_PER_COST).clamp(GAP_MIN, GAP_MAX);
        self.gaps_end_at = self.gaps_end_at.max(now.moment) + self.gap;
    }

    /// Makes pushes for those of `sessions` that are not about to get one anyway.
    pub(super) fn push_to(
        &mut self,
        source: ListSource,
        sessions: &[SessionId],
        changed_at: Option<Moment>,
        now: Now,
        out: &mut impl Extend<Push>,
    ) {
        for index in 0..self.views.len() {
            let view = &self.views[index];
            if view.changed {
                continue;
            }
            let its_own = sessions.iter().filter(|session| view.subscribers.contains(session));
            let sessions = Vec::from_iter(its_own.copied());
            if !sessions.is_empty() {
                let list = self.list(index, source, now);
                out.extend([Push { list, sessions, changed_at, is_churning: false }]);
            }
        }
    }

    /// Frees the lists. Returns `false` if nobody has used the feed since the last sweep.
    pub(super) fn sweep(&mut self) -> bool {
        let used = !self.views.is_empty();
        self.views.retain(|view| {
            view.retire(&mut self.stamps);
            !view.subscribers.is_empty()
        });
        used
    }

    /// The current list of the view at `index`, which is made if none is kept.
    fn list(&mut self, index: usize, source: ListSource, now: Now) -> StampedList {
        let view = &self.views[index];
        if let Some(kept) = view.content.clone().and_then(|kept| kept.stamp(now.epoch_ms())) {
            return kept;
        }
        let stamp_ms = self.stamps.floor_ms.max(now.epoch_ms());
        let list = source.list(&view.filter, stamp_ms, self.kept_lists());
        self.views[index].content = Some(list.content.clone());
        let is_large = self.kept_lists().any(|kept| kept.encoded().len() >= LARGE_LIST_BYTES);
        self.size = if is_large { Size::Large } else { Size::Small };
        list
    }

    fn kept_lists(&self) -> impl Iterator<Item = &ListContent> {
        self.views.iter().filter_map(|view| view.content.as_deref())
    }

    fn owes_push(&self) -> bool {
        self.views.iter().any(|view| view.changed)
    }

    /// Finds or adds the view for `filter`. Adding one may evict the oldest view that has no
    /// subscribers.
    fn view_index(&mut self, filter: &Filter) -> usize {
        if let Some(index) = self.views.iter().position(|view| view.filter == *filter) {
            return index;
        }
        let mut queried = (0..self.views.len()).filter(|&i| self.views[i].subscribers.is_empty());
        if let Some(oldest) = queried.next()
            && 1 + queried.count() >= QUERY_VIEWS_MAX
        {
            self.views.remove(oldest).retire(&mut self.stamps);
        }
        let filter = filter.clone();
        self.views.push(View {
            filter,
            content: None,
            subscribers: BTreeSet::new(),
            changed: false,
            changed_at: None,
        });
        self.views.len() - 1
    }
}

impl View {
    fn retire(&mut self, stamps: &mut Stamps) {
        if let Some(content) = self.content.take() {
            stamps.highest_ms = stamps.highest_ms.max(content.retire());
            stamps.floor_ms = stamps.floor_ms.max(stamps.highest_ms);
        }
    }
}

impl Stamps {
    /// How long a new list has to wait, to keep its stamp near the clock.
    fn wait(&self, now: Now) -> Duration {
        Duration::from_millis(self.floor_ms.saturating_sub(now.epoch_ms() + STAMP_LEAD_MS_MAX))
    }
}
