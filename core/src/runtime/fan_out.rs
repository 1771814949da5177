//! Hands pushes and fuzzy watches' news to a front thread's sessions, a few at a time.
//!
//! A session that is woken writes to its socket before the thread reads any socket again. So each
//! turn wakes a limited number of sessions, and pushes take turns. A push with thousands of
//! subscribers then holds up neither requests nor other pushes.

use std::collections::VecDeque;
use std::rc::Rc;
use std::vec;

use rollcall_model::{ServiceKey, SessionId};

use super::sessions::Sessions;
use crate::push::{Push, SharedPush};
use crate::shrink::Shrink;

/// The budget of one turn, in sessions. It is not smaller because the thread reads one turn's
/// acknowledgements before the next turn, which delays the rest of a push.
const SESSIONS_PER_TURN: usize = 512;
/// A session counts this many times if its service is churning. Such a service is always being
/// pushed, so it gets shorter turns.
const WEIGHT_OF_CHURN: usize = 8;
/// A session counts once more for each time that its list has this many bytes.
const BYTES_PER_SESSION: usize = 16 * 1024;
/// A watcher counts once more for each time that it is given this many pieces of news.
const NEWS_PER_SESSION: usize = 16;
/// The most news that a watcher is given at once.
const NEWS_PER_ROUND: usize = 4096;

// With this many pushes or pieces of news still to deliver, the driver stops reading the channels.
// They then fill up, and the shards coalesce their pushes.
const PUSHES_MAX: usize = 1024;
const NEWS_MAX: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct FanOut {
    /// The pushes that some session still lacks, in the order of their next turns.
    pushes: VecDeque<Delivery>,
    /// The id of the latest push.
    pushes_made: u64,
    /// The news for fuzzy watchers: services, and whether each now has instances.
    news: VecDeque<(ServiceKey, bool)>,
    /// How many pieces at the front of `news` are being handed out in the current round.
    round_len: usize,
    /// The watchers that have yet to get the current round.
    round_watchers: vec::IntoIter<SessionId>,
}

/// A push that is being handed to its sessions.
struct Delivery {
    shared_push: Rc<SharedPush>,
    /// How much of a turn's budget each session takes.
    weight: usize,
    /// The sessions that have yet to get the push.
    sessions: vec::IntoIter<SessionId>,
}

impl FanOut {
    pub(super) fn add_push(&mut self, Push { list, sessions, changed_at, is_churning }: Push) {
        let mut weight = 1 + list.content.encoded().len() / BYTES_PER_SESSION;
        if is_churning {
            weight *= WEIGHT_OF_CHURN;
        }
        self.pushes_made += 1;
        let shared_push = SharedPush::new(self.pushes_made, list, changed_at);
        self.pushes.push_back(Delivery { shared_push, weight, sessions: sessions.into_iter() });
    }

    pub(super) fn add_news(&mut self, service: ServiceKey, is_populated: bool) {
        self.news.push_back((service, is_populated));
    }

    pub(super) fn is_full(&self) -> bool {
        self.pushes.len() >= PUSHES_MAX || self.news.len() >= NEWS_MAX
    }

    /// Returns whether there is more to do.
    pub(super) fn turn(&mut self, sessions: &Sessions) -> bool {
        self.push(sessions);
        if !self.news.is_empty() {
            self.announce(sessions);
        }
        !self.pushes.is_empty() || !self.news.is_empty()
    }

    fn push(&mut self, sessions: &Sessions) {
        let mut budget = SESSIONS_PER_TURN;
        while budget > 0
            && let Some(mut delivery) = self.pushes.pop_front()
        {
            for session in delivery.sessions.by_ref().take(budget.div_ceil(delivery.weight)) {
                sessions.deliver(session, &delivery.shared_push);
                budget = budget.saturating_sub(delivery.weight);
            }
            if delivery.sessions.len() > 0 {
                self.pushes.push_back(delivery);
            }
        }
    }

    fn announce(&mut self, sessions: &Sessions) {
        if self.round_len == 0 {
            self.round_len = self.news.len().min(NEWS_PER_ROUND);
            self.round_watchers = sessions.watchers().into_iter();
        }
        let weight = 1 + self.round_len / NEWS_PER_SESSION;
        for watcher in self.round_watchers.by_ref().take(SESSIONS_PER_TURN.div_ceil(weight)) {
            sessions.announce(watcher, self.news.range(..self.round_len));
        }
        if self.round_watchers.len() == 0 {
            self.news.drain(..self.round_len);
            self.round_len = 0;
            self.news.shrink_if_sparse();
        }
    }
}
