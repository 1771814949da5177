//! The channels between the shards and the thread that talks to peers.
//!
//! That thread must not hold a shard up. So if either side falls too far behind, frames are
//! dropped, and replication repairs the gap later.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use rollcall_model::Origin;

use super::channel::{Duplex, Hub, Notifier};
use crate::layout::{Layout, SlotSet};
use crate::replication::{FrameError, Link, LinkEvent, slots_of_frame};

/// The most frames that wait behind a full channel. Further ones are dropped.
const UNSENT_MAX: usize = 1024;

/// A frame, and the peer that it is for, or `None` for all.
type Transmit = (Option<Origin>, Bytes);

/// The end of the channels that the thread for peers holds.
#[derive(Debug)]
pub struct LinkPort {
    hub: Hub<LinkEvent, Transmit>,
    /// The slots that each shard owns.
    slots: Vec<SlotSet>,
}

impl LinkPort {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            hub: Hub::default(),
            slots: (0..layout.shards()).map(|shard| layout.slots_of(shard)).collect(),
        }
    }

    /// Queues `event` for the shards that it concerns, until the next
    /// [`poll_turn`](Self::poll_turn).
    pub fn deliver(&mut self, event: &LinkEvent) -> Result<(), FrameError> {
        let concerns = match event {
            LinkEvent::Frame { frame, .. } => Some(slots_of_frame(frame)?),
            _ => None,
        };
        for (channel, owned) in self.hub.channels.iter_mut().zip(&self.slots) {
            // Only frames are ever dropped. Every shard gets each event of another kind.
            let has_room = channel.unsent() < UNSENT_MAX;
            if concerns.is_none_or(|slots| has_room && !owned.and(slots).is_empty()) {
                channel.send(event.clone());
            }
        }
        self.hub.notifier.notify();
        Ok(())
    }

    /// Sends the delivered events to the shards, and passes the shards' frames to `send`. It always
    /// returns `Pending`, and wakes the task when there is more to do.
    pub fn poll_turn(
        &mut self,
        cx: &Context,
        mut send: impl FnMut(Option<Origin>, Bytes),
    ) -> Poll<()> {
        self.hub.notifier.listen(cx);
        self.hub.flush();
        self.hub.drain().for_each(|(to, frame)| send(to, frame));
        Poll::Pending
    }
}

/// The end of the channels that a shard holds.
#[derive(Debug)]
pub(super) struct LinkChannel {
    pub(super) channel: Duplex<Transmit, LinkEvent>,
    batch: std::vec::IntoIter<LinkEvent>,
}

impl LinkChannel {
    pub(super) fn connect(port: &mut LinkPort, notifier: &Arc<Notifier>) -> Self {
        Self { channel: port.hub.connect(notifier), batch: Vec::new().into_iter() }
    }

    /// Makes one more batch available to [`Link::receive`].
    pub(super) fn fetch(&mut self) {
        self.batch = self.channel.receive().unwrap_or_default().into_iter();
    }
}

impl Link for LinkChannel {
    fn send(&mut self, to: Option<Origin>, frame: Bytes) {
        if self.channel.unsent() < UNSENT_MAX {
            self.channel.send((to, frame));
        }
    }

    fn receive(&mut self) -> Option<LinkEvent> {
        self.batch.next()
    }
}
