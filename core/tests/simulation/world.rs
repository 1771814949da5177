//! Nodes, network and clients on one clock, which jumps from each event to the next.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use rollcall_core::replication::{GRACE, HOLD, LinkEvent};
use rollcall_core::shard::CloseReason;
use rollcall_model::{Metadata, Origin};

use crate::clients::Client;
use crate::network::{Flight, Network};
use crate::oracle::{self, CLIENTS, Oracle};
use crate::process::{Far, Process};
use crate::{Time, ms, secs};

/// A member of the cluster, running or not.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) process: Option<Process>,
    /// How far the node's system clock is ahead. A process reads that clock only after a boot.
    pub(crate) skew: Duration,
    /// How far the date of the node's last process was ahead, if it has had one.
    saved_ahead: Option<Duration>,
    journal: Vec<Bytes>,
    /// When the node last ran, if it is paused or down.
    pub(crate) stopped_at: Time,
    /// Whether the oracle has subscribed on the current process.
    is_watched: bool,
}

pub(crate) struct World {
    pub(crate) now: Time,
    pub(crate) random: Rng,
    pub(crate) network: Network,
    pub(crate) nodes: BTreeMap<u32, Node>,
    pub(crate) clients: [Client; CLIENTS],
    pub(crate) oracle: Oracle,
    /// The share of their steps in which clients change something.
    pub(crate) liveliness: f64,
    /// The metadata of every instance. When it is large, repairs take several pieces.
    pub(crate) metadata: Metadata,
    /// How far the nodes' clocks differ at first.
    skew_max: Duration,
    /// The furthest that the date of any node has been ahead while that node was ready.
    pub(crate) ahead_max: Duration,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let padding = if random.u8(..16) == 0 { 65_000 } else { 0 };
        let mut world = Self {
            now: Time::ZERO,
            network: Network::default(),
            nodes: BTreeMap::new(),
            clients: Default::default(),
            oracle: Oracle::default(),
            liveliness: random.choice([0.08, 0.3]).unwrap(),
            metadata: Metadata::new(&mut [("padding", &*"x".repeat(padding))]).unwrap(),
            skew_max: random.choice([ms(0), ms(900), secs(60)]).unwrap(),
            ahead_max: Duration::ZERO,
            random,
        };
        world.network.loss = world.random.choice([0.0, 0.0, 0.02, 0.15]).unwrap();
        world.network.delay_max = world.random.choice([ms(1), ms(30), ms(150)]).unwrap();
        for (id, client) in world.clients.iter_mut().enumerate() {
            client.uses_http = id % 2 == 1;
            client.step_at = secs(6);
        }
        let members: Vec<_> = (0..3 + 2 * (seed % 2)).map(|_| world.add_member()).collect();
        members.into_iter().for_each(|node| world.start(node));
        world
    }

    pub(crate) fn add_member(&mut self) -> u32 {
        let skew =
            self.skew_max.mul_f64(if self.nodes.is_empty() { 1.0 } else { self.random.f64() });
        let id = self.nodes.last_key_value().map_or(0, |(last, _)| last + 1);
        self.nodes.insert(id, Node { skew, ..Node::default() });
        id
    }

    /// Has one node read the list of members again.
    pub(crate) fn tell_members(&mut self, id: u32) {
        let event = LinkEvent::Members(self.nodes.len());
        self.process_of(id).into_iter().for_each(|process| process.deliver(&event));
    }

    /// Restarts a node's machine, so that its next process reads the system's clock.
    pub(crate) fn boot(&mut self, id: u32) {
        let node = self.nodes.get_mut(&id).unwrap();
        let downtime = self.now - node.stopped_at;
        node.saved_ahead =
            node.saved_ahead.map(|ahead| ahead.saturating_sub(downtime).max(node.skew));
    }

    pub(crate) fn start(&mut self, id: u32) {
        trace!(self.now, "node {id} starts");
        let members = self.nodes.len();
        let origin = Origin { node: id, run: self.random.u32(..) };
        let node = self.nodes.get_mut(&id).unwrap();
        if self.now - node.stopped_at > HOLD {
            node.journal.clear();
            self.oracle.forget(id);
        }
        let shards = self.random.u16(1..=3);
        let journal = std::mem::take(&mut node.journal);
        let ahead = node.saved_ahead.unwrap_or(node.skew);
        node.process = Some(Process::start(origin, shards, members, ahead, journal, self.now));
        node.is_watched = false;
        for peer in self.running().into_iter().filter(|&peer| peer != origin) {
            self.process(peer).unwrap().deliver(&LinkEvent::Connected(origin));
            self.process(origin).unwrap().deliver(&LinkEvent::Connected(peer));
        }
    }

    /// Kills a node. Its journal loses its last `frames_lost` frames.
    pub(crate) fn crash(&mut self, id: u32, frames_lost: usize) {
        let node = self.nodes.get_mut(&id).unwrap();
        node.saved_ahead = node.process.as_ref().map(Process::ahead).or(node.saved_ahead);
        let Some(Process { origin, journal, is_paused, is_outdated, .. }) = node.process.take()
        else {
            return;
        };
        let frames_lost = if is_outdated { usize::MAX } else { frames_lost };
        trace!(self.now, "node {id} crashes, losing {frames_lost} frames");
        node.journal = journal;
        node.stopped_at = if is_paused { node.stopped_at } else { self.now };
        node.journal.truncate(node.journal.len().saturating_sub(frames_lost));
        if frames_lost > 0 {
            self.oracle.forget(id);
        }
        self.disperse(
            origin,
            CloseReason::Evicted,
            if is_paused { secs(1) } else { self.grace_left() },
        );
        // A write that no other node has is lost with this one, and nothing can promise otherwise.
        for (id, client) in self.clients.iter_mut().enumerate() {
            let version = Some(self.oracle.truths[id].version);
            client.must_register |=
                self.nodes.keys().any(|&other| self.oracle.listed_version(other, id) != version);
        }
    }

    /// Sends a node's clients away, as SIGTERM does.
    pub(crate) fn drain(&mut self, id: u32) {
        trace!(self.now, "node {id} drains");
        let Some(process) = self.process_of(id) else { return };
        process.is_draining = true;
        let origin = process.origin;
        self.disperse(origin, CloseReason::Moving, secs(4));
    }

    fn disperse(&mut self, from: Origin, close_reason: CloseReason, away_max: Duration) {
        for id in 0..CLIENTS {
            if self.clients[id].connection.is_some_and(|(node, _)| node == from) {
                self.hang_up(id, Far::Closed(close_reason), away_max);
            }
        }
    }

    /// How long a client may stay away without losing its instance. If links are cut, some node's
    /// grace period may have begun already.
    pub(crate) fn grace_left(&self) -> Duration {
        if self.network.cuts.is_empty() { GRACE - secs(2) } else { secs(1) }
    }

    /// Allows every node to drop live instances until the next calm period ends.
    pub(crate) fn excuse_all(&mut self) {
        self.oracle.excused = (0..64).collect();
    }

    pub(crate) fn running(&self) -> Vec<Origin> {
        self.nodes.values().filter_map(|node| Some(node.process.as_ref()?.origin)).collect()
    }

    /// The nodes to which clients may go. A node whose date is still far behind the others' is left
    /// out, because no protocol can order writes that only such clocks tell apart.
    pub(crate) fn usable_nodes(&self) -> Vec<Origin> {
        let serves = |one: &&Process| one.is_ready() && !one.is_paused && !one.is_draining;
        let serving = self.nodes.values().filter_map(|node| node.process.as_ref()).filter(serves);
        serving.filter(|one| one.ahead() + secs(1) > self.ahead_max).map(|one| one.origin).collect()
    }

    pub(crate) fn process_of(&mut self, id: u32) -> Option<&mut Process> {
        self.nodes.get_mut(&id)?.process.as_mut()
    }

    pub(crate) fn process(&mut self, origin: Origin) -> Option<&mut Process> {
        self.process_of(origin.node).filter(|process| process.origin == origin)
    }

    /// Runs all events of the next `duration`.
    pub(crate) fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let wakes = self
                .nodes
                .iter()
                .filter_map(|(&id, node)| Some((node.process.as_ref()?.wake_at()?, id)));
            let (wake_at, node) = wakes.min().unwrap_or((Time::MAX, 0));
            let (step_at, client) =
                (0..CLIENTS).map(|id| (self.clients[id].step_at, id)).min().unwrap();
            let next = wake_at.min(step_at).min(self.network.next_arrival().unwrap_or(Time::MAX));
            self.now = next.clamp(self.now, end);
            if next > end {
                return;
            } else if next == wake_at {
                self.run_node(node);
            } else if let Some(Flight { from, to, frame }) = self.network.land(self.now) {
                self.process(to)
                    .into_iter()
                    .for_each(|one| one.deliver(&LinkEvent::Frame { from, frame: frame.clone() }));
                self.run_node(to.node);
            } else {
                self.step_client(client);
            }
        }
    }

    /// Lets a node do what is due, and passes its frames to the network and its pushes to their
    /// receivers.
    pub(crate) fn run_node(&mut self, id: u32) {
        let Some(Node { process: Some(process), is_watched, .. }) = self.nodes.get_mut(&id) else {
            return;
        };
        let from = process.origin;
        let frames = process.run(self.now);
        if process.is_ready() {
            self.ahead_max = self.ahead_max.max(process.ahead());
        }
        if !*is_watched && process.is_ready() {
            trace!(self.now, "node {id} is ready");
            *is_watched = true;
            let session = process.connect(Far::Oracle, self.now);
            oracle::services().for_each(|service| process.subscribe(session, &service, self.now));
        }
        for (far, list) in process.pushed.drain(..) {
            match far {
                Far::Oracle => self.oracle.observe(id, &list.content, self.now),
                Far::Client(client) => self.clients[client].receive(list),
                Far::Nobody | Far::Closed(_) => {}
            }
        }
        for (only, frame) in frames {
            for to in self
                .running()
                .into_iter()
                .filter(|&to| to != from && only.is_none_or(|only| only == to))
            {
                self.network.send(
                    Flight { from, to, frame: frame.clone() },
                    self.now,
                    &mut self.random,
                );
            }
        }
    }
}
