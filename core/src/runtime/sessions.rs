//! The open sessions of one front thread, and what is waiting for each.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::Waker;

use crate::client::{FuzzyWatches, Parcel, Window};
use crate::model::{ServiceKey, SessionId};
use crate::time::Moment;

/// Something for a connection to tell its client, other than a push.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Another node has a later claim on one of its addresses. Ask whether it is still there.
    Doubt,
    /// Ask it to reconnect, to this host and HTTP port if it can.
    Move(Option<(String, u16)>),
}

/// An order to send some clients to other nodes. Each is asked once per order's `opened_before`.
#[derive(Clone, Debug)]
pub struct Relocation {
    pub count: usize,
    /// The only session to ask, if an operator has named one.
    pub session: Option<SessionId>,
    /// Later sessions are spared: they may be clients that came back for want of another node.
    pub opened_before: Moment,
    /// Hosts and HTTP ports, to be suggested in turn.
    pub targets: Vec<(String, u16)>,
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    pub(super) window: Window,
    pub(super) fuzzy: FuzzyWatches,
    /// At most one of each kind.
    pub(super) notices: Vec<Notice>,
    pub(super) waker: Option<Waker>,
    opened_at: Moment,
    /// When its client was last asked to move.
    pub(super) asked_at: Moment,
}

impl Inbox {
    fn notify(&mut self, notice: Notice) {
        self.notices
            .retain(|other| std::mem::discriminant(other) != std::mem::discriminant(&notice));
        self.notices.push(notice);
        self.wake();
    }

    pub(super) fn wake(&self) {
        self.waker.iter().for_each(Waker::wake_by_ref);
    }
}

#[derive(Debug)]
pub(super) struct Sessions {
    front: u16,
    opened: u64,
    /// Oldest first.
    inboxes: BTreeMap<SessionId, Rc<RefCell<Inbox>>>,
    /// Those with a fuzzy watch.
    watchers: BTreeSet<SessionId>,
}

impl Sessions {
    pub(super) fn new(front: u16) -> Self {
        Self { front, opened: 0, inboxes: BTreeMap::new(), watchers: BTreeSet::new() }
    }

    pub(super) fn open(&mut self, now: Moment) -> (SessionId, Rc<RefCell<Inbox>>) {
        self.opened += 1;
        let id = SessionId::new(self.front, self.opened);
        let inbox = Rc::new(RefCell::new(Inbox { opened_at: now, ..Inbox::default() }));
        self.inboxes.insert(id, inbox.clone());
        (id, inbox)
    }

    pub(super) fn close(&mut self, session: SessionId) {
        self.inboxes.remove(&session);
    }

    pub(super) fn deliver(&self, session: SessionId, parcel: &Rc<Parcel>) {
        if let Some(mut inbox) = self.inboxes.get(&session).map(|inbox| inbox.borrow_mut())
            && inbox.window.offer(parcel)
        {
            inbox.wake();
        }
    }

    /// Returns whether the thread has watchers, if that has changed.
    pub(super) fn set_watcher(&mut self, session: SessionId, is_watcher: bool) -> Option<bool> {
        let had_any = !self.watchers.is_empty();
        _ = if is_watcher { self.watchers.insert(session) } else { self.watchers.remove(&session) };
        (had_any == self.watchers.is_empty()).then_some(!had_any)
    }

    pub(super) fn watchers(&self) -> Vec<SessionId> {
        self.watchers.iter().copied().collect()
    }

    pub(super) fn announce<'a>(
        &self,
        watcher: SessionId,
        news: impl Iterator<Item = &'a (ServiceKey, bool)>,
    ) {
        let Some(mut inbox) = self.inboxes.get(&watcher).map(|it| it.borrow_mut()) else { return };
        if news.filter(|(service, has_any)| inbox.fuzzy.handle_change(service, *has_any)).count()
            > 0
        {
            inbox.wake();
        }
    }

    pub(super) fn wake_all(&self) {
        self.inboxes.values().for_each(|inbox| inbox.borrow().wake());
    }

    pub(super) fn doubt(&self, session: SessionId) {
        self.inboxes.get(&session).inspect(|inbox| inbox.borrow_mut().notify(Notice::Doubt));
    }

    pub(super) fn relocate(&self, order: &Relocation, now: Moment) {
        let named =
            self.inboxes.iter().filter(|(id, _)| order.session.is_none_or(|only| only == **id));
        let inboxes = named.map(|(_, inbox)| inbox.borrow_mut());
        let eligible =
            inboxes.filter(|inbox| inbox.opened_at.max(inbox.asked_at) < order.opened_before);
        let mut targets = order.targets.iter().cycle();
        for mut inbox in eligible.take(order.count) {
            inbox.asked_at = now;
            inbox.notify(Notice::Move(targets.next().cloned()));
        }
    }
}
