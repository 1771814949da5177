//! The threads that run shards, and the handle through which everything else calls them.
//!
//! ```text
//!  front threads                           shard threads
//!  Registry, Session ── Pump ══ calls ═══▶ Worker ── Shard ◀══ frames ══▶ LinkPort
//!                            ◀═ events ══                  ═══ records ═▶ JournalPort
//! ```
//!
//! Every pair of threads has a lane each way. Waking a thread costs far more than the work it is
//! woken for, so what one turn of an event loop gathered crosses as one batch, with one wake.

mod calls;
mod channel;
mod clock;
mod driver;
mod durable;
mod error;
mod executor;
mod fan_out;
mod inquiries;
mod journal_port;
mod link_port;
mod list_cache;
mod operations;
mod registry;
mod session;
mod sessions;
mod worker;

use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Context;
use std::thread::JoinHandle;
use std::{io, thread};

use channel::{Hub, Notifier};
pub use clock::Clock;
pub use durable::{Durable, DurableRequest};
pub use error::{Error, Lag, Unavailable};
pub use executor::Executor;
pub use inquiries::WALK_AHEAD;
use journal_port::JournalChannel;
pub use journal_port::{JournalEvent, JournalPort};
use link_port::LinkChannel;
pub use link_port::LinkPort;
pub use registry::Registry;
use rollcall_model::{ServiceKey, SessionId};
pub use session::{FUZZY_PATTERNS_MAX, INSTANCES_MAX, NextPush, SUBSCRIPTIONS_MAX, Session};
pub use sessions::{Leaving, Notice, Relocation};
use worker::Worker;

use crate::history::Author;
use crate::layout::Layout;
use crate::metrics::Meter;
use crate::push::Push;
use crate::replication::{FrameError, slots_of_frame};
use crate::shard::{Command, Reply, Shard, ShardConfig};

/// From a front thread to a shard.
#[derive(Debug)]
struct Call {
    id: usize,
    command: Command,
    author: Option<Author>,
}

/// From a shard to a front thread.
#[derive(Debug)]
enum Event {
    Reply { call: usize, reply: Reply },
    Push(Push),
    CheckAlive(SessionId),
    Populated(ServiceKey, bool),
}

/// What a shard's thread reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// It has its data. A shard says this once after it starts, and once after each `Stale`.
    Ready,
    /// It was ready, but has been paused for so long that its lists may be wrong.
    Stale,
    /// It has died. Its share of the registry is lost, and the process must not go on serving.
    Died,
}

/// One front thread's ends of the lanes. Send it there and [`attach`](Self::attach) it.
#[derive(Debug)]
pub struct Connector {
    front: u16,
    layout: Layout,
    clock: Arc<Clock>,
    durable: Arc<Durable>,
    /// By front, and then by shard.
    meters: Arc<[Meter]>,
    hub: Hub<Call, Event>,
}

impl Connector {
    /// Makes this thread's handle. Calls on it complete only while the future is polled.
    /// `wake_after_io` has the event loop wake a task after its next look at the sockets.
    pub fn attach(self, wake_after_io: fn(&mut Context)) -> (Registry, impl Future<Output = ()>) {
        let registry = Registry::new(self);
        (registry.clone(), driver::run(registry, wake_after_io))
    }
}

/// What the rest of a node reaches the shards through.
#[derive(Debug)]
pub struct Ports {
    pub connectors: Vec<Connector>,
    /// Drop it if the node stands alone.
    pub link: LinkPort,
    pub journal: JournalPort,
    pub clock: Arc<Clock>,
    pub durable: Arc<Durable>,
    /// For the log's thread, which also needs one of the plugs.
    pub requests: flume::Receiver<DurableRequest>,
}

/// A node's shards before they run.
#[derive(Debug)]
pub struct Builder {
    layout: Layout,
    clock: Arc<Clock>,
    shards: Vec<Shard>,
}

impl Builder {
    /// With the system's date.
    pub fn new(config: ShardConfig) -> Self {
        Self::with_clock(config, Arc::new(Clock::start(Clock::system_us())))
    }

    pub fn with_clock(config: ShardConfig, clock: Arc<Clock>) -> Self {
        let shards =
            (0..config.layout.shards()).map(|index| Shard::new(config, index, clock.now()));
        Self { layout: config.layout, shards: shards.collect(), clock }
    }

    /// Takes in a frame of an earlier run's journal, which may have had other shards.
    pub fn restore(&mut self, frame: &[u8]) -> Result<(), FrameError> {
        let (slots, now) = (slots_of_frame(frame)?, self.clock.now());
        let shards = self.shards.iter_mut().enumerate();
        let mut concerned =
            shards.filter(|(index, _)| !self.layout.slots_of(*index).and(slots).is_empty());
        concerned.try_for_each(|(_, shard)| shard.restore(frame, now))
    }

    /// Starts a thread per shard, for `fronts` threads to call.
    pub fn start(
        self,
        fronts: NonZeroU16,
        executor: Executor,
        on_signal: impl Fn(Signal) + Clone + Send + 'static,
    ) -> io::Result<(Shards, Ports)> {
        let Self { layout, clock, shards } = self;
        let (durable, requests) = Durable::new();
        let first_of_shards = usize::from(fronts.get());
        let meters: Arc<[Meter]> =
            (0..first_of_shards + shards.len()).map(|_| Meter::default()).collect();
        let connector = |front| Connector {
            front,
            layout,
            clock: clock.clone(),
            durable: durable.clone(),
            meters: meters.clone(),
            hub: Hub::default(),
        };
        let mut ports = Ports {
            connectors: (0..fronts.get()).map(connector).collect(),
            link: LinkPort::new(layout),
            journal: JournalPort::default(),
            clock: clock.clone(),
            durable,
            requests,
        };
        let mut running = Shards { stop: Arc::default(), threads: Vec::new() };
        for (index, shard) in shards.into_iter().enumerate() {
            let notifier = Arc::<Notifier>::default();
            let on_death = on_signal.clone();
            let worker = Worker {
                shard,
                fronts: ports
                    .connectors
                    .iter_mut()
                    .map(|connector| connector.hub.connect(&notifier))
                    .collect(),
                link: LinkChannel::connect(&mut ports.link, &notifier),
                journal: JournalChannel::connect(&mut ports.journal, &notifier),
                clock: clock.clone(),
                meter: (meters.clone(), first_of_shards + index),
                notifier: notifier.clone(),
                stop: running.stop.clone(),
                on_signal: Box::new(on_signal.clone()),
                was_ready: false,
            };
            let thread =
                thread::Builder::new().name(format!("shard-{index}")).spawn(move || {
                    let run = std::panic::AssertUnwindSafe(|| executor.run(worker));
                    if std::panic::catch_unwind(run).is_err() {
                        on_death(Signal::Died);
                    }
                })?;
            running.threads.push((notifier, thread));
        }
        Ok((running, ports))
    }
}

/// The running shards. Dropping it stops them and waits for their threads. What they had
/// acknowledged is then in the ports.
#[derive(Debug)]
pub struct Shards {
    stop: Arc<AtomicBool>,
    threads: Vec<(Arc<Notifier>, JoinHandle<()>)>,
}

impl Drop for Shards {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        for (notifier, thread) in self.threads.drain(..) {
            notifier.notify();
            // A panic has been reported as a signal.
            let _ = thread.join();
        }
    }
}
