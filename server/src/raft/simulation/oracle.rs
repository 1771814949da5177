//! The clients, what became of their writes, and the promises that every node is held to.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use rollcall_core::Unavailable;
use tokio::time::sleep;

use super::ms;
use super::process::{Process, WriteId};
use super::scheduler::{ProcessId, spawn_local};
use super::world::World;

/// How long a ready node may lack a write while it hears a node that has it.
const BEHIND_MAX: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// It may or may not take effect.
    Unknown,
    Acknowledged,
    Refused,
}

pub(super) struct Oracle {
    world: Rc<World>,
    /// The outcome of each write, indexed by its id.
    outcomes: RefCell<Vec<Outcome>>,
    /// Every write that any node has ever shown.
    shown: RefCell<BTreeSet<WriteId>>,
    /// For a process and a write that it lacks, since when it has heard a node that shows the write.
    lacking_since: RefCell<BTreeMap<(ProcessId, WriteId), Duration>>,
}

impl Oracle {
    pub(super) fn new(world: Rc<World>) -> Self {
        Self {
            world,
            outcomes: RefCell::default(),
            shown: RefCell::default(),
            lacking_since: RefCell::default(),
        }
    }

    /// Sends a new write to `process`. Returns whether it was acknowledged.
    pub(super) async fn write(&self, process: &Process) -> bool {
        let id = self.outcomes.borrow().len() as WriteId;
        let earlier = self.with_outcome(Outcome::Acknowledged);
        self.outcomes.borrow_mut().push(Outcome::Unknown);
        let answer = process.write(id).await;
        trace!(self.world, "  write {id} on host {}: {answer:?}", process.host);
        self.outcomes.borrow_mut()[usize::from(id)] = match answer {
            Ok(()) => Outcome::Acknowledged,
            Err(Unavailable::Unconfirmed) => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        if answer.is_ok() {
            let shown = process.shown.borrow();
            assert!(shown.contains(&id), "write {id} is acknowledged, but not shown");
            let lost = Vec::from_iter(earlier.difference(&shown));
            assert!(
                lost.is_empty(),
                "write {id} follows the acknowledged {lost:?}, which are lost"
            );
        }
        answer.is_ok()
    }

    /// Writes to any node every now and then, without waiting for the answers. Never completes.
    pub(super) async fn keep_writing(self: &Rc<Self>) {
        loop {
            sleep(ms(fastrand::u64(..600))).await;
            if let Some(process) = fastrand::choice(self.world.processes()) {
                let oracle = self.clone();
                spawn_local(async move { oracle.write(&process).await });
            }
        }
    }

    /// Checks the nodes' freshness at intervals, and panics at a violation. Never completes.
    pub(super) async fn keep_checking(&self) {
        loop {
            sleep(CHECK_INTERVAL).await;
            self.check_freshness();
        }
    }

    /// Asserts that no ready node lacks a write for long while it can reach a node that has the
    /// write.
    fn check_freshness(&self) {
        let now = self.world.elapsed();
        let before = self.lacking_since.take();
        for process in self.world.processes().into_iter().filter(|one| one.is_running()) {
            let shown = process.shown.borrow();
            self.shown.borrow_mut().extend(shown.iter());
            let reached = self.world.reached_from(&process);
            for peer in reached.iter().filter(|peer| peer.shown.borrow().len() > shown.len()) {
                for &write in peer.shown.borrow().difference(&shown) {
                    let since = *before.get(&(process.id, write)).unwrap_or(&now);
                    self.lacking_since.borrow_mut().insert((process.id, write), since);
                    assert!(
                        !process.is_ready() || now - since <= BEHIND_MAX,
                        "host {} is ready at {now:?}, and has lacked write {write} since {since:?}",
                        process.host
                    );
                }
            }
        }
    }

    /// Asserts that all nodes of a cluster at rest show every acknowledged write, and no refused
    /// one. Returns every write's outcome, which a replay must repeat.
    pub(super) fn check_settled(&self) -> Vec<Outcome> {
        self.check_freshness();
        let ever_shown = self.shown.borrow();
        for process in self.world.processes() {
            let lacking = Vec::from_iter(ever_shown.difference(&process.shown.borrow()).copied());
            assert!(lacking.is_empty(), "host {} lacks writes {lacking:?}", process.host);
        }
        assert!(self.with_outcome(Outcome::Acknowledged).is_subset(&ever_shown));
        assert!(
            self.with_outcome(Outcome::Refused).is_disjoint(&ever_shown),
            "a refused write shows"
        );
        self.outcomes.borrow().clone()
    }

    fn with_outcome(&self, wanted: Outcome) -> BTreeSet<WriteId> {
        let outcomes = self.outcomes.borrow();
        (0..).zip(outcomes.iter()).filter(|(_, one)| **one == wanted).map(|(id, _)| id).collect()
    }
}
