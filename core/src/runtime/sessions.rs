//! The open sessions of one front thread, and what is waiting for each.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use rollcall_model::{ServiceKey, SessionId};

use crate::push::{FuzzyWatches, SharedPush, Window};
use crate::time::Moment;

/// A client that leaves this soon after it was asked to is moving. One that leaves later has stayed,
/// as the Go SDK does when it does not know the node that was suggested.
pub(super) const MOVE_WITHIN: Duration = Duration::from_secs(10);
/// How long a client that has been asked to move may stay on a node that serves no client.
const EVICTION_WAIT: Duration = Duration::from_secs(2);

/// Something for a connection to tell its client, other than a push.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Another session has a later claim on one of its addresses. Ask whether it is still there.
    CheckAlive,
    /// Ask it to reconnect, to this host and HTTP port if it can.
    Move(Option<(String, u16)>),
    /// Close the connection, which makes any SDK try its next server.
    Close,
}

/// An order to send clients to other nodes.
#[derive(Clone, Debug)]
pub struct Relocation {
    pub who: Leaving,
    /// Hosts and HTTP ports, to be suggested in turn.
    pub targets: Vec<(String, u16)>,
}

/// Which clients are to leave a node.
#[derive(Clone, Copy, Debug)]
pub enum Leaving {
    /// Some of those whose SDK can move. Each is asked once for each `opened_before`.
    Some {
        count: usize,
        /// Later sessions are spared: they may be clients that came back for want of another node.
        opened_before: Moment,
    },
    /// The one that an operator has named, if its SDK can move.
    One(SessionId),
    /// Those that can move are asked to. The others, and those that stay too long, are disconnected.
    All,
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
    /// Whether its client's SDK moves when it is asked to.
    pub(super) can_move: bool,
    /// Whether this node has disconnected it, to send its client elsewhere.
    pub(super) is_evicted: bool,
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

    pub(super) fn deliver(&self, session: SessionId, shared_push: &Rc<SharedPush>) {
        if let Some(mut inbox) = self.inboxes.get(&session).map(|inbox| inbox.borrow_mut())
            && inbox.window.offer(shared_push)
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

    pub(super) fn check_alive(&self, session: SessionId) {
        self.inboxes.get(&session).inspect(|inbox| inbox.borrow_mut().notify(Notice::CheckAlive));
    }

    pub(super) fn relocate(&self, order: &Relocation, now: Moment) {
        let inboxes = self.inboxes.values().map(|inbox| inbox.borrow_mut());
        let mut targets = order.targets.iter().cycle();
        let mut ask = |inbox: &mut Inbox| {
            inbox.asked_at = now;
            inbox.notify(Notice::Move(targets.next().cloned()));
        };
        match order.who {
            Leaving::Some { count, opened_before } => {
                let eligible = inboxes.filter(|inbox| {
                    inbox.can_move && inbox.opened_at.max(inbox.asked_at) < opened_before
                });
                eligible.take(count).for_each(|mut inbox| ask(&mut inbox));
            }
            Leaving::One(session) => {
                let inbox = self.inboxes.get(&session).map(|inbox| inbox.borrow_mut());
                inbox.filter(|inbox| inbox.can_move).into_iter().for_each(|mut it| ask(&mut it));
            }
            Leaving::All => {
                for mut inbox in inboxes {
                    let asked_ago = now.since(inbox.asked_at);
                    if inbox.can_move && asked_ago >= MOVE_WITHIN {
                        ask(&mut inbox);
                    } else if asked_ago >= EVICTION_WAIT {
                        inbox.is_evicted = true;
                        inbox.notify(Notice::Close);
                    }
                }
            }
        }
    }
}
