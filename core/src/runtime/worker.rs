//! The loop of a shard's thread, whatever executor runs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::channel::{Duplex, Notifier};
use super::journal_port::JournalChannel;
use super::link_port::LinkChannel;
use super::{Call, Clock, Event, Signal};
use crate::metrics::Meter;
use crate::push::Push;
use crate::shard::{Shard, Ticket};
use crate::time::Now;

/// The most pushes of small lists that are made between two looks at the lanes.
const PUSHES_PER_TURN: usize = 64;

/// How long a stopping shard waits for other threads to take its last frames.
const HAND_OVER_MS_MAX: usize = 200;

pub(super) struct Worker {
    pub(super) shard: Shard,
    pub(super) fronts: Vec<Duplex<Event, Call>>,
    pub(super) link: LinkChannel,
    pub(super) journal: JournalChannel,
    pub(super) on_signal: Box<dyn Fn(Signal) + Send>,
    /// What the last signal said of the shard.
    pub(super) was_ready: bool,
    pub(super) clock: Arc<Clock>,
    pub(super) meter: Arc<Meter>,
    pub(super) notifier: Arc<Notifier>,
    pub(super) stop: Arc<AtomicBool>,
}

impl Worker {
    /// Works until there is nothing to do. Returns how long to wait for the bell, or `None` to stop.
    pub(super) fn work(&mut self) -> Option<Duration> {
        while !self.stop.load(Ordering::Acquire) {
            if self.turn() {
                continue;
            }
            let now = self.clock.now();
            let timeout_at = self.shard.timeout_at();
            let push_at = self.shard.push_at();
            let idle = push_at.map_or(timeout_at, |at| at.min(timeout_at)).since(now.moment);
            if !idle.is_zero() {
                return Some(idle);
            }
        }
        self.hand_over();
        None
    }

    /// Gives the other threads a moment to take what found their lanes full.
    fn hand_over(&mut self) {
        for _ in 0..HAND_OVER_MS_MAX {
            if !self.link.channel.is_backed_up() && !self.journal.channel.is_backed_up() {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
            self.link.channel.flush();
            self.journal.channel.flush();
        }
    }

    /// The time, with the shard's timers up to date.
    fn now(&mut self) -> Now {
        let now = self.clock.now();
        if self.shard.timeout_at() <= now.moment {
            self.shard.handle_timeout(now);
            self.clock.follow(self.shard.take_peer_dates(), self.shard.is_ready());
        }
        now
    }

    /// Takes one batch from each lane. Returns whether there may be more to do.
    fn turn(&mut self) -> bool {
        self.link.fetch();
        let mut now = self.now();
        let mut busy = self.shard.receive(&mut self.link, now, |peer, error| {
            tracing::warn!(node = peer.node, %error, "ignoring a frame from a peer");
        });
        if let Some(lag) = self.shard.take_lag() {
            self.meter.replication_lags_us.record_duration(lag);
        }
        for front in 0..self.fronts.len() as u16 {
            let Some(calls) = self.fronts[usize::from(front)].receive() else { continue };
            // The time is read after the calls have come. An earlier one could stamp a write below
            // one that its client had already had acknowledged by another node.
            (now, busy) = (self.now(), true);
            for Call { id, command, author } in calls {
                self.shard.handle_command(
                    Ticket { front, call: id },
                    command,
                    author.as_ref(),
                    now,
                );
            }
        }
        // Peers first: theirs is the longer way to a subscriber.
        self.shard.transmit(&mut self.link, now);
        self.link.channel.flush();
        while let Some(session) = self.shard.poll_suspect() {
            self.fronts[usize::from(session.front())].send(Event::CheckAlive(session));
        }
        while let Some((front, service, is_populated)) = self.shard.poll_population() {
            self.fronts[usize::from(front)].send(Event::Populated(service, is_populated));
        }
        while let Some((Ticket { front, call }, reply)) = self.shard.poll_reply() {
            self.fronts[usize::from(front)].send(Event::Reply { call, reply });
        }
        for _ in 0..PUSHES_PER_TURN {
            let Some(push) = self.shard.poll_small_push(now) else { break };
            self.route(&push);
        }
        self.flush_fronts(now);
        // A turn makes one large list at most, and only once all else is on its way.
        if let Some(push) = self.shard.poll_push(now) {
            self.route(&push);
            self.flush_fronts(now);
        }
        if self.was_ready != self.shard.is_ready() {
            self.was_ready = !self.was_ready;
            (self.on_signal)(if self.was_ready { Signal::Ready } else { Signal::Stale });
        }
        self.journal.turn(&mut self.shard) || busy
    }

    /// While a front is behind, its changes coalesce in the shard instead of queueing for it.
    fn flush_fronts(&mut self, now: Now) {
        for (front, channel) in (0..).zip(&mut self.fronts) {
            let was_backed_up = channel.is_backed_up();
            channel.flush();
            if channel.is_backed_up() != was_backed_up {
                self.shard.set_backed_up(front, channel.is_backed_up(), now);
            }
        }
    }

    fn route(&mut self, push: &Push) {
        for sessions in push.sessions.chunk_by(|a, b| a.front() == b.front()) {
            let share = Push { list: push.list.clone(), sessions: sessions.to_vec(), ..*push };
            self.fronts[usize::from(sessions[0].front())].send(Event::Push(share));
        }
    }
}
