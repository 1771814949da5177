//! A service that churns in the background of another workload.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::{Audience, Kind, Script};
use crate::fleet::VERSION_MAX;
use crate::{Error, Fleet, Options, Target};

pub(crate) const CHANGES_PER_SECOND: u32 = 1000;

/// Runs `work` while a service with `subscribers` churns. The storm has a thread of its own, so
/// that reading its pushes delays none of those that are measured.
pub(crate) async fn during<T>(
    target: &Target,
    options: &Options,
    subscribers: usize,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let ((started, starting), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
    let (target, fleet) = (target.clone(), Fleet::new(1, &options.shape)?);
    let storm = spawn_blocking(move || {
        tokio::runtime::LocalRuntime::new()?.block_on(async {
            tokio::select! {
                failed = rage(&target, &fleet, subscribers, started) => failed,
                _ = stopped => Ok(()),
            }
        })
    });
    let outcome = match starting.await {
        Ok(()) => work.await,
        Err(_) => Err(Error::Undelivered(subscribers)),
    };
    drop(stop);
    storm.await?.and(outcome)
}

/// Completes only if it fails.
async fn rage(
    target: &Target,
    fleet: &Fleet,
    subscribers: usize,
    started: oneshot::Sender<()>,
) -> Result<(), Error> {
    let script = Script::start(Kind::Weights, fleet, target).await?;
    let mut audience = Audience::gather(Kind::Weights, subscribers, fleet, target).await?;
    let _ = started.send(());
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / CHANGES_PER_SECOND);
    for change in (0..VERSION_MAX as usize - 1).cycle() {
        ticks.tick().await;
        script.make(change).await?;
        while audience.receipts.try_recv().is_ok() {}
    }
    Ok(())
}
