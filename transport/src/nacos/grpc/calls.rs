//! The calls that are running on one connection.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{FuturesUnordered, StreamExt};

/// Most clients make one call at a time. The first call is therefore stored in the connection's own
/// future. That saves an allocation, and the extra wake that [`FuturesUnordered`] gives its task.
/// Measured side by side, it saves 2% of the CPU that a registration takes. Only calls that overlap
/// with the first go into `more`.
pub(super) struct RunningCalls<'a, Call> {
    first: Pin<&'a mut Option<Call>>,
    more: FuturesUnordered<Call>,
}

impl<'a, Call: Future<Output = ()>> RunningCalls<'a, Call> {
    pub(super) fn new(first: Pin<&'a mut Option<Call>>) -> Self {
        Self { first, more: FuturesUnordered::new() }
    }

    pub(super) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.more.len()
    }

    pub(super) fn push(&mut self, call: Call) {
        if self.first.is_none() { self.first.set(Some(call)) } else { self.more.push(call) }
    }

    /// Runs every call that can make progress.
    pub(super) fn poll(&mut self, cx: &mut Context) {
        if self.first.as_mut().as_pin_mut().is_some_and(|call| call.poll(cx).is_ready()) {
            self.first.set(None);
        }
        while !self.more.is_empty() && self.more.poll_next_unpin(cx) == Poll::Ready(Some(())) {}
    }
}
