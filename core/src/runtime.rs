//! The threads that run shards, and the handle through which everything else calls them.
//!
//! ```text
//!  front thread                                     shard thread
//!  Registry, Session ── Pump ══ lane of calls ═══▶  Worker ── Shard
//!                            ◀═ lane of events ══
//! ```
//!
//! Every pair of threads has a lane each way. Waking a thread costs far more than the work it is
//! woken for, so what one turn of an event loop gathered crosses as one batch, with one wake.

mod clock;
mod executor;
mod lane;
mod list_cache;
mod pump;
mod registry;
mod session;
mod worker;

use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::{io, thread};

pub use clock::Clock;
pub use executor::Executor;
pub use registry::{Registry, Unavailable};
pub use session::Session;

use crate::shard::{Command, Encoder, Layout, Push, Reply, Shard};
use lane::{Bell, Duplex};
use worker::Worker;

/// From a front thread to a shard.
#[derive(Debug)]
struct Call {
    id: usize,
    command: Command,
}

/// From a shard to a front thread.
#[derive(Debug)]
enum Event {
    Reply { call: usize, reply: Reply },
    Push(Push),
}

/// How to run the registry.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub shards: NonZeroU16,
    /// How many threads will call it.
    pub fronts: NonZeroU16,
    pub executor: Executor,
    pub encoder: Encoder,
}

/// One front thread's ends of the lanes. Send it there and [`attach`](Self::attach) it.
#[derive(Debug)]
pub struct Plug {
    front: u16,
    layout: Layout,
    clock: Arc<Clock>,
    bell: Arc<Bell>,
    shards: Vec<Duplex<Call, Event>>,
}

impl Plug {
    /// Makes this thread's handle. Calls on it complete only while the future is polled.
    pub fn attach(self) -> (Registry, impl Future<Output = ()>) {
        let registry = Registry::new(self.front, self.layout, self.clock, self.bell, self.shards);
        (registry.clone(), pump::run(registry))
    }
}

/// The running shards. Dropping it stops them and waits for their threads.
#[derive(Debug)]
pub struct Shards {
    stop: Arc<AtomicBool>,
    threads: Vec<(Arc<Bell>, JoinHandle<()>)>,
}

impl Shards {
    /// Starts the shards' threads. If one of them dies, it calls `on_death` as it goes: its share
    /// of the registry is lost, and the process must not go on serving.
    pub fn start(
        config: Config,
        on_death: impl Fn() + Clone + Send + 'static,
    ) -> io::Result<(Self, Vec<Plug>)> {
        let layout = Layout::new(config.shards);
        let clock = Arc::new(Clock::start());
        let plug = |front| Plug {
            front,
            layout,
            clock: clock.clone(),
            bell: Arc::default(),
            shards: Vec::new(),
        };
        let mut plugs: Vec<_> = (0..config.fronts.get()).map(plug).collect();

        let mut shards = Self { stop: Arc::default(), threads: Vec::new() };
        for index in 0..layout.shards() {
            let bell = Arc::<Bell>::default();
            let connect = |plug: &mut Plug| {
                let (near, far) = lane::duplex(&bell, &plug.bell);
                plug.shards.push(far);
                near
            };
            let worker = Worker {
                shard: Shard::new(config.encoder, clock.now()),
                fronts: plugs.iter_mut().map(connect).collect(),
                clock: clock.clone(),
                bell: bell.clone(),
                stop: shards.stop.clone(),
            };
            let on_death = on_death.clone();
            let thread =
                thread::Builder::new().name(format!("shard-{index}")).spawn(move || {
                    let run = std::panic::AssertUnwindSafe(|| config.executor.run(worker));
                    if std::panic::catch_unwind(run).is_err() {
                        on_death();
                    }
                })?;
            shards.threads.push((bell, thread));
        }
        Ok((shards, plugs))
    }
}

impl Drop for Shards {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        for (bell, thread) in self.threads.drain(..) {
            bell.ring();
            // A panic has been reported through `on_death`.
            let _ = thread.join();
        }
    }
}
