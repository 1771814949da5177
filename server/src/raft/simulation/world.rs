//! The machines of a cluster, and what can be done to them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::Host;
use super::network::{Network, keep_connected};
use super::process::Process;
use super::scheduler::{ProcessId, spawn_local};
use super::volume::Drive;

struct Machine {
    /// The node's id, which is on its drive.
    node: u32,
    drive: Drive,
    process: Option<Rc<Process>>,
}

pub(super) struct World {
    pub(super) network: Rc<Network>,
    /// What a node that starts now finds in its list of members.
    pub(super) members: RefCell<BTreeSet<Host>>,
    machines: RefCell<BTreeMap<Host, Machine>>,
    last_process: Cell<ProcessId>,
    started_at: Instant,
}

impl World {
    /// Starts a cluster of `size` nodes on empty disks.
    pub(super) fn new(size: u8) -> Self {
        let world = Self {
            network: Rc::new(Network::new(fastrand::choice([1, 5, 20]).unwrap())),
            members: RefCell::new((1..=size).collect()),
            machines: RefCell::default(),
            last_process: Cell::default(),
            started_at: Instant::now(),
        };
        for host in 1..=size {
            world.install_disk(host);
            world.start(host);
        }
        world
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.started_at.elapsed()
    }

    pub(super) fn hosts(&self) -> Vec<Host> {
        self.machines.borrow().keys().copied().collect()
    }

    pub(super) fn process(&self, host: Host) -> Option<Rc<Process>> {
        self.machines.borrow().get(&host)?.process.clone()
    }

    /// Returns the processes that are running or paused.
    pub(super) fn processes(&self) -> Vec<Rc<Process>> {
        self.machines.borrow().values().filter_map(|machine| machine.process.clone()).collect()
    }

    pub(super) fn drive(&self, host: Host) -> Drive {
        self.machines.borrow()[&host].drive.clone()
    }

    /// Gives `host` an empty disk, and with it a new node id. Its process must not be running.
    pub(super) fn install_disk(&self, host: Host) {
        let node = fastrand::u32(..);
        trace!(self, "host {host} gets an empty disk, as node {node}");
        let machine = Machine { node, drive: Drive::new(), process: None };
        self.machines.borrow_mut().insert(host, machine);
    }

    pub(super) fn remove(&self, host: Host) {
        self.kill(host);
        self.machines.borrow_mut().remove(&host);
    }

    /// Starts a process on `host`, unless the host has one already.
    pub(super) fn start(&self, host: Host) {
        let others = self.processes();
        let mut machines = self.machines.borrow_mut();
        let Some(machine) = machines.get_mut(&host).filter(|one| one.process.is_none()) else {
            return;
        };
        trace!(self, "host {host} starts");
        self.last_process.update(|last| last + 1);
        // Repairing the log after a crash takes no room that the file does not have already.
        let is_full = machine.drive.is_full();
        machine.drive.set_full(false);
        let members = self.members.borrow();
        let process =
            Process::start(self.last_process.get(), host, machine.node, &machine.drive, &members);
        machine.drive.set_full(is_full);
        for other in others {
            spawn_local(keep_connected(self.network.clone(), [process.clone(), other]));
        }
        machine.process = Some(process);
    }

    pub(super) fn kill(&self, host: Host) {
        let process = self.machines.borrow_mut().get_mut(&host).and_then(|one| one.process.take());
        if let Some(process) = process {
            trace!(self, "host {host} is killed");
            self.drive(host).kill_process();
            process.kill();
        }
    }

    pub(super) fn cut_power(&self, host: Host) {
        self.kill(host);
        trace!(self, "host {host} loses power");
        self.drive(host).lose_unsynced_writes();
    }

    /// Drops the packets in each direction for which `is_cut` holds.
    pub(super) fn cut(&self, is_cut: impl Fn(Host, Host) -> bool) {
        let hosts = self.hosts();
        let directions = hosts.iter().flat_map(|&from| hosts.iter().map(move |&to| (from, to)));
        let mut cuts = self.network.cuts.borrow_mut();
        cuts.extend(directions.filter(|&(from, to)| from != to && is_cut(from, to)));
        trace!(self, "cuts: {cuts:?}");
    }

    /// The running processes that a path of two-way links joins to `start`, which is among them.
    pub(super) fn reached_from(&self, start: &Rc<Process>) -> Vec<Rc<Process>> {
        let mut reached = vec![start.clone()];
        let mut others = self.processes();
        others.retain(|one| one.is_running() && one.id != start.id);
        let is_linked = |one: &Process, other: &Process| {
            self.network.is_open_both_ways(one.host, other.host)
                && (one.lists(other.host) || other.lists(one.host))
        };
        while let Some(next) =
            others.iter().position(|other| reached.iter().any(|one| is_linked(one, other)))
        {
            reached.push(others.swap_remove(next));
        }
        reached
    }
}
