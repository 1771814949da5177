//! Connections between processes, which behave as QUIC's do when their packets are dropped.
//!
//! A message waits while its direction is cut, and arrives when the cut ends. A connection that has
//! been silent for 5 s is closed, and is made anew once packets pass both ways.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use rollcall_transport::peer::{Link, Membership, STATUS_INTERVAL};
use tokio::time::{Instant, sleep, timeout};

use super::process::Process;
use super::scheduler::spawn_in;
use super::{Host, ms};

const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const RETRANSMIT_WAIT: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(super) struct Network {
    /// The directions in which all packets are dropped.
    pub(super) cuts: RefCell<BTreeSet<(Host, Host)>>,
    delay_ms_max: u64,
}

impl Network {
    pub(super) fn new(delay_ms_max: u64) -> Self {
        Self { cuts: RefCell::default(), delay_ms_max }
    }

    pub(super) fn is_open_both_ways(&self, one: Host, other: Host) -> bool {
        let cuts = self.cuts.borrow();
        !cuts.contains(&(one, other)) && !cuts.contains(&(other, one))
    }
}

/// A call on its way: its topic, its body and where its answer goes.
type Call = (u8, Bytes, oneshot::Sender<Bytes>);

/// The caller's end of a connection.
struct CallerEnd(flume::Sender<Call>);

impl fmt::Debug for CallerEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CallerEnd")
    }
}

impl Link for CallerEnd {
    fn call(&self, topic: u8, parts: Vec<Bytes>) -> BoxFuture<'_, Option<Bytes>> {
        let (answer, answered) = oneshot::channel();
        drop(self.0.send((topic, parts.concat().into(), answer)));
        Box::pin(async { answered.await.ok() })
    }
}

/// One direction of a connection.
#[derive(Clone)]
struct Pipe {
    network: Rc<Network>,
    from: Rc<Process>,
    to: Rc<Process>,
    /// When the receiver last got a status.
    heard_at: Rc<Cell<Instant>>,
    /// Shared by both directions.
    is_closed: Rc<Cell<bool>>,
}

impl Pipe {
    /// Waits for as long as a message takes to cross. Gives `None` if the connection closes first.
    async fn carry(&self) -> Option<()> {
        sleep(ms(fastrand::u64(..=self.network.delay_ms_max))).await;
        let direction = (self.from.host, self.to.host);
        while !self.is_closed.get() {
            if !self.network.cuts.borrow().contains(&direction) && self.to.is_running() {
                return Some(());
            }
            sleep(RETRANSMIT_WAIT).await;
        }
        None
    }

    /// Sends statuses until the connection closes. The task runs in the sender's process, so it
    /// stops when the sender does.
    async fn send_statuses(self, link: Arc<dyn Link>) -> Option<()> {
        let mut news = self.from.topology.borrow().news();
        loop {
            let status = self.from.topology.borrow().status_for(Some(self.to.state.origin));
            self.carry().await?;
            self.heard_at.set(Instant::now());
            self.to.topology.borrow_mut().handle_status(status, link.clone());
            let _ = timeout(STATUS_INTERVAL, news.changed()).await;
        }
    }

    /// Carries each call over this pipe, and its answer over `back`. Completes when the caller is
    /// gone.
    async fn carry_calls(self, back: Self, calls: flume::Receiver<Call>) {
        while let Ok((topic, body, mut answer)) = calls.recv_async().await {
            let there = self.clone();
            let back = back.clone();
            super::scheduler::spawn_local(async move {
                let exchange = async {
                    there.carry().await?;
                    let callee = there.to.state.clone();
                    let answering = async move { callee.rpc.answer(topic, body).await };
                    let reply = spawn_in(there.to.id, answering).await.ok();
                    back.carry().await?;
                    // A process that has died says nothing, not even that there is no answer.
                    match reply {
                        Some(reply) => reply,
                        None => std::future::pending().await,
                    }
                };
                let reply = tokio::select! {
                    biased;
                    () = answer.cancellation() => None,
                    reply = exchange => reply,
                };
                reply.map(|reply| answer.send(reply))
            });
        }
    }
}

/// Keeps two processes connected for as long as both live. The task belongs to neither process, so
/// it runs on while they are paused.
pub(super) async fn keep_connected(network: Rc<Network>, ends: [Rc<Process>; 2]) {
    let [one, other] = &ends;
    while !one.is_dead() && !other.is_dead() {
        sleep(ms(fastrand::u64(10..250))).await;
        let is_dialed = one.lists(other.host) || other.lists(one.host);
        let are_running = one.is_running() && other.is_running();
        if is_dialed && are_running && network.is_open_both_ways(one.host, other.host) {
            connect(&network, one, other).await;
        }
    }
}

/// Connects two processes. Completes when the connection has timed out.
async fn connect(network: &Rc<Network>, one: &Rc<Process>, other: &Rc<Process>) {
    let is_closed = Rc::new(Cell::new(false));
    let pipes = [(one, other), (other, one)].map(|(from, to)| Pipe {
        network: network.clone(),
        from: from.clone(),
        to: to.clone(),
        heard_at: Rc::new(Cell::new(Instant::now())),
        is_closed: is_closed.clone(),
    });
    let [there, back] = &pipes;
    for (pipe, reverse) in [(there, back), (back, there)] {
        // With a status, its receiver gets the link on which to call its sender.
        let (link, calls) = flume::unbounded();
        spawn_in(pipe.from.id, pipe.clone().send_statuses(Arc::new(CallerEnd(link))));
        spawn_in(pipe.to.id, reverse.clone().carry_calls(pipe.clone(), calls));
    }
    while pipes.iter().all(|pipe| pipe.heard_at.get().elapsed() < IDLE_TIMEOUT) {
        sleep(ms(250)).await;
    }
    is_closed.set(true);
    for pipe in pipes {
        pipe.to.topology.borrow_mut().remove(pipe.from.state.origin);
    }
}
