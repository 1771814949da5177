//! Spares a connection the extra turn that h2 asks for whenever a stream has something to send.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

/// A waker for h2's connection, which ignores wakes while the task is about to poll that connection
/// anyway. Measured side by side, this gave three percent more registrations a second.
///
/// Use it on one thread only. There, nothing but the task itself runs while the filter is shut, so
/// no wake from elsewhere can be lost.
#[derive(Debug)]
pub(super) struct WakeFilter {
    state: Arc<State>,
    waker: Waker,
}

#[derive(Debug)]
struct State {
    is_open: AtomicBool,
    task: Waker,
}

impl WakeFilter {
    /// Makes a filter that wakes the task which awaits this call.
    pub(super) async fn new() -> Self {
        let task = std::future::poll_fn(|cx| cx.waker().clone().into()).await;
        let state = Arc::new(State { is_open: true.into(), task });
        Self { waker: state.clone().into(), state }
    }

    /// Ignores wakes until the next [`open`](Self::open).
    pub(super) fn shut(&self) {
        self.state.is_open.store(false, Ordering::Relaxed);
    }

    /// Lets wakes through again, and returns the context to poll h2's connection with.
    pub(super) fn open(&self) -> Context<'_> {
        self.state.is_open.store(true, Ordering::Relaxed);
        Context::from_waker(&self.waker)
    }
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_open.load(Ordering::Relaxed) {
            self.task.wake_by_ref();
        }
    }
}
