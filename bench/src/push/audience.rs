//! The subscribers of a push workload. They only note what arrives and when. The checks come later,
//! so that they delay no receipt.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use rollcall_client::{Message, requests};
use rollcall_model::Filter;
use tokio::sync::mpsc;

use super::{PushScenario, udp};
use crate::fleet::AT_ONCE;
use crate::lean::{self, Grpc};
use crate::{Error, Fleet, Target};

/// How many distinct lists are remembered, which is as many as are expected to be under way at
/// once.
const RECENT_MAX: usize = 8;

/// A list that one subscriber has received.
pub(super) struct Receipt {
    pub(super) subscriber: usize,
    pub(super) at: Instant,
    pub(super) stamp: u64,
    pub(super) list: Distinct,
}

/// A list's instances. Subscribers that receive the same bytes share one copy, which is checked
/// once.
#[derive(Clone, Default)]
pub(super) struct Distinct {
    pub(super) number: u64,
    pub(super) hosts: Bytes,
}

/// The subscribers, which stay connected until this is dropped.
pub(super) struct Audience {
    pub(super) receipts: mpsc::UnboundedReceiver<Result<Receipt, Error>>,
    _subscribers: Vec<Box<dyn Any>>,
}

/// Passes one subscriber's receipts to the workload.
#[derive(Clone)]
pub(super) struct Reporter {
    subscriber: usize,
    receipts: mpsc::UnboundedSender<Result<Receipt, Error>>,
    /// The distinct lists that any subscriber has received lately, the latest first.
    recent: Arc<Mutex<VecDeque<Distinct>>>,
}

impl Audience {
    pub(super) async fn gather(
        scenario: PushScenario,
        count: usize,
        fleet: &Fleet,
        target: &Target,
    ) -> Result<Self, Error> {
        let (sender, receipts) = mpsc::unbounded_channel();
        let recent = Arc::default();
        let packets = udp::Packets::default();
        let joining = stream::iter(0..count).map(async |subscriber| {
            let reporter =
                Reporter { subscriber, receipts: sender.clone(), recent: Arc::clone(&recent) };
            Ok::<Box<dyn Any>, Error>(match scenario {
                PushScenario::Weights | PushScenario::Deploy => {
                    Box::new(subscribe(reporter, fleet, target).await?)
                }
                PushScenario::Fuzzy => Box::new(watch(reporter, fleet, target).await?),
                PushScenario::Udp => {
                    Box::new(udp::subscribe(reporter, packets.clone(), fleet, target).await?)
                }
            })
        });
        Ok(Self { receipts, _subscribers: joining.buffer_unordered(AT_ONCE).try_collect().await? })
    }
}

impl Reporter {
    pub(super) fn report_list(&self, at: Instant, json: &Bytes) {
        let stamp = lean::field(json, r#""lastRefTime":"#);
        self.report(at, stamp.and_then(|stamp| Ok((stamp, self.share(&lean::hosts(json)?)))));
    }

    pub(super) fn report(&self, at: Instant, content: Result<(u64, Distinct), Error>) {
        let receipt = |(stamp, list)| Receipt { subscriber: self.subscriber, at, stamp, list };
        // This fails only once the round is over.
        let _ = self.receipts.send(content.map(receipt));
    }

    fn share(&self, hosts: &[u8]) -> Distinct {
        let mut recent = self.recent.lock();
        recent.iter().find(|known| known.hosts == hosts).cloned().unwrap_or_else(|| {
            let number = recent.front().map_or(0, |latest| latest.number + 1);
            // The bytes are copied, so that the connection can reuse its buffer.
            let new = Distinct { number, hosts: Bytes::copy_from_slice(hosts) };
            recent.truncate(RECENT_MAX - 1);
            recent.push_front(new.clone());
            new
        })
    }
}

async fn subscribe(reporter: Reporter, fleet: &Fleet, target: &Target) -> Result<Grpc, Error> {
    let pushed = reporter.clone();
    let on_push = move |push: Message| pushed.report_list(Instant::now(), &push.json);
    let grpc = Grpc::open(target.reads(), on_push).await?;
    let reply =
        grpc.call(&requests::subscribe(&fleet.services[0], &Filter::default(), true)).await?;
    reporter.report_list(Instant::now(), &reply);
    Ok(grpc)
}

/// Starts a fuzzy watch. In place of a stamp, each receipt has the number of services heard of so
/// far.
async fn watch(reporter: Reporter, fleet: &Fleet, target: &Target) -> Result<Grpc, Error> {
    let mut counts = 0..;
    let mut count = move || {
        reporter.report(Instant::now(), Ok((counts.next().unwrap_or(0), Distinct::default())))
    };
    count();
    let on_push = move |push: Message| {
        if push.kind == "NamingFuzzyWatchChangeNotifyRequest" {
            count();
        }
    };
    let grpc = Grpc::open(target.reads(), on_push).await?;
    grpc.call(&requests::watch(&fleet.pattern()?)).await.map(|_| grpc)
}
