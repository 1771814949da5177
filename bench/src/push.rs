//! The push workload: the time from sending a change to each subscriber's receipt of it.
//!
//! One instance of one service changes on a schedule that does not wait for the server. A change
//! has reached a subscriber with the first list that shows it or a later one, so a server that
//! coalesces is charged for the wait and for nothing else.

use std::time::{Duration, Instant};

use futures_util::stream::{self, StreamExt, TryStreamExt};
use rollcall_core::model::Filter;
use rollcall_transport::client::{Client, List};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};

use crate::fleet::{Fleet, SETTLE_TIMEOUT, VERSION_MAX};
use crate::measure::{Latencies, Measurement, Meter};
use crate::{Error, Options, Target};

const CONNECTS_AT_ONCE: usize = 64;

pub(crate) async fn run(
    target: &Target,
    options: &Options,
    subscribers: usize,
) -> Result<Measurement, Error> {
    let interval = Duration::from_secs(1) / options.rate.get();
    let [unmeasured, measured] = [options.warm_up(), options.seconds]
        .map(|span| span.div_duration_f64(interval).ceil() as u32);
    let changes = unmeasured.saturating_add(measured);
    if changes >= VERSION_MAX {
        return Err(Error::TooManyChanges(changes));
    }

    let fleet = Fleet::new(1, &options.shape)?;
    let (service, [publisher, _bystander]) = (&fleet.services[0], publish(target, &fleet).await?);
    let (_subscribers, mut receipts) = subscribe(target, &fleet, subscribers).await?;
    let mut ledger = Ledger {
        fleet: &fleet,
        sent_at: Vec::new(),
        unmeasured: unmeasured as usize,
        reached: vec![0; subscribers],
        is_floor: target.is_floor,
        first_stamp: None,
        latencies: Latencies::new()?,
    };
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut meter = Meter::start(target);
    let start = Instant::now();
    for change in 0..changes {
        if change == unmeasured {
            meter = Meter::start(target);
        }
        // The jitter keeps changes from falling in step with a server's own timer.
        let due = start + interval * (change + 1) + interval.mul_f64(random.f64() / 4.0);
        let is_late = Instant::now() > due;
        if !is_late {
            // Lists are checked between changes, where that does not delay any receipt.
            sleep_until((due - interval / 3).into()).await;
            while let Ok((subscriber, list)) = receipts.try_recv() {
                ledger.receive(subscriber, &list)?;
            }
            sleep_until(due.into()).await;
        }
        let instance = fleet.instance(0, 0, change + 2)?;
        ledger.sent_at.push(if is_late { due } else { Instant::now() });
        publisher.register(service, instance).await?;
    }
    sleep_until((Instant::now() + interval / 2).into()).await;
    let usage = meter.stop();

    while ledger.behind() > 0 {
        let Ok(Some((subscriber, list))) = timeout(SETTLE_TIMEOUT, receipts.recv()).await else {
            return Err(Error::Undelivered(ledger.behind()));
        };
        ledger.receive(subscriber, &list)?;
    }
    Ok(Measurement { latencies: ledger.latencies, usage })
}

/// Registers the one service. The first client has its first instance, and the second all others.
pub(crate) async fn publish(target: &Target, fleet: &Fleet) -> Result<[Client; 2], Error> {
    let clients =
        [Client::connect(target.writes()).await?, Client::connect(target.writes()).await?];
    clients[0].register(&fleet.services[0], fleet.instance(0, 0, 1)?).await?;
    fleet.register(&clients[1], 0, 1..fleet.instances).await?;
    fleet.settle(target, |_, _| 1).await.map(|()| clients)
}

/// Connects the subscribers. Their lists come out of one channel, until the set is dropped.
pub(crate) async fn subscribe(
    target: &Target,
    fleet: &Fleet,
    count: usize,
) -> Result<(JoinSet<()>, mpsc::UnboundedReceiver<(usize, List)>), Error> {
    let (sender, receipts) = mpsc::unbounded_channel();
    let connect = async |subscriber| {
        let client = Client::connect(target.reads()).await?;
        let mut subscription = client.subscribe(&fleet.services[0], &Filter::default()).await?;
        let sender = sender.clone();
        Ok::<_, Error>(async move {
            let _client = client;
            while let Some(list) = subscription.next().await
                && sender.send((subscriber, list)).is_ok()
            {}
        })
    };
    let tasks: Vec<_> = stream::iter(0..count)
        .map(connect)
        .buffer_unordered(CONNECTS_AT_ONCE)
        .try_collect()
        .await?;
    Ok((tasks.into_iter().collect(), receipts))
}

/// Matches what subscribers receive with what was sent.
struct Ledger<'a> {
    fleet: &'a Fleet,
    /// For each change so far. Change `n` sets version `n + 2`.
    sent_at: Vec<Instant>,
    /// How many changes are the warm-up.
    unmeasured: usize,
    /// How many changes have reached each subscriber.
    reached: Vec<usize>,
    /// The floor's lists show a change only by their stamp, which is one higher for each.
    is_floor: bool,
    first_stamp: Option<u64>,
    latencies: Latencies,
}

impl Ledger<'_> {
    fn receive(&mut self, subscriber: usize, list: &List) -> Result<(), Error> {
        let wrong = |fault| Error::WrongList { service: list.service.name().into(), fault };
        let versions = self.fleet.versions(0, list)?;
        let stamps = list.stamp_ms.wrapping_sub(*self.first_stamp.get_or_insert(list.stamp_ms));
        let shown =
            if self.is_floor { stamps as usize } else { (versions[0] as usize).wrapping_sub(1) };
        if shown > self.sent_at.len() || versions[1..].iter().any(|&version| version != 1) {
            return Err(wrong("it shows a change that was never made"));
        }
        let reached = &mut self.reached[subscriber];
        if shown < *reached {
            return Err(wrong("it is older than the list before it, but not stamped so"));
        }
        for change in (*reached).max(self.unmeasured)..shown {
            self.latencies.record(list.received_at.saturating_duration_since(self.sent_at[change]));
        }
        *reached = shown;
        Ok(())
    }

    /// How many subscribers lack the latest change.
    fn behind(&self) -> usize {
        self.reached.iter().filter(|&&reached| reached < self.sent_at.len()).count()
    }
}
