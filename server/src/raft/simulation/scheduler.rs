//! Runs the tasks of all simulated nodes on one thread, in an order that a seed decides.
//!
//! The scheduler implements openraft's [`AsyncRuntime`], and keeps tokio's channels and its paused
//! clock. tokio's own scheduler will not do: its `watch` channels wake tasks in a random order, and
//! it cannot pause or kill one node's tasks.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_channel::oneshot::{self, Canceled};
use futures_util::future::LocalBoxFuture;
use futures_util::task::AtomicWaker;
use openraft::AsyncRuntime;
use openraft::impls::TokioRuntime;
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::time::sleep;

/// Identifies a set of tasks that are paused or killed together. A new task belongs to the same
/// process as the task that spawns it.
pub(super) type ProcessId = u32;
/// The process of the test itself.
const ROOT: ProcessId = 0;
/// The longest that a call to the disk waits before it runs, and again before it returns.
const DISK_DELAY_MS_MAX: u64 = 8;

struct Task {
    process: ProcessId,
    future: LocalBoxFuture<'static, ()>,
    waker: Waker,
}

#[derive(Default)]
struct Scheduler {
    tasks: RefCell<BTreeMap<u64, Task>>,
    spawned: Cell<u64>,
    current: Cell<ProcessId>,
    /// The paused processes, each with its tasks that have been woken meanwhile.
    paused: RefCell<BTreeMap<ProcessId, Vec<Waker>>>,
    queue: Arc<Queue>,
}

/// The tasks that have been woken.
#[derive(Default)]
struct Queue {
    ids: Mutex<BTreeSet<u64>>,
    scheduler: AtomicWaker,
}

struct TaskWaker {
    id: u64,
    queue: Arc<Queue>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.queue.ids.lock().insert(self.id);
        self.queue.scheduler.wake();
    }
}

/// A task's outcome. Dropping it leaves the task running.
pub(in crate::raft) struct JoinHandle<T>(oneshot::Receiver<T>);

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, Canceled>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

thread_local! {
    static SCHEDULER: Scheduler = Scheduler::default();
}

impl Scheduler {
    /// Polls each task that has been woken once.
    fn poll_round(&self) {
        let mut ids = Vec::from_iter(std::mem::take(&mut *self.queue.ids.lock()));
        fastrand::shuffle(&mut ids);
        for id in ids {
            let Some(mut task) = self.tasks.borrow_mut().remove(&id) else { continue };
            let is_paused = (self.paused.borrow_mut().get_mut(&task.process))
                .map(|woken| woken.push(task.waker.clone()))
                .is_some();
            self.current.set(task.process);
            if is_paused
                || task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending()
            {
                self.tasks.borrow_mut().insert(id, task);
            }
        }
    }

    fn kill(&self, should_kill: impl Fn(ProcessId) -> bool) {
        self.paused.borrow_mut().retain(|&process, _| !should_kill(process));
        // Dropping a task may spawn another, so the table must not be borrowed then.
        let killed = Vec::from_iter(
            self.tasks.borrow_mut().extract_if(.., |_, task| should_kill(task.process)),
        );
        drop(killed);
    }
}

/// Runs `main` to its end on a clock that jumps from each timer to the next.
pub(in crate::raft) fn run<T: 'static>(seed: u64, main: impl Future<Output = T> + 'static) -> T {
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    SCHEDULER.with(|scheduler| {
        // A run that has panicked leaves its tasks behind.
        scheduler.kill(|_| true);
        scheduler.queue.ids.lock().clear();
        let mut outcome = spawn_in(ROOT, main);
        let rounds = poll_fn(|cx| {
            scheduler.queue.scheduler.register(cx.waker());
            scheduler.poll_round();
            outcome.0.try_recv().unwrap().map_or(Poll::Pending, Poll::Ready)
        });
        let outcome = runtime.block_on(tokio::task::unconstrained(rounds));
        scheduler.kill(|_| true);
        outcome
    })
}

pub(super) fn spawn_in<T: 'static>(
    process: ProcessId,
    future: impl Future<Output = T> + 'static,
) -> JoinHandle<T> {
    let (sender, outcome) = oneshot::channel();
    let future = Box::pin(async { drop(sender.send(future.await)) });
    SCHEDULER.with(|scheduler| {
        let id = scheduler.spawned.replace(scheduler.spawned.get() + 1);
        let waker = Waker::from(Arc::new(TaskWaker { id, queue: scheduler.queue.clone() }));
        waker.wake_by_ref();
        scheduler.tasks.borrow_mut().insert(id, Task { process, future, waker });
    });
    JoinHandle(outcome)
}

pub(in crate::raft) fn spawn_local<T: 'static>(
    future: impl Future<Output = T> + 'static,
) -> JoinHandle<T> {
    spawn_in(SCHEDULER.with(|scheduler| scheduler.current.get()), future)
}

/// Takes as long as a disk might, so that a crash can come before `work` or right after it.
pub(in crate::raft) async fn spawn_blocking<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let delay = || sleep(Duration::from_millis(fastrand::u64(..=DISK_DELAY_MS_MAX)));
    delay().await;
    let outcome = work();
    delay().await;
    Ok(outcome)
}

pub(super) fn kill(process: ProcessId) {
    SCHEDULER.with(|scheduler| scheduler.kill(|other| other == process));
}

pub(super) fn pause(process: ProcessId) {
    SCHEDULER.with(|scheduler| _ = scheduler.paused.borrow_mut().entry(process).or_default());
}

pub(super) fn resume(process: ProcessId) {
    let woken = SCHEDULER.with(|scheduler| scheduler.paused.borrow_mut().remove(&process));
    woken.into_iter().flatten().for_each(Waker::wake);
}

/// openraft's tokio runtime, with this scheduler and seeded random numbers.
#[derive(Debug)]
pub(in crate::raft) struct Runtime(TokioRuntime);

impl AsyncRuntime for Runtime {
    type JoinError = Canceled;
    type JoinHandle<T: openraft::OptionalSend + 'static> = JoinHandle<T>;
    type Sleep = <TokioRuntime as AsyncRuntime>::Sleep;
    type Instant = <TokioRuntime as AsyncRuntime>::Instant;
    type TimeoutError = <TokioRuntime as AsyncRuntime>::TimeoutError;
    type Timeout<R, T: Future<Output = R> + openraft::OptionalSend> = tokio::time::Timeout<T>;
    type ThreadLocalRng = SmallRng;
    type Mpsc = <TokioRuntime as AsyncRuntime>::Mpsc;
    type Watch = <TokioRuntime as AsyncRuntime>::Watch;
    type Oneshot = <TokioRuntime as AsyncRuntime>::Oneshot;
    type Mutex<T: openraft::OptionalSend + 'static> = <TokioRuntime as AsyncRuntime>::Mutex<T>;

    fn spawn<T: Future<Output: 'static> + 'static>(future: T) -> Self::JoinHandle<T::Output> {
        spawn_local(future)
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        TokioRuntime::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
        TokioRuntime::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R>>(duration: Duration, future: F) -> Self::Timeout<R, F> {
        TokioRuntime::timeout(duration, future)
    }

    fn timeout_at<R, F: Future<Output = R>>(at: Self::Instant, future: F) -> Self::Timeout<R, F> {
        TokioRuntime::timeout_at(at, future)
    }

    /// A task's panic ends the whole run instead.
    fn is_panic(_: &Canceled) -> bool {
        false
    }

    fn thread_rng() -> SmallRng {
        SmallRng::seed_from_u64(fastrand::u64(..))
    }

    fn new(threads: usize) -> Self {
        Self(TokioRuntime::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}
