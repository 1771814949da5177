//! The workloads in which each connection sends a request as soon as the last has returned.

mod dns;
mod query;
mod register;

use std::time::Instant;

use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};

pub(crate) use query::{Way, query};
pub(crate) use register::{Write, register};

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
    let run = |mut worker: W| async move {
        let (mut latencies, mut now) = (Latencies::new()?, Instant::now());
        while now < end {
            worker.step().await?;
            let sent_at = std::mem::replace(&mut now, Instant::now());
            if (start..end).contains(&now) {
                latencies.record(now - sent_at);
            }
        }
        Ok::<_, Error>((latencies, worker))
    };
    let mut tasks = JoinSet::from_iter(workers.into_iter().map(run));

    sleep_until(start.into()).await;
    let meter = Meter::start(target);
    sleep_until(end.into()).await;
    let usage = meter.stop();

    let (mut latencies, mut workers) = (Latencies::new()?, Vec::new());
    while let Some(ended) = timeout(SETTLE_TIMEOUT, tasks.join_next()).await? {
        let (own, worker) = ended??;
        latencies = latencies.merge(&own);
        workers.push(worker);
    }
    Ok((Measurement { latencies, usage }, workers))
}
