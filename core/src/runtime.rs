//! The threads that run shards, and the handle through which everything else calls them.
//!
//! ```text
//!  each front thread                          each shard thread      other threads
//!
//!  Registry ─┐          ══════ calls ══════▶                  ◀═ frames ══▶ LinkPort
//!            ├─ Driver                        Worker ── Shard
//!  Session ──┘          ◀═ replies, pushes ══                 ══ records ═▶ JournalPort
//!
//!  Durable ═══════════════════════ durable writes ════════════════════════▶ Raft
//! ```
//!
//! Each shard's thread has one channel to, and one from, each of the other threads. Waking a thread
//! costs far more than the work that it is woken for, so all that one turn of an event loop has
//! gathered crosses as one batch, with one wake.
//!
//! To start a node's shards, make a [`Builder`], take a [`Connector`] from it for each thread that
//! will call the registry, and call [`Builder::start`].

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

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Context;
use std::thread::JoinHandle;
use std::{io, thread};

use channel::{Duplex, Hub, Notifier};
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

/// A command on its way from a front thread to a shard.
#[derive(Debug)]
struct Call {
    id: usize,
    command: Command,
    author: Option<Author>,
}

/// A message from a shard to a front thread.
#[derive(Debug)]
enum Event {
    Reply {
        call: usize,
        reply: Reply,
    },
    Push(Push),
    /// Ping this session's client, because it may have reconnected elsewhere.
    CheckAlive(SessionId),
    /// The service has got its first instance (`true`), or lost its last (`false`).
    Populated(ServiceKey, bool),
}

/// What a shard's thread reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The shard has caught up with its cluster. It says this once after it starts, and once after
    /// each `Stale`.
    Ready,
    /// The shard was ready, but has been paused for so long that its lists may be wrong.
    Stale,
    /// The shard's thread has panicked. Its share of the registry is lost, so the process must not
    /// go on serving.
    Died,
}

/// The meters of all of a node's threads. The list is set when the shards start, because only then
/// is it complete.
type AllMeters = Arc<OnceLock<Vec<Arc<Meter>>>>;

/// One front thread's connection to every shard. Get it from [`Builder::connector`], send it to
/// that thread, and [`attach`](Self::attach) it there.
#[derive(Debug)]
pub struct Connector {
    front: u16,
    layout: Layout,
    clock: Arc<Clock>,
    durable: Arc<Durable>,
    meter: Arc<Meter>,
    all_meters: AllMeters,
    hub: Hub<Call, Event>,
}

impl Connector {
    /// Makes this thread's handle, and the driver that moves its calls. Spawn the driver on this
    /// thread: calls complete only while it is polled.
    ///
    /// `wake_after_io` must make the event loop wake the task after it has next polled the sockets.
    /// The driver uses it to wait for more calls that can go in the same batch.
    pub fn attach(self, wake_after_io: fn(&mut Context)) -> (Registry, impl Future<Output = ()>) {
        let registry = Registry::new(self);
        (registry.clone(), driver::run(registry, wake_after_io))
    }
}

/// The shards' connections to the threads that replicate and store their data.
#[derive(Debug)]
pub struct Ports {
    /// For the thread that talks to peers. Drop it if the node stands alone.
    pub link: LinkPort,
    /// For the thread that writes the journal.
    pub journal: JournalPort,
    pub clock: Arc<Clock>,
    pub durable: Arc<Durable>,
    /// The durable writes for Raft's thread. That thread also needs a [`Connector`], in order to
    /// apply what it commits.
    pub requests: flume::Receiver<DurableRequest>,
}

/// A node's shards before they run.
#[derive(Debug)]
pub struct Builder {
    layout: Layout,
    clock: Arc<Clock>,
    shards: Vec<UnstartedShard>,
    durable: Arc<Durable>,
    requests: flume::Receiver<DurableRequest>,
    /// The meter of each connector that has been handed out.
    front_meters: Vec<Arc<Meter>>,
    all_meters: AllMeters,
}

/// A shard that has no thread yet.
#[derive(Debug)]
struct UnstartedShard {
    shard: Shard,
    notifier: Arc<Notifier>,
    /// The shard's end of the channels of each connector that has been handed out.
    fronts: Vec<Duplex<Event, Call>>,
}

impl Builder {
    /// Makes the shards, with a clock that starts at the system's date.
    pub fn new(config: ShardConfig) -> Self {
        Self::with_clock(config, Arc::new(Clock::start(Clock::system_us())))
    }

    pub fn with_clock(config: ShardConfig, clock: Arc<Clock>) -> Self {
        let new_shard = |index| UnstartedShard {
            shard: Shard::new(config, index, clock.now()),
            notifier: Arc::default(),
            fronts: Vec::new(),
        };
        let shards = (0..config.layout.shards()).map(new_shard).collect();
        let (durable, requests) = Durable::new();
        Self {
            layout: config.layout,
            clock,
            shards,
            durable,
            requests,
            front_meters: Vec::new(),
            all_meters: AllMeters::default(),
        }
    }

    /// Takes in a frame of an earlier run's journal. That run may have had another number of
    /// shards, so the frame goes to every shard that now owns one of its slots.
    pub fn restore(&mut self, frame: &[u8]) -> Result<(), FrameError> {
        let slots = slots_of_frame(frame)?;
        let now = self.clock.now();
        for (index, unstarted) in self.shards.iter_mut().enumerate() {
            if !self.layout.slots_of(index).and(slots).is_empty() {
                unstarted.shard.restore(frame, now)?;
            }
        }
        Ok(())
    }

    /// Connects one more thread to the shards. Each thread that calls the registry needs a
    /// connector of its own. Threads are numbered from 0 in the order in which they ask, and
    /// [`SessionId::front`] gives that number.
    pub fn connector(&mut self) -> Connector {
        // `start` fails if the numbers have run out.
        let front = u16::try_from(self.front_meters.len()).unwrap_or(u16::MAX);
        let meter = Arc::<Meter>::default();
        self.front_meters.push(meter.clone());
        let mut hub = Hub::default();
        for shard in &mut self.shards {
            shard.fronts.push(hub.connect(&shard.notifier));
        }
        Connector {
            front,
            layout: self.layout,
            clock: self.clock.clone(),
            durable: self.durable.clone(),
            meter,
            all_meters: self.all_meters.clone(),
            hub,
        }
    }

    /// Starts a thread for each shard. Those threads call `on_signal` when their state changes.
    pub fn start(
        self,
        executor: Executor,
        on_signal: impl Fn(Signal) + Clone + Send + 'static,
    ) -> io::Result<(Shards, Ports)> {
        let Self { layout, clock, shards, durable, requests, front_meters, all_meters } = self;
        if front_meters.len() > usize::from(u16::MAX) {
            return Err(io::Error::other("at most 65,535 threads can call the registry"));
        }
        let shard_meters = Vec::from_iter(shards.iter().map(|_| Arc::<Meter>::default()));
        all_meters.get_or_init(|| [front_meters, shard_meters.clone()].concat());
        let mut ports = Ports {
            link: LinkPort::new(layout),
            journal: JournalPort::default(),
            clock: clock.clone(),
            durable,
            requests,
        };
        let mut running = Shards { stop: Arc::default(), threads: Vec::new() };
        for (index, (unstarted, meter)) in shards.into_iter().zip(shard_meters).enumerate() {
            let UnstartedShard { shard, notifier, fronts } = unstarted;
            let on_death = on_signal.clone();
            let worker = Worker {
                shard,
                fronts,
                link: LinkChannel::connect(&mut ports.link, &notifier),
                journal: JournalChannel::connect(&mut ports.journal, &notifier),
                clock: clock.clone(),
                meter,
                notifier: notifier.clone(),
                stop: running.stop.clone(),
                on_signal: Box::new(on_signal.clone()),
                was_ready: false,
            };
            let run_shard = move || {
                let run = std::panic::AssertUnwindSafe(|| executor.run(worker));
                if std::panic::catch_unwind(run).is_err() {
                    on_death(Signal::Died);
                }
            };
            let thread = thread::Builder::new().name(format!("shard-{index}")).spawn(run_shard)?;
            running.threads.push((notifier, thread));
        }
        Ok((running, ports))
    }
}

/// The running shards. Dropping this stops them and waits for their threads. The changes that they
/// had acknowledged can then still be read from the [`Ports`].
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
            // A panic has already been reported as `Signal::Died`.
            let _ = thread.join();
        }
    }
}
