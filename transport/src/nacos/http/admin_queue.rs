//! Carries operators' requests to the admin thread. A listing may take a while, and no push must
//! wait behind it.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use rollcall_core::Unavailable;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_local;

use crate::listener::Front;

/// How many jobs run at once. Further jobs wait. A streamed answer stops counting once it has made
/// its first chunk.
const JOBS_MAX: usize = 32;

type Job = Box<dyn FnOnce(Front) -> LocalBoxFuture<'static, ()> + Send>;

/// The jobs that wait for the admin thread. The channel needs no bound, because each connection has
/// one request at a time.
#[derive(Debug)]
pub(super) struct AdminQueue {
    sender: flume::Sender<Job>,
    receiver: flume::Receiver<Job>,
}

impl AdminQueue {
    pub(super) fn new() -> Self {
        let (sender, receiver) = flume::unbounded();
        Self { sender, receiver }
    }

    /// Runs `job` on the admin thread. Dropping this future cancels the job, unless it `writes` and
    /// has begun. Such a job is finished, so that no change is left half made.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        writes: bool,
        job: impl AsyncFnOnce(Front) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (mut done, outcome) = oneshot::channel();
        let job = async move |front| {
            if done.is_closed() {
                return;
            }
            tokio::select! {
                () = done.closed(), if !writes => {}
                output = job(front) => drop(done.send(output)),
            }
        };
        let job: Job = Box::new(|front| Box::pin(job(front)));
        self.sender.send(job).map_err(|_| Unavailable::Stopping)?;
        outcome.await.map_err(|_| Unavailable::Stopping)
    }

    /// Runs the jobs on the calling thread.
    pub(super) async fn serve(&self, front: &Front) {
        let room = Rc::new(Semaphore::new(JOBS_MAX));
        while let Ok(job) = self.receiver.recv_async().await {
            let room = room.clone();
            let front = front.clone();
            spawn_local(async move {
                let _permit = room.acquire().await;
                job(front).await;
            });
        }
    }
}
