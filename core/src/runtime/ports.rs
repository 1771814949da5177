//! The lanes between the shards and the threads for peers and for the journal.
//!
//! Neither thread can hold a shard up. What they fall too far behind on is dropped: peers repair
//! the gap, and the journal takes a new snapshot.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::lane::{Bell, Duplex, Hub};
use crate::layout::{Layout, SlotSet};
use crate::model::Origin;
use crate::replication::{FrameError, JournalRecord, Link, LinkEvent, slots_of_frame};
use crate::shard::Shard;

/// Frames that wait behind a full lane before further ones are dropped.
const UNSENT_MAX: usize = 1024;
/// Slots of a snapshot that a shard makes before it waits for the journal to take them.
const SNAPSHOT_BATCHES_AHEAD: usize = 8;

/// A frame, and the peer that it is for, or `None` for all.
type Transmit = (Option<Origin>, Bytes);

/// The peer thread's end.
#[derive(Debug)]
pub struct LinkPort {
    hub: Hub<LinkEvent, Transmit>,
    /// By shard.
    slots: Vec<SlotSet>,
}

impl LinkPort {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            hub: Hub::default(),
            slots: (0..layout.shards()).map(|shard| layout.slots_of(shard)).collect(),
        }
    }

    /// Queues `event` for the shards that it concerns, until the next [`poll_turn`](Self::poll_turn).
    pub fn deliver(&mut self, event: &LinkEvent) -> Result<(), FrameError> {
        let concerns = match event {
            LinkEvent::Frame { frame, .. } => Some(slots_of_frame(frame)?),
            _ => None,
        };
        for (lane, owned) in self.hub.lanes.iter_mut().zip(&self.slots) {
            if concerns
                .is_none_or(|slots| !owned.and(slots).is_empty() && lane.unsent() < UNSENT_MAX)
            {
                lane.send(event.clone());
            }
        }
        self.hub.bell.ring();
        Ok(())
    }

    /// Sends what was delivered, and passes the shards' frames to `send`. Never ready.
    pub fn poll_turn(
        &mut self,
        cx: &Context,
        mut send: impl FnMut(Option<Origin>, Bytes),
    ) -> Poll<()> {
        self.hub.bell.listen(cx);
        self.hub.flush();
        self.hub.drain().for_each(|(to, frame)| send(to, frame));
        Poll::Pending
    }
}

/// A shard's end.
#[derive(Debug)]
pub(super) struct LinkLane {
    pub(super) lane: Duplex<Transmit, LinkEvent>,
    batch: std::vec::IntoIter<LinkEvent>,
}

impl LinkLane {
    pub(super) fn connect(port: &mut LinkPort, bell: &Arc<Bell>) -> Self {
        Self { lane: port.hub.connect(bell), batch: Vec::new().into_iter() }
    }

    /// Makes one more batch available to [`Link::receive`].
    pub(super) fn fetch(&mut self) {
        self.batch = self.lane.receive().unwrap_or_default().into_iter();
    }
}

impl Link for LinkLane {
    fn send(&mut self, to: Option<Origin>, frame: Bytes) {
        if self.lane.unsent() < UNSENT_MAX {
            self.lane.send((to, frame));
        }
    }

    fn receive(&mut self) -> Option<LinkEvent> {
        self.batch.next()
    }
}

/// What the journal's thread gets from the shards.
#[derive(Debug)]
pub enum JournalEvent {
    Record(JournalRecord),
    /// Changes were dropped here. Only a snapshot that starts after this makes up for them.
    Gap,
}

/// The journal thread's end.
#[derive(Debug, Default)]
pub struct JournalPort {
    hub: Hub<(), JournalEvent>,
}

impl JournalPort {
    /// Asks for a snapshot. Returns how many shards will report its end.
    pub fn request_snapshot(&mut self) -> usize {
        self.hub.lanes.iter_mut().for_each(|lane| lane.send(()));
        self.hub.flush();
        self.hub.lanes.len()
    }

    /// Ready when there may be events. Until it is polled again, shards do not wake this thread.
    pub fn poll_events(&self, cx: &Context) -> Poll<()> {
        self.hub.bell.poll(cx)
    }

    pub fn events(&self) -> impl Iterator<Item = JournalEvent> {
        self.hub.drain()
    }
}

/// A shard's end.
#[derive(Debug)]
pub(super) struct JournalLane {
    pub(super) lane: Duplex<JournalEvent, ()>,
}

impl JournalLane {
    pub(super) fn connect(port: &mut JournalPort, bell: &Arc<Bell>) -> Self {
        Self { lane: port.hub.connect(bell) }
    }

    /// Passes on the shard's changes, and a slot of its snapshot. Returns whether there was one.
    pub(super) fn turn(&mut self, shard: &mut Shard) -> bool {
        let lane = &mut self.lane;
        if lane.receive().is_some() {
            shard.start_snapshot();
        }
        let has_room = shard.is_snapshotting() && lane.has_fewer_than(SNAPSHOT_BATCHES_AHEAD);
        let mut took_slot = false;
        while let Some(record) = shard.poll_journal(has_room && !took_slot) {
            let is_changes = matches!(record, JournalRecord::Changes(_));
            took_slot |= !is_changes;
            match lane.unsent() {
                UNSENT_MAX if is_changes => lane.send(JournalEvent::Gap),
                UNSENT_MAX.. if is_changes => {}
                _ => lane.send(JournalEvent::Record(record)),
            }
        }
        lane.flush();
        took_slot
    }
}
