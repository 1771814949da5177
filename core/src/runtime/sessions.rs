//! The open sessions of one front thread, and what is waiting for each.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use rollcall_model::{ServiceKey, SessionId};

use crate::push::{FuzzyWatches, SharedPush, Window};
use crate::time::Moment;

/// A client that disconnects this soon after it was asked to move is taken to be moving. One that
/// disconnects later had chosen to stay, as the Go SDK does when it does not know the node that was
/// suggested.
pub(super) const MOVE_WITHIN: Duration = Duration::from_secs(10);
/// When all clients have to leave, one that has been asked to move is disconnected after this long.
const EVICTION_WAIT: Duration = Duration::from_secs(2);

/// Something for a connection to tell its client, other than a push.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Ping the client, because another session has a later claim on one of its addresses. If it
    /// answers, call [`Session::confirm_alive`](super::Session::confirm_alive).
    CheckAlive,
    /// Ask the client to reconnect, to this host and HTTP port if it can.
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
    /// Up to `count` of the clients whose SDK can move. A client is asked only once for one value
    /// of `opened_before`.
    Some {
        count: usize,
        /// Sessions that opened later are spared, because they may be clients that came back for
        /// want of another node.
        opened_before: Moment,
    },
    /// The client that an operator has named, if its SDK can move.
    One(SessionId),
    /// Every client. Those that can move are asked to. The others, and those that stay too long,
    /// are disconnected.
    All,
}

/// The part of a session that the driver writes to, and that the session's connection reads.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    pub(super) window: Window,
    pub(super) fuzzy: FuzzyWatches,
    /// The notices that the connection has yet to take, at most one of each kind.
    pub(super) notices: Vec<Notice>,
    /// Wakes the task of the session's connection.
    pub(super) waker: Option<Waker>,
    opened_at: Moment,
    /// When the client was last asked to move.
    pub(super) asked_at: Moment,
    /// Whether the client's SDK moves when it is asked to.
    pub(super) can_move: bool,
    /// Whether this node has disconnected the client in order to send it elsewhere.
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
    /// How many sessions this thread has ever opened. It numbers them.
    opened: u64,
    /// Ids rise, so the oldest session comes first.
    inboxes: BTreeMap<SessionId, Rc<RefCell<Inbox>>>,
    /// The sessions that have a fuzzy watch.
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

    /// Notes whether `session` has a fuzzy watch. Returns `Some(true)` if it is the thread's first
    /// watcher, `Some(false)` if it was the last, and otherwise `None`.
    pub(super) fn set_watcher(&mut self, session: SessionId, is_watcher: bool) -> Option<bool> {
        let had_any = !self.watchers.is_empty();
        if is_watcher {
            self.watchers.insert(session);
        } else {
            self.watchers.remove(&session);
        }
        let has_any = !self.watchers.is_empty();
        (has_any != had_any).then_some(has_any)
    }

    pub(super) fn watchers(&self) -> Vec<SessionId> {
        self.watchers.iter().copied().collect()
    }

    /// Tells a fuzzy watcher of services that have got their first instance or lost their last.
    pub(super) fn announce<'a>(
        &self,
        watcher: SessionId,
        news: impl Iterator<Item = &'a (ServiceKey, bool)>,
    ) {
        let Some(mut inbox) = self.inboxes.get(&watcher).map(|it| it.borrow_mut()) else { return };
        let mut has_news = false;
        for (service, is_populated) in news {
            has_news |= inbox.fuzzy.handle_change(service, *is_populated);
        }
        if has_news {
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
                if let Some(mut inbox) = self.inboxes.get(&session).map(|inbox| inbox.borrow_mut())
                    && inbox.can_move
                {
                    ask(&mut inbox);
                }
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
