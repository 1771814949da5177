//! A service that churns in the background of another workload.

use std::time::Duration;

use futures_util::stream::{self, StreamExt, TryStreamExt};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::interval;

use super::{Audience, PushScenario, Script};
use crate::fleet::{AT_ONCE, VERSION_MAX};
use crate::{Error, Fleet, Measurement, Options, Target};

pub(crate) const CHANGES_PER_SECOND: u32 = 1000;

/// Runs `work` while a service with `subscribers` churns. The storm has a thread of its own, so
/// that reading its pushes delays none of those that are measured.
pub(crate) async fn during(
    target: &Target,
    options: &Options,
    subscribers: usize,
    work: impl Future<Output = Result<Measurement, Error>>,
) -> Result<Measurement, Error> {
    let (started, starting) = oneshot::channel();
    let (stop, stopped) = oneshot::channel::<()>();
    let target = target.clone();
    let fleet = Fleet::new(1, &options.shape)?;
    let storm = spawn_blocking(move || {
        tokio::runtime::LocalRuntime::new()?.block_on(async {
            tokio::select! {
                failed = churn(&target, &fleet, subscribers, started) => failed,
                _ = stopped => Ok(()),
            }
        })
    });
    let outcome = match starting.await {
        Ok(()) => work.await,
        Err(_) => Err(Error::Undelivered(subscribers)),
    };
    drop(stop);
    let mut measurement = storm.await?.and(outcome)?;
    // Nearly all CPU time went to the storm, so it says nothing about the measured pushes.
    measurement.usage.server_cpu = None;
    measurement.usage.own_cpu = None;
    Ok(measurement)
}

/// Changes a service with `subscribers` without end. Returns only if that fails.
async fn churn(
    target: &Target,
    fleet: &Fleet,
    subscribers: usize,
    started: oneshot::Sender<()>,
) -> Result<(), Error> {
    let script = Script::start(PushScenario::Weights, fleet, target).await?;
    let mut audience = Audience::gather(PushScenario::Weights, subscribers, fleet, target).await?;
    let _ = started.send(());
    let mut ticks = interval(Duration::from_secs(1) / CHANGES_PER_SECOND);
    let changes = stream::poll_fn(|cx| ticks.poll_tick(cx).map(Some))
        .zip(stream::iter((0..VERSION_MAX as usize - 1).cycle()))
        .map(|(_, change)| script.make(change));
    let receipts = stream::poll_fn(|cx| audience.receipts.poll_recv(cx)).map_ok(drop);
    stream::select(changes.buffer_unordered(AT_ONCE), receipts).try_collect().await
}
