//! A thread with an event loop of its own.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use tokio::runtime::LocalRuntime;
use tokio::sync::oneshot;

/// Completes when the thread is to stop.
pub type Stopped = oneshot::Receiver<()>;

/// A running thread. Dropping this value tells the thread to stop, and waits until it has.
#[derive(Debug)]
pub struct Worker(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Worker {
    /// Runs `work` on a new thread, and calls `on_death` if it fails or panics.
    pub fn spawn(
        name: &str,
        on_death: impl FnOnce() + Send + 'static,
        work: impl AsyncFnOnce(Stopped) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let run = move || {
            let runtime = LocalRuntime::new()?;
            let outcome = runtime.block_on(work(stopped));
            // A DNS lookup may still be blocking one of tokio's helper threads. Do not wait for it.
            runtime.shutdown_background();
            outcome
        };
        let run_and_report = move || match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => {
                tracing::error!(thread = thread::current().name(), %error, "a thread has failed");
                on_death();
            }
            Err(_) => on_death(),
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run_and_report)?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic has been reported through `on_death`.
            let _ = thread.join();
        }
    }
}
