//! The thread for operators' requests. A listing may take a while, and no push waits behind it.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use rollcall_core::Unavailable;
use rollcall_core::runtime::Connector;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_local;

use crate::front::{self, Front};
use crate::{NodeContext, Worker, budget, samples, scatter_gather};

/// Jobs under way. Further ones wait. A streamed answer gives up its place with its first chunk.
const JOBS_MAX: usize = 32;
const SHEDDING_POLL: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce(Front) -> LocalBoxFuture<'static, ()> + Send>;

/// The way to that thread. Its queue holds one job for each connection at most.
#[derive(Debug)]
pub(crate) struct AdminQueue(flume::Sender<Job>, flume::Receiver<Job>);

impl AdminQueue {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = flume::unbounded();
        Self(sender, receiver)
    }

    /// If this future is dropped, so is the job. But one that `writes` and has begun is finished,
    /// so that no change is left half made.
    pub(crate) async fn run<T: Send + 'static>(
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
        self.0.send(job).map_err(|_| Unavailable::Stopping)?;
        outcome.await.map_err(|_| Unavailable::Stopping)
    }
}

pub fn start(
    connector: Connector,
    context: Arc<NodeContext>,
    on_death: impl FnOnce() + Send + 'static,
) -> io::Result<Worker> {
    front::spawn("office", connector, context, on_death, async |front| {
        tokio::join!(
            work(&front),
            scatter_gather::serve(&front),
            samples::keep(&front),
            excuse_shedding(&front),
            look_after_memory(&front)
        );
        Ok(())
    })
}

async fn work(front: &Front) {
    let room = Rc::new(Semaphore::new(JOBS_MAX));
    while let Ok(job) = front.context.office.1.recv_async().await {
        let (room, front) = (room.clone(), front.clone());
        spawn_local(async move {
            let _place = room.acquire().await;
            job(front).await;
        });
    }
}

async fn look_after_memory(front: &Front) {
    let mut evictions_logged = 0;
    loop {
        tokio::time::sleep(front::SHRINK_INTERVAL).await;
        front.registry.shrink_shards();
        let evictions = budget::usage().evictions;
        if evictions > evictions_logged {
            let count = evictions - evictions_logged;
            tracing::warn!(
                count,
                "dropped stalled clients, to keep their buffers within the budget"
            );
            evictions_logged = evictions;
        }
    }
}

/// A beat that any node turns away may be for a lease that this one times.
async fn excuse_shedding(Front { registry, context }: &Front) {
    loop {
        tokio::time::sleep(SHEDDING_POLL).await;
        if context
            .state
            .members()
            .iter()
            .any(|member| member.report.is_some_and(|it| it.is_shedding))
        {
            registry.excuse_silence();
        }
    }
}
