//! The course of one run: episodes of faults, and calm periods in which every list must come right.

use std::time::Duration;

use rollcall_core::replication::{GRACE, HOLD};

use crate::clients::Client;
use crate::oracle::CLIENTS;
use crate::world::World;
use crate::{ms, secs};

/// How long a dead instance may stay listed in a cluster that is otherwise calm.
const DEAD_GO_WITHIN: Duration = Duration::from_secs(40);
/// The longest time for which a link may carry frames only one way. QUIC closes such a link within
/// seconds, and the protocol copes without that help for this long. Past it, a node that hears a
/// peer but cannot ask it for repairs would keep stale claims.
const ONE_WAY_MAX: Duration = Duration::from_secs(280);

/// Runs the simulation for one seed. Returns a fingerprint of all that was sent.
pub(crate) fn run(seed: u64) -> u64 {
    let mut world = World::new(seed);
    world.wait(secs(25));
    for _ in 0..4 {
        match world.random.u8(..13) {
            0..6 => world.brief_faults(),
            6 => world.rolling_restart(),
            7 => world.restart_all(),
            8 => world.change_members(),
            9 => world.isolate_minority(),
            10 => world.step_a_clock(),
            _ => world.long_faults(),
        }
        let is_excused = !world.oracle.excused.is_empty();
        if is_excused || world.random.bool() { world.calm() } else { world.wait(secs(12)) }
    }
    world.liveliness = 0.0;
    world.wait(GRACE);
    world.calm();
    for id in 0..CLIENTS {
        let client = &world.clients[id];
        if let Some((node, _)) = client.connection {
            world.oracle.check_subscriber(
                node.node,
                id,
                &client.cache.as_ref().unwrap().content,
                world.now,
            );
        }
    }
    world.network.fingerprint()
}

impl World {
    /// Extra time for this network. A lost frame is repaired only after a later digest, which the
    /// promised times do not allow for.
    fn slack(&self) -> Duration {
        secs(50).mul_f64(self.network.loss) + 6 * self.network.delay_max
    }

    /// Waits without faults until dead instances must have gone, and then checks every node.
    fn calm(&mut self) {
        trace!(self.now, "calm");
        let start = self.now;
        self.wait(DEAD_GO_WITHIN + self.slack());
        for node in self.running() {
            self.oracle.check_settled(node.node, start, self.now);
        }
        self.oracle.excused.clear();
    }

    /// Injects overlapping faults of any kind, which are all over within the grace period.
    fn brief_faults(&mut self) {
        let span = (GRACE - secs(1) - self.slack()).mul_f64(self.random.f64().sqrt());
        self.faults_over(span);
    }

    /// Injects faults that last so long that live instances may go. All other promises must hold.
    fn long_faults(&mut self) {
        self.excuse_all();
        let span = secs(self.random.choice([45, 100, 200, 280, 650]).unwrap());
        self.faults_over(span);
        // A node that was paused for longer than the grace period is muted for up to 38 s.
        self.wait(if span > GRACE { secs(45) } else { secs(5) });
    }

    fn faults_over(&mut self, span: Duration) {
        let end = self.now + span;
        for _ in 0..self.random.u8(1..=5) {
            self.one_fault();
            if span > ONE_WAY_MAX {
                let cuts = self.network.cuts.clone();
                self.cut(|from, to| cuts.contains(&(to, from)));
            }
            let gap = (end - self.now).mul_f64(self.random.f64().powi(2));
            self.wait(gap);
        }
        self.wait(end - self.now);
        self.heal();
    }

    fn one_fault(&mut self) {
        let nodes: Vec<_> = self.nodes.keys().copied().collect();
        let [one, other] = [(); 2].map(|()| *self.random.choice(&nodes).unwrap());
        let side: Vec<_> =
            nodes.iter().copied().filter(|&node| node == one || self.random.u8(..3) == 0).collect();
        let kind = self.random.u8(..9);
        let is_paused = self.process_of(one).map(|process| process.is_paused);
        match (kind, is_paused) {
            (0, _) => self.cut(|from, to| side.contains(&from) != side.contains(&to)),
            (1, _) => self.cut(|from, to| side.contains(&from) && !side.contains(&to)),
            (2, _) => self.cut(|from, to| !side.contains(&from) && side.contains(&to)),
            (3, _) => self.cut(|from, to| [(one, other), (other, one)].contains(&(from, to))),
            (_, None) => self.start(one),
            (4 | 5, Some(is_paused)) => self.pause(one, !is_paused),
            (6, Some(_)) => self.crash(one, 0),
            (7, Some(_)) => {
                let frames_lost = self.random.choice([1, 3, usize::MAX]).unwrap();
                self.crash(one, frames_lost);
            }
            (_, Some(_)) => self.process_of(one).unwrap().compact_journal(),
        }
    }

    fn cut(&mut self, is_cut: impl Fn(u32, u32) -> bool) {
        let ways = self.nodes.keys().flat_map(|&from| self.nodes.keys().map(move |&to| (from, to)));
        self.network.cuts.extend(ways.filter(|&(from, to)| is_cut(from, to)));
        trace!(self.now, "cuts: {:?}", self.network.cuts);
    }

    pub(crate) fn pause(&mut self, node: u32, is_paused: bool) {
        let now = self.now;
        if let Some(process) =
            self.process_of(node).filter(|process| process.is_paused != is_paused)
        {
            trace!(now, "node {node} {}", if is_paused { "pauses" } else { "resumes" });
            process.is_paused = is_paused;
            self.nodes.get_mut(&node).unwrap().stopped_at = now;
            // A node that resumes answers the SDKs' keep-alive requests that were waiting for it.
            let is_here =
                |client: &&mut Client| client.connection.is_some_and(|(to, _)| to.node == node);
            for client in self.clients.iter_mut().filter(|client| !is_paused && is_here(client)) {
                client.served_at = now;
            }
            self.run_node(node);
        }
    }

    /// Ends every fault, except that one node may stay down.
    fn heal(&mut self) {
        trace!(self.now, "heal");
        self.network.cuts.clear();
        let mut may_stay_down = self.random.u8(..3) == 0;
        for node in Vec::from_iter(self.nodes.keys().copied()) {
            self.pause(node, false);
            // Node 0 always restarts, because its date is the one that the others follow.
            if self.process_of(node).is_none() && (node == 0 || !std::mem::take(&mut may_stay_down))
            {
                self.start(node);
            }
        }
    }

    /// Cuts off a minority, which must keep every instance for up to `HOLD`.
    fn isolate_minority(&mut self) {
        let running: Vec<_> = self.running().iter().map(|origin| origin.node).collect();
        let minority =
            self.random.choose_multiple(running.iter().copied(), (self.nodes.len() - 1) / 2);
        self.oracle.excused =
            self.nodes.keys().copied().filter(|node| !minority.contains(node)).collect();
        self.cut(|from, to| minority.contains(&from) != minority.contains(&to));
        let span = (HOLD - self.slack()).mul_f64(self.random.f64().sqrt());
        self.wait(span);
        // The minority now learns what the majority has dropped, and may drop it too.
        self.excuse_all();
        self.heal();
        self.wait(secs(5));
    }

    fn rolling_restart(&mut self) {
        for node in Vec::from_iter(self.nodes.keys().copied()) {
            self.stop_gently(node);
            let down = ms(self.random.u64(..8000));
            self.wait(down);
            self.start(node);
            self.wait(secs(5));
        }
    }

    /// Makes one system clock wrong for a while, during which its node restarts or its machine
    /// boots. No node's date may follow that clock.
    fn step_a_clock(&mut self) {
        let id = self.random.choice(self.running()).unwrap().node;
        let ahead_before = self.ahead_max;
        let wrong = self.random.choice([secs(0), secs(300), secs(86_400)]).unwrap();
        trace!(self.now, "the clock of node {id} steps to {wrong:?} ahead");
        let right = std::mem::replace(&mut self.nodes.get_mut(&id).unwrap().skew, wrong);
        self.stop_gently(id);
        let down = ms(self.random.u64(..8000));
        self.wait(down);
        // A node that boots and hears no peer in time has only its own clock to go by.
        if self.network.loss == 0.0 && self.random.bool() {
            self.boot(id);
        }
        self.start(id);
        self.wait(secs(10));
        self.nodes.get_mut(&id).unwrap().skew = right;
        assert!(self.ahead_max < ahead_before + secs(1), "the step has spread");
    }

    fn restart_all(&mut self) {
        let nodes = Vec::from_iter(self.nodes.keys().copied());
        nodes.iter().for_each(|&node| self.crash(node, 0));
        for node in nodes {
            let gap = ms(self.random.u64(..3000));
            self.wait(gap);
            self.start(node);
        }
        self.wait(secs(5));
    }

    fn change_members(&mut self) {
        if self.nodes.len() > 3 && self.running().len() == self.nodes.len() && self.random.bool() {
            let leaving =
                *self.random.choice(self.nodes.keys().skip(1).collect::<Vec<_>>()).unwrap();
            self.stop_gently(leaving);
            self.nodes.remove(&leaving);
        } else {
            let joining = self.add_member();
            self.oracle.forget(joining);
            self.start(joining);
        }
        for node in self.running() {
            let gap = ms(self.random.u64(..4000));
            self.wait(gap);
            self.tell_members(node.node);
        }
    }

    fn stop_gently(&mut self, node: u32) {
        self.drain(node);
        self.wait(secs(1));
        self.crash(node, 0);
    }
}
