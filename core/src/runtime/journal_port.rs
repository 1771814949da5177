//! The channels between the shards and the journal's thread.
//!
//! That thread must not hold a shard up. So if it falls too far behind, changes are dropped, and it
//! has to take a new snapshot.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::channel::{Duplex, Hub, Notifier};
use crate::replication::JournalRecord;
use crate::shard::Shard;

/// The most records that wait behind a full channel. Further changes are dropped.
const UNSENT_MAX: usize = 1024;
/// How many slots of a snapshot a shard makes before it waits for the journal to take them.
const SNAPSHOT_BATCHES_AHEAD: usize = 8;

/// What the journal's thread gets from the shards.
#[derive(Debug)]
pub enum JournalEvent {
    Record(JournalRecord),
    /// Changes were dropped here. Only a snapshot that starts after this makes up for them.
    Gap,
}

/// The end of the channels that the journal's thread holds.
#[derive(Debug, Default)]
pub struct JournalPort {
    hub: Hub<(), JournalEvent>,
}

impl JournalPort {
    /// Asks for a snapshot. Returns how many shards will report its end.
    pub fn request_snapshot(&mut self) -> usize {
        self.hub.channels.iter_mut().for_each(|channel| channel.send(()));
        self.hub.flush();
        self.hub.channels.len()
    }

    /// Ready when there may be events. Until it is polled again, shards do not wake this thread.
    pub fn poll_events(&self, cx: &Context) -> Poll<()> {
        self.hub.notifier.poll(cx)
    }

    /// Takes the events that have arrived so far.
    pub fn events(&self) -> impl Iterator<Item = JournalEvent> {
        self.hub.drain()
    }
}

/// The end of the channels that a shard holds.
#[derive(Debug)]
pub(super) struct JournalChannel {
    pub(super) channel: Duplex<JournalEvent, ()>,
}

impl JournalChannel {
    pub(super) fn connect(port: &mut JournalPort, notifier: &Arc<Notifier>) -> Self {
        Self { channel: port.hub.connect(notifier) }
    }

    /// Passes on the shard's changes, and at most one slot of its snapshot. Returns whether it
    /// passed on a part of the snapshot, in which case more may follow.
    pub(super) fn turn(&mut self, shard: &mut Shard) -> bool {
        let channel = &mut self.channel;
        if channel.receive().is_some() {
            shard.start_snapshot();
        }
        let has_room = shard.is_snapshotting() && channel.has_fewer_than(SNAPSHOT_BATCHES_AHEAD);
        let mut took_slot = false;
        while let Some(record) = shard.poll_journal(has_room && !took_slot) {
            let is_changes = matches!(record, JournalRecord::Changes(_));
            took_slot |= !is_changes;
            match channel.unsent() {
                UNSENT_MAX if is_changes => channel.send(JournalEvent::Gap),
                UNSENT_MAX.. if is_changes => {}
                _ => channel.send(JournalEvent::Record(record)),
            }
        }
        channel.flush();
        took_slot
    }
}
