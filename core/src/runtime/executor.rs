//! How a shard's thread waits: in a glommio executor, or parked.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use super::channel::Notifier;
use super::worker::Worker;

/// What runs the shard loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Executor {
    /// A glommio executor per shard.
    #[cfg(target_os = "linux")]
    Glommio,
    /// A plain thread per shard.
    Thread,
}

impl Executor {
    /// Chooses glommio if the kernel allows it. Otherwise it logs why not, and chooses plain
    /// threads.
    pub fn best() -> Self {
        #[cfg(target_os = "linux")]
        match uring::check() {
            Ok(()) => return Self::Glommio,
            Err(reason) => tracing::warn!(%reason, "no io_uring: shards run on plain threads"),
        }
        Self::Thread
    }

    pub(super) fn run(self, worker: Worker) {
        match self {
            #[cfg(target_os = "linux")]
            Self::Glommio => match uring::executor() {
                Ok(executor) => executor.run(uring::run(worker)),
                // The limit on locked memory may allow some shards' rings and not the rest.
                Err(reason) => {
                    tracing::warn!(%reason, "no io_uring: this shard runs on a plain thread");
                    run_parked(worker);
                }
            },
            Self::Thread => run_parked(worker),
        }
    }
}

fn run_parked(mut worker: Worker) {
    let parker = Parker::new();
    while let Some(idle) = worker.work() {
        parker.wait(&worker.notifier, idle);
    }
}

/// Parks the thread that made it, until a notifier wakes that thread.
struct Parker(Waker);

impl Parker {
    fn new() -> Self {
        struct Unpark(Thread);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        Self(Arc::new(Unpark(thread::current())).into())
    }

    /// Blocks for up to `limit`. Returns whether there has been a notification.
    fn wait(&self, notifier: &Notifier, limit: Duration) -> bool {
        let is_notified = || notifier.poll(&Context::from_waker(&self.0)).is_ready();
        is_notified() || {
            thread::park_timeout(limit);
            is_notified()
        }
    }
}

#[cfg(target_os = "linux")]
mod uring {
    use std::future::poll_fn;
    use std::io;

    use futures_util::future::select;
    use glommio::timer::Timer;
    use glommio::{LocalExecutor, LocalExecutorBuilder};

    use super::{Duration, Parker, Worker};

    /// Before glommio sleeps, it interrupts all of the process's cores, which costs more than a
    /// batch of calls does. So an idle shard first parks its thread for this long, in case another
    /// batch comes.
    const PARK_TIME: Duration = Duration::from_millis(1);

    /// glommio panics or exits on a kernel that refuses io_uring, so ask the kernel first.
    pub(super) fn check() -> io::Result<()> {
        let mut probe = io_uring::Probe::new();
        io_uring::IoUring::new(1)?.submitter().register_probe(&mut probe)?;
        // This operation came with Linux 5.8, the oldest kernel that glommio supports.
        if !probe.is_supported(io_uring::opcode::Tee::CODE) {
            return Err(io::Error::other("the kernel is older than 5.8"));
        }
        executor().map(drop)
    }

    pub(super) fn executor() -> io::Result<LocalExecutor> {
        // A shard does no I/O, so it needs next to none of glommio's locked buffer memory.
        Ok(LocalExecutorBuilder::default().io_memory(0).make()?)
    }

    /// Runs the shard as the executor's only task, so that nothing else can delay its waking.
    pub(super) async fn run(mut worker: Worker) {
        let parker = Parker::new();
        while let Some(idle) = worker.work() {
            if !parker.wait(&worker.notifier, idle.min(PARK_TIME)) && idle > PARK_TIME {
                select(poll_fn(|cx| worker.notifier.poll(cx)), Timer::new(idle - PARK_TIME)).await;
            }
        }
    }
}
