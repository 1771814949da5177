//! The push workloads: the time from sending a change to each subscriber's receipt of it.
//!
//! Changes are made on a schedule that does not wait for the server. A change has reached a
//! subscriber with the first push that shows it or a later change. So a server that merges several
//! changes into one push is charged for the wait, and for nothing else.

mod audience;
mod script;
pub(crate) mod storm;
mod tally;
mod udp;

use std::time::{Duration, Instant};

use audience::Audience;
use script::Script;
use tally::Tally;
use tokio::time::{sleep_until, timeout};

use crate::fleet::{SETTLE_TIMEOUT, VERSION_MAX};
use crate::measure::{Measurement, Meter};
use crate::{Error, Fleet, Options, Target};

/// What changes in a push workload, and how the subscribers hear of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PushScenario {
    /// One instance gets new weights.
    Weights,
    /// One instance gets new weights, and the lists are pushed over UDP.
    Udp,
    /// Instances are replaced in turn.
    Deploy,
    /// New services appear, and the subscribers watch for them.
    Fuzzy,
}

pub(crate) async fn run(
    scenario: PushScenario,
    subscribers: usize,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let interval = Duration::from_secs(1) / options.rate.get();
    let [unmeasured, measured] = [options.warm_up(), options.seconds]
        .map(|span| span.div_duration_f64(interval).ceil() as u32);
    let changes = unmeasured.saturating_add(measured);
    if changes >= VERSION_MAX {
        return Err(Error::TooManyChanges(changes));
    }

    let fleet = Fleet::new(
        if scenario == PushScenario::Fuzzy { changes as usize } else { 1 },
        &options.shape,
    )?;
    let script = Script::start(scenario, &fleet, target).await?;
    let mut audience = Audience::gather(scenario, subscribers, &fleet, target).await?;
    let mut tally = Tally::new(&script, subscribers, unmeasured as usize, target.is_floor)?;
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut meter = Meter::start(target);
    let start = Instant::now();
    // When the last change would have been acknowledged, had this thread been on time.
    let mut free_at = start;
    for change in 0..changes {
        if change == unmeasured {
            meter = Meter::start(target);
        }
        // The jitter keeps changes from falling in step with a server's own timer.
        let due = start + interval * (change + 1) + interval.mul_f64(random.f64() / 4.0);
        if Instant::now() < due {
            // Lists are checked between changes, where that delays the fewest receipts.
            sleep_until((due - interval / 3).into()).await;
            while let Ok(receipt) = audience.receipts.try_recv() {
                tally.receive(&receipt?)?;
            }
            sleep_until(due.into()).await;
        }
        let now = Instant::now();
        // If a slow answer to the last change has delayed this one, that counts as latency.
        let held_up = free_at.saturating_duration_since(due);
        tally.note_sent(now - held_up);
        script.make(change as usize).await?;
        free_at = due + held_up + now.elapsed();
    }
    sleep_until((Instant::now() + interval / 2).into()).await;
    let usage = meter.stop();

    while tally.behind() > 0 {
        let Ok(Some(receipt)) = timeout(SETTLE_TIMEOUT, audience.receipts.recv()).await else {
            return Err(Error::Undelivered(tally.behind()));
        };
        tally.receive(&receipt?)?;
    }
    Ok(Measurement { latencies: tally.latencies, usage })
}
