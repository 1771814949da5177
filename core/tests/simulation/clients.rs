//! Clients that behave as SDKs do, and now and then register, deregister, move or die.

use rollcall_core::push::StampedList;
use rollcall_core::shard::{CloseReason, Command, Reply, request};
use rollcall_model::{Origin, SessionId};

use crate::oracle::{address_of, instance_of, service_of};
use crate::process::Far;
use crate::world::World;
use crate::{Time, ms, secs};

#[derive(Default)]
pub(crate) struct Client {
    pub(crate) step_at: Time,
    pub(crate) uses_http: bool,
    /// The list of the client's own service, as its SDK holds it.
    pub(crate) cache: Option<StampedList>,
    pub(crate) connection: Option<(Origin, SessionId)>,
    /// Where the client's last HTTP request went.
    pub(crate) last_node: Option<Origin>,
    /// Whether the client's last registration may have been lost with a node that crashed.
    pub(crate) must_register: bool,
    /// When a node last answered the client.
    pub(crate) served_at: Time,
}

impl Client {
    /// Keeps `list` only if its stamp is higher than that of the cached one, as the strictest SDKs
    /// do.
    pub(crate) fn receive(&mut self, list: StampedList) {
        if self.cache.as_ref().is_none_or(|held| held.stamp_ms < list.stamp_ms) {
            self.cache = Some(list);
        }
    }
}

impl World {
    pub(crate) fn step_client(&mut self, id: usize) {
        self.clients[id].step_at = self.now + ms(self.random.u64(1500..5000));
        let wants_change = self.random.f64() < self.liveliness;
        let was_served = if self.clients[id].uses_http {
            self.step_http(id, wants_change)
        } else {
            self.step_grpc(id, wants_change)
        };
        if was_served {
            self.clients[id].served_at = self.now;
        } else if self.now - self.clients[id].served_at > secs(20) && self.usable_nodes().is_empty()
        {
            self.excuse_all();
        }
    }

    /// Makes an HTTP client's next request. Returns whether any node could serve it.
    fn step_http(&mut self, id: usize, wants_change: bool) -> bool {
        let usable = self.usable_nodes();
        // Some clients keep to one node, and the others pick a node for every request.
        let kept = self.clients[id]
            .last_node
            .filter(|last| id % 4 == 1 && usable.contains(last) && self.random.u8(..12) > 0);
        let Some(node) = kept.or_else(|| self.random.choice(usable)) else { return false };
        let service = service_of(id);
        let truth = self.oracle.truths[id];
        let address = address_of(id);
        match (truth.live_from, wants_change.then(|| self.random.u8(..4))) {
            (None, None) => {}
            (Some(_), Some(0)) => self.end_life(id, None, "dies"),
            (Some(_), Some(1)) => {
                self.end_life(id, Some(node), "deregisters");
                self.call(node, id, Command::Deregister { service, address });
            }
            (_, Some(_)) => self.register(id, node, true),
            (Some(_), None) => {
                trace!(self.now, "client {id} beats on node {}", node.node);
                let reply = self.call(node, id, request::Beat { service, address, fallback: None });
                if matches!(reply, Some(Reply::Beat(None))) || self.clients[id].must_register {
                    self.register(id, node, false);
                }
            }
        }
        self.clients[id].last_node = Some(node);
        true
    }

    /// Takes a gRPC client's next step. Returns whether its node could serve it.
    fn step_grpc(&mut self, id: usize, wants_change: bool) -> bool {
        let Some((node, session)) = self.clients[id].connection else { return self.connect(id) };
        let Some(process) = self.process(node) else {
            unreachable!("a crash ends its connections")
        };
        if process.is_paused {
            if self.now - self.clients[id].served_at > secs(8) {
                self.hang_up(id, Far::Closed(CloseReason::Closed), secs(3));
            }
            return false;
        }
        if !process.is_ready() {
            // A node that is behind answers nothing, and evicts its clients if a peer is ready.
            if !self.usable_nodes().is_empty() {
                self.hang_up(id, Far::Closed(CloseReason::Evicted), secs(3));
            }
            return false;
        }
        let service = service_of(id);
        let address = address_of(id);
        match (self.oracle.truths[id].live_from, wants_change.then(|| self.random.u8(..8))) {
            (_, None) => {}
            (Some(_), Some(0)) => {
                self.end_life(id, None, "is killed");
                self.hang_up(id, Far::Closed(CloseReason::Closed), secs(3));
            }
            (Some(_), Some(1)) => {
                self.end_life(id, None, "loses power");
                self.hang_up(id, Far::Nobody, secs(3));
            }
            (Some(_), Some(2)) => self.hang_up(id, Far::Nobody, secs(10)),
            (Some(_), Some(3)) => {
                self.hang_up(id, Far::Closed(CloseReason::Evicted), self.grace_left())
            }
            (Some(_), Some(6)) if self.network.cuts.is_empty() => {
                self.hang_up(id, Far::Closed(CloseReason::Moving), secs(6));
            }
            (Some(_), Some(4 | 5)) => {
                self.end_life(id, Some(node), "deregisters");
                self.call(node, id, request::Withdraw { session, service, address });
            }
            (_, Some(_)) => self.register(id, node, true),
        }
        true
    }

    fn connect(&mut self, id: usize) -> bool {
        let usable = self.usable_nodes();
        let Some(node) = self.random.choice(usable) else {
            self.clients[id].step_at = self.now + ms(500);
            return false;
        };
        trace!(self.now, "client {id} connects to node {}", node.node);
        let now = self.now;
        let process = self.process(node).unwrap();
        let session = process.connect(Far::Client(id), now);
        process.subscribe(session, &service_of(id), now);
        self.clients[id].connection = Some((node, session));
        if self.oracle.truths[id].live_from.is_some() {
            self.register(id, node, false);
        }
        self.run_node(node.node);
        true
    }

    /// Makes a client leave its connection, which its node then sees as `far`. The client
    /// reconnects within `away_max`.
    pub(crate) fn hang_up(&mut self, id: usize, far: Far, away_max: Time) {
        let (node, session) = self.clients[id].connection.take().unwrap();
        trace!(self.now, "client {id} leaves node {} with {far:?}", node.node);
        // The client mostly returns soon, and sometimes at the last moment.
        let away = ms(400).max(away_max.mul_f64(self.random.f64().powi(3)));
        let client = &mut self.clients[id];
        client.step_at = self.now + away;
        client.served_at = self.now.min(client.served_at);
        if let Some(connection) =
            self.process(node).and_then(|process| process.connections.get_mut(&session))
        {
            connection.far = far;
        }
        self.run_node(node.node);
    }

    fn register(&mut self, id: usize, node: Origin, is_change: bool) {
        let truth = &mut self.oracle.truths[id];
        truth.version += u32::from(is_change);
        truth.live_from.get_or_insert(truth.version);
        truth.changed_at = self.now;
        trace!(self.now, "client {id} registers version {} on node {}", truth.version, node.node);
        let service = service_of(id);
        let instance = instance_of(id, truth.version, self.metadata.clone());
        let command = match self.clients[id].connection {
            Some((_, session)) => Command::from(request::Publish {
                session,
                service,
                instances: [instance].into_iter().collect(),
            }),
            None => Command::from(request::Register { service, instance }),
        };
        self.clients[id].must_register = false;
        self.call(node, id, command);
    }

    /// Records that a client's instance is gone. `told` is the node on which it deregisters, if it
    /// does.
    fn end_life(&mut self, id: usize, told: Option<Origin>, how: &str) {
        trace!(self.now, "client {id} {how}, telling {:?}", told.map(|origin| origin.node));
        let truth = &mut self.oracle.truths[id];
        truth.live_from = None;
        truth.changed_at = self.now;
        truth.deregistered = told.map(|origin| (truth.version, origin.node)).or(truth.deregistered);
    }

    fn call(&mut self, node: Origin, id: usize, command: impl Into<Command>) -> Option<Reply> {
        let now = self.now;
        let reply = self.process(node).unwrap().call(&service_of(id), command, now);
        self.run_node(node.node);
        reply
    }
}
