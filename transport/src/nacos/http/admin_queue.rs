//! Carries operators' requests to the admin thread. A listing may take a while, and no push must
//! wait behind it.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use rollcall_core::Unavailable;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_local;

use crate::listener::Front;

/// Jobs under way. Further ones wait. A streamed answer gives up its place with its first chunk.
const JOBS_MAX: usize = 32;

type Job = Box<dyn FnOnce(Front) -> LocalBoxFuture<'static, ()> + Send>;

/// The queue holds one job for each connection at most.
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

    /// If this future is dropped, so is the job. But one that `writes` and has begun is finished,
    /// so that no change is left half made.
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
