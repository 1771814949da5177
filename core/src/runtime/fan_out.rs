//! Hands pushes and fuzzy watches' news to a front thread's sessions, a few at a time.
//!
//! A session that is woken writes before the next look at the sockets. So each turn wakes only
//! so many, and pushes take turns: one with thousands of subscribers holds up no other.

use std::collections::VecDeque;
use std::rc::Rc;
use std::vec;

use rollcall_model::{ServiceKey, SessionId};

use super::sessions::Sessions;
use crate::push::{Push, SharedPush};
use crate::shrink::Shrink;

/// The acknowledgements of one turn are read before the next, which delays the rest of a push.
const SESSIONS_PER_TURN: usize = 512;
/// A service that churns is always being pushed, so it gets shorter turns.
const WEIGHT_OF_CHURN: usize = 8;
/// A session counts once more for each so many bytes of a list, and each so many pieces of news.
const BYTES_PER_SESSION: usize = 16 * 1024;
const NEWS_PER_SESSION: usize = 16;
/// The most news that a watcher is given at once.
const NEWS_PER_ROUND: usize = 4096;

// With this much half delivered, the lanes are left to fill, and shards coalesce.
const PUSHES_MAX: usize = 1024;
const NEWS_MAX: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct FanOut {
    /// Each with how much of a turn a session takes, and the sessions that lack it.
    pushes: VecDeque<(Rc<SharedPush>, usize, vec::IntoIter<SessionId>)>,
    pushes_made: u64,
    /// Services, and whether each now has instances.
    news: VecDeque<(ServiceKey, bool)>,
    /// How much of the news is going round, and the watchers that lack it.
    round: (usize, vec::IntoIter<SessionId>),
}

impl FanOut {
    pub(super) fn add_push(&mut self, Push { list, sessions, changed_at, is_churning }: Push) {
        let each = 1 + list.content.encoded().len() / BYTES_PER_SESSION;
        let each = if is_churning { each * WEIGHT_OF_CHURN } else { each };
        self.pushes_made += 1;
        let shared_push = SharedPush::new(self.pushes_made, list, changed_at);
        self.pushes.push_back((shared_push, each, sessions.into_iter()));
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
            && let Some((shared_push, each, mut audience)) = self.pushes.pop_front()
        {
            for session in audience.by_ref().take(budget.div_ceil(each)) {
                sessions.deliver(session, &shared_push);
                budget = budget.saturating_sub(each);
            }
            if audience.len() > 0 {
                self.pushes.push_back((shared_push, each, audience));
            }
        }
    }

    fn announce(&mut self, sessions: &Sessions) {
        if self.round.0 == 0 {
            self.round = (self.news.len().min(NEWS_PER_ROUND), sessions.watchers().into_iter());
        }
        let (count, watchers) = &mut self.round;
        for watcher in watchers.take(SESSIONS_PER_TURN.div_ceil(1 + *count / NEWS_PER_SESSION)) {
            sessions.announce(watcher, self.news.range(..*count));
        }
        if watchers.len() == 0 {
            self.news.drain(..std::mem::take(count));
            self.news.shrink_if_sparse();
        }
    }
}
