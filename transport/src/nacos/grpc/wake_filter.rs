//! Spares a connection the extra turn that h2 asks for whenever a stream has something to send.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

/// A waker for h2's connection that can be shut while that is about to be polled anyway. It is for
/// use on one thread, where nothing but the task itself can wake it meanwhile.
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
    /// For the task that polls this.
    pub(super) async fn new() -> Self {
        let task = std::future::poll_fn(|cx| cx.waker().clone().into()).await;
        let state = Arc::new(State { is_open: true.into(), task });
        Self { waker: state.clone().into(), state }
    }

    /// Ignores wakes until the next [`open`](Self::open).
    pub(super) fn shut(&self) {
        self.state.is_open.store(false, Ordering::Relaxed);
    }

    /// The context to poll the connection with.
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
