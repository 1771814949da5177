//! The workloads in which each connection sends a request as soon as the last has returned.

mod dns;
mod query;
mod register;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
pub(crate) use query::{Protocol, query};
pub(crate) use register::{Write, register};
use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};

use crate::fleet::SETTLE_TIMEOUT;
use crate::measure::{Latencies, Measurement, Meter};
use crate::{Error, Options, Target};

/// One connection's part in a workload.
trait Worker: Send + 'static {
    fn step(&mut self) -> impl Future<Output = Result<(), Error>> + Send;
}

/// Steps every worker through the warm-up and the measured time, and hands them back.
async fn drive<W: Worker>(
    workers: Vec<W>,
    target: &Target,
    options: &Options,
) -> Result<(Measurement, Vec<W>), Error> {
    let start = Instant::now() + options.warm_up();
    let end = start + options.seconds;
    let latencies = Arc::new(Mutex::new(Latencies::new()?));
    let run = |mut worker: W| {
        let latencies = latencies.clone();
        async move {
            let mut now = Instant::now();
            while now < end {
                worker.step().await?;
                let sent_at = std::mem::replace(&mut now, Instant::now());
                if (start..end).contains(&now) {
                    latencies.lock().record(now - sent_at);
                }
            }
            Ok::<_, Error>(worker)
        }
    };
    let mut tasks = JoinSet::from_iter(workers.into_iter().map(run));

    sleep_until(start.into()).await;
    let meter = Meter::start(target);
    sleep_until(end.into()).await;
    let usage = meter.stop();

    let mut workers = Vec::new();
    while let Some(ended) = timeout(SETTLE_TIMEOUT, tasks.join_next()).await? {
        workers.push(ended??);
    }
    let latencies = latencies.lock().clone();
    Ok((Measurement { latencies, usage }, workers))
}
