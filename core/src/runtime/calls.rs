//! The calls that one front thread has waiting on shards. The callers and the driver that brings
//! the replies all run on that thread, so the table needs no lock.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use crate::shard::{Reply, Response};
use crate::shrink::Shrink;

#[derive(Clone, Debug, Default)]
pub(super) struct PendingCalls(Rc<RefCell<Slab<State>>>);

#[derive(Debug)]
enum State {
    Waiting(Option<Waker>),
    Answered(Reply),
    /// The caller has dropped its future, so the reply will be discarded.
    Abandoned,
}

/// The future of one call's response. Dropping it does not take the command back.
#[derive(Debug)]
pub(super) struct Pending<T> {
    calls: PendingCalls,
    /// The call's id, or `None` once the future has completed.
    id: Option<usize>,
    response: PhantomData<fn() -> T>,
}

impl PendingCalls {
    pub(super) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub(super) fn shrink(&self) {
        self.0.borrow_mut().shrink_if_sparse();
    }

    /// Starts a call. Returns the id that its reply must carry, and the future of the response.
    pub(super) fn open<T>(&self) -> (usize, Pending<T>) {
        let id = self.0.borrow_mut().insert(State::Waiting(None));
        (id, Pending { calls: self.clone(), id: Some(id), response: PhantomData })
    }

    pub(super) fn answer(&self, id: usize, reply: Reply) {
        let mut states = self.0.borrow_mut();
        match states.get_mut(id).map(|state| std::mem::replace(state, State::Answered(reply))) {
            Some(State::Waiting(waker)) => waker.into_iter().for_each(Waker::wake),
            _ => drop(states.try_remove(id)),
        }
    }
}

impl<T: Response> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<T> {
        let Self { calls, id, .. } = &mut *self;
        let mut states = calls.0.borrow_mut();
        if let Some(State::Waiting(waker)) = id.and_then(|id| states.get_mut(id)) {
            waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
            return Poll::Pending;
        }
        match id.take().and_then(|id| states.try_remove(id)) {
            Some(State::Answered(reply)) => match T::from_reply(reply) {
                Some(response) => Poll::Ready(response),
                None => unreachable!("a shard makes its reply from the request's response type"),
            },
            _ => Poll::Pending,
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let mut states = self.calls.0.borrow_mut();
        match states.get_mut(id) {
            // The id is not used again until its reply has come.
            Some(state @ State::Waiting(_)) => *state = State::Abandoned,
            _ => drop(states.try_remove(id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_reply_goes_to_its_own_caller_or_to_nobody() {
        let calls = PendingCalls::default();
        let (early, _) = calls.open::<usize>();
        let (late, unread) = calls.open::<usize>();
        let (kept, mut read) = calls.open::<usize>();
        calls.answer(early, Reply::Replaced(1));
        calls.answer(late, Reply::Replaced(2));
        drop(unread);
        assert!((&mut read).now_or_never().is_none());
        calls.answer(kept, Reply::Replaced(3));
        assert_eq!(read.now_or_never(), Some(3));
        assert_eq!(calls.len(), 0);
    }
}
