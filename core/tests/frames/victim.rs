//! A shard in mid-conversation with a peer, which is then given one frame of any bytes.
//!
//! Both the seeded test and the fuzzer run this.

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use rollcall_core::layout::Layout;
use rollcall_core::replication::{Link, LinkEvent};
use rollcall_core::shard::{CloseReason, Command, Reply, Shard, ShardConfig, Ticket, request};
use rollcall_core::time::{Moment, Now};
use rollcall_model::{
    Address, Filter, Instance, InstanceSpec, Metadata, Origin, ServiceKey, SessionId,
};

const START: Now = Now { moment: Moment::START, epoch_us: 1_800_000_000_000_000 };
const PEER: Origin = Origin { node: 2, run: 2 };

/// Real frames of every kind, in the order in which the peer sent them.
pub(crate) static FRAMES: LazyLock<Vec<Bytes>> = LazyLock::new(converse);

#[derive(Default)]
struct Wire {
    incoming: VecDeque<LinkEvent>,
    outgoing: Vec<Bytes>,
}

impl Link for Wire {
    fn send(&mut self, _: Option<Origin>, frame: Bytes) {
        self.outgoing.push(frame);
    }

    fn receive(&mut self) -> Option<LinkEvent> {
        self.incoming.pop_front()
    }
}

struct Node {
    shard: Shard,
    origin: Origin,
    now: Now,
}

fn pay() -> ServiceKey {
    ServiceKey::new("", "", "pay").unwrap()
}

fn instance(port: i64) -> Instance {
    let metadata = Metadata::new(&mut [("zone", "east")]).unwrap();
    InstanceSpec { metadata, ..InstanceSpec::at(Address::new("127.0.0.2", port).unwrap()) }
        .validate()
        .unwrap()
}

impl Node {
    /// A node with a lease and a session's claim of its own, and a session's claim on an address
    /// that every node claims.
    fn new(origin: Origin) -> Self {
        let layout = Layout::new(NonZeroU16::MIN).with_slots(NonZeroU16::new(2).unwrap());
        let config = ShardConfig { origin, layout, members: 2, encoder: |_, _| Bytes::new() };
        let mut node = Self { shard: Shard::new(config, 0, START), origin, now: START };
        node.call(request::Register { service: pay(), instance: instance(origin.node.into()) });
        let instances = [0, 10 + i64::from(origin.node)].map(instance).into_iter().collect();
        node.call(request::Publish { session: SessionId::new(0, 1), service: pay(), instances });
        node
    }

    fn call(&mut self, command: impl Into<Command>) -> Option<Reply> {
        self.shard.handle_command(Ticket::default(), command, None, self.now);
        self.shard.poll_reply().map(|(_, reply)| reply)
    }

    /// Handles `frames`, and lets `millis` pass. Returns the frames that the node sends, and how
    /// many of the given ones it refused.
    fn turn(&mut self, from: Origin, frames: &[Bytes], millis: u64) -> (Vec<Bytes>, usize) {
        let incoming = frames.iter().map(|frame| LinkEvent::Frame { from, frame: frame.clone() });
        let mut wire = Wire { incoming: incoming.collect(), ..Wire::default() };
        let mut refused = 0;
        self.shard.receive(&mut wire, self.now, |_, _| refused += 1);
        self.now = self.now + Duration::from_millis(millis);
        while self.shard.timeout_at() <= self.now.moment {
            self.shard.handle_timeout(self.now);
        }
        self.shard.transmit(&mut wire, self.now);
        (wire.outgoing, refused)
    }
}

fn victim() -> Node {
    Node::new(Origin { node: 1, run: 1 })
}

/// Runs two nodes against each other, and returns the frames that the victim received.
fn converse() -> Vec<Bytes> {
    let mut near = victim();
    let mut far = Node::new(PEER);
    let mut heard = Vec::new();
    let mut answers = Vec::new();
    for round in 0..7 {
        let beat = |port| request::Beat {
            service: pay(),
            address: instance(port).address().clone(),
            fallback: None,
        };
        match round {
            4 => drop((far.call(beat(1)), near.call(beat(2)))),
            5 => drop(far.call(Command::Disconnect {
                session: SessionId::new(0, 1),
                close_reason: CloseReason::Closed,
            })),
            _ => {}
        }
        for frame in far.turn(near.origin, &std::mem::take(&mut answers), 100).0 {
            answers.extend(near.turn(PEER, std::slice::from_ref(&frame), 50).0);
            heard.push(frame);
        }
        answers.extend(near.turn(PEER, &[], 100).0);
    }
    heard
}

/// Gives a shard one damaged frame, and panics if it stops working. Returns whether it refused the
/// frame.
///
/// The first byte of `input` picks a point in the conversation. If that byte's top bit is set, the
/// remaining bytes replace the frame at that point. Otherwise they are combined with the real frame
/// by XOR, starting from its end, where rkyv puts the archive's root.
pub(crate) fn survives(input: &[u8]) -> bool {
    let Some((&choice, bytes)) = input.split_first() else { return true };
    let (before, rest) = FRAMES.split_at(usize::from(choice & 0x7f) % FRAMES.len());
    let mut frame = rest[0].to_vec();
    frame.iter_mut().rev().zip(bytes).for_each(|(real, noise)| *real ^= noise);
    let frame = Bytes::from(if choice & 0x80 == 0 { frame } else { bytes.to_vec() });

    let mut node = victim();
    before.chunks(1).for_each(|frame| drop(node.turn(PEER, frame, 50)));
    let (_, refused) = node.turn(PEER, std::slice::from_ref(&frame), 100);
    node.turn(PEER, &rest[1..], 100);
    let _ = victim().shard.restore(&frame, START);

    // Whatever the frame has done to its data, the shard must still run timers and take writes.
    for millis in [900, 40_000, 400_000, 900] {
        node.turn(PEER, &[], millis);
    }
    node.call(request::Register { service: pay(), instance: instance(999) });
    let Some(Reply::List(list)) =
        node.call(request::Query { service: pay(), filter: Filter::default() })
    else {
        panic!("the shard no longer answers");
    };
    assert!(list.content.instances().iter().any(|one| one.address().port() == 999));
    refused > 0
}
