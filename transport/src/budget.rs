//! Bounds the memory that a node holds for its clients, however many of them stall.
//!
//! Whatever waits for a client is charged to that client's [`Account`]: an answer or a push that
//! the client has not read, or a request that it has not finished. An account is local to its
//! thread. It reports to the node's one tracker only if it still holds something when its task goes
//! to sleep, so a request that is answered at once takes no lock.
//!
//! When the total is over the budget, the tracker evicts the clients that have gone longest without
//! progress. Their tasks end, which frees what they held.

pub(crate) mod outgoing;
mod tracker;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use parking_lot::Mutex;
pub use tracker::{Block, Usage};
use tracker::{Holdings, Place, Tracker};

const BUDGET_MIB: usize = 256;
/// A client that holds no more than this is not in the tracker, and so is never evicted.
const FREE_BYTES: usize = 16 * 1024;
/// A client has made progress each time it has sent or read this much. Beats, pings and a trickle
/// of bytes therefore do not hide that it has stalled.
const PROGRESS_BYTES: u64 = 64 * 1024;
/// Smaller blocks are charged to each holder, which costs less than tracking who shares them.
const SHARED_BYTES_MIN: usize = 1024;

static TRACKER: Mutex<Tracker> = Mutex::new(Tracker::new(BUDGET_MIB * 1024 * 1024));

/// How much the whole node holds for its clients, and how many it has evicted.
pub fn usage() -> Usage {
    TRACKER.lock().usage()
}

/// The client has been dropped to make room for others.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "the server holds at most {BUDGET_MIB} MiB of unfinished requests and unread answers, and this client had stalled longest"
)]
pub struct Evicted;

/// What the node holds for one client. Clones are the same account.
#[derive(Clone, Debug, Default)]
pub struct Account(Rc<State>);

#[derive(Debug, Default)]
struct State {
    holdings: RefCell<Holdings>,
    /// The bytes of requests that the client has sent, plus those of answers that it has read.
    moved_bytes: Cell<u64>,
    /// The report is boxed because few accounts ever have one.
    report: RefCell<Option<Box<Report>>>,
}

/// What the tracker has been told of an account. Dropping it takes the account out of the tracker.
#[derive(Debug)]
struct Report {
    holdings: Holdings,
    /// What the client had moved when it last made progress.
    moved_bytes: u64,
    place: Place,
}

/// Bytes that count against an account until this is dropped.
#[derive(Debug)]
pub struct Charge {
    account: Account,
    own_bytes: usize,
    shared: Option<Block>,
}

impl Account {
    /// Counts `bytes` against this client until the result is dropped.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.holdings.borrow_mut().own_bytes += bytes;
        Charge { account: self.clone(), own_bytes: bytes, shared: None }
    }

    /// Charges `own_bytes` as [`charge`](Self::charge) does, and also a block that other clients
    /// may hold, such as a service's list. The node counts that block only once.
    pub fn charge_shared(&self, own_bytes: usize, shared: Block) -> Charge {
        if shared.bytes() < SHARED_BYTES_MIN {
            return self.charge(own_bytes + shared.bytes());
        }
        self.0.holdings.borrow_mut().shared.push(shared);
        let mut charge = self.charge(own_bytes);
        charge.shared = Some(shared);
        charge
    }

    /// Notes that the client has sent or read `bytes`.
    pub fn note_moved(&self, bytes: usize) {
        self.0.moved_bytes.update(|moved| moved + bytes as u64);
    }

    /// The sum of all that has been passed to [`note_moved`](Self::note_moved).
    pub fn moved_bytes(&self) -> u64 {
        self.0.moved_bytes.get()
    }

    /// Starts afresh after an eviction, for a client that has given up some of what it held.
    pub fn reopen(&self) {
        self.0.report.take();
    }

    /// Runs `work`, which makes and drops this account's charges, and reports to the tracker each
    /// time `work` waits. Ends early with [`Evicted`] if the client is evicted.
    pub fn supervise<F: Future>(
        &self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, Evicted>> {
        poll_fn(move |cx| match work.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.poll_evicted(cx).map(Err),
        })
    }

    /// Brings the tracker up to date, and is ready if the client has been evicted. Call it at the
    /// end of each poll of the client's task. After an eviction, that task must end or
    /// [`reopen`](Self::reopen) the account.
    pub fn poll_evicted(&self, cx: &mut Context) -> Poll<Evicted> {
        let holdings = self.0.holdings.borrow();
        let mut report = self.0.report.borrow_mut();
        if !holdings.exceed(FREE_BYTES) {
            *report = None;
            return Poll::Pending;
        }
        let moved_bytes = self.moved_bytes();
        let report = report.get_or_insert_with(|| {
            let place = TRACKER.lock().enter();
            Box::new(Report { holdings: Holdings::default(), moved_bytes, place })
        });
        if moved_bytes - report.moved_bytes >= PROGRESS_BYTES {
            report.moved_bytes = moved_bytes;
            TRACKER.lock().note_progress(&mut report.place);
        }
        if report.holdings != *holdings {
            report.holdings = holdings.clone();
            TRACKER.lock().update(&report.place, holdings.clone());
        }
        report.place.evicted.poll_unpin(cx).map(|_| Evicted)
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        TRACKER.lock().leave(&self.place);
    }
}

impl Charge {
    /// The account that is charged.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The bytes that are charged, not counting any shared block.
    pub fn bytes(&self) -> usize {
        self.own_bytes
    }

    /// Changes the bytes that are charged, as when a buffer has grown. A shared block stays
    /// charged.
    pub fn resize(&mut self, bytes: usize) {
        let mut holdings = self.account.0.holdings.borrow_mut();
        holdings.own_bytes = holdings.own_bytes - self.own_bytes + bytes;
        self.own_bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut holdings = self.account.0.holdings.borrow_mut();
        holdings.own_bytes -= self.own_bytes;
        if let Some(block) = self.shared
            && let Some(index) = holdings.shared.iter().position(|held| *held == block)
        {
            holdings.shared.swap_remove(index);
        }
    }
}
