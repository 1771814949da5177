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

/// The most pushes of small lists that one turn makes before it reads the channels again.
const PUSHES_PER_TURN: usize = 64;

/// How long a stopping shard waits for other threads to take its last frames.
const HAND_OVER_MS_MAX: usize = 200;

/// A shard, with its ends of the channels to all other threads.
pub(super) struct Worker {
    pub(super) shard: Shard,
    /// Indexed by the number of the front thread.
    pub(super) fronts: Vec<Duplex<Event, Call>>,
    pub(super) link: LinkChannel,
    pub(super) journal: JournalChannel,
    pub(super) on_signal: Box<dyn Fn(Signal) + Send>,
    /// Whether the last signal said that the shard is ready.
    pub(super) was_ready: bool,
    pub(super) clock: Arc<Clock>,
    pub(super) meter: Arc<Meter>,
    pub(super) notifier: Arc<Notifier>,
    pub(super) stop: Arc<AtomicBool>,
}

impl Worker {
    /// Works until there is nothing to do. Returns the longest that the thread may now wait for a
    /// notification, or `None` if it has to stop.
    pub(super) fn work(&mut self) -> Option<Duration> {
        while !self.stop.load(Ordering::Acquire) {
            if self.turn() {
                continue;
            }
            let now = self.clock.now();
            let timeout_at = self.shard.timeout_at();
            let push_at = self.shard.push_at();
            let wake_at = push_at.map_or(timeout_at, |at| at.min(timeout_at));
            let idle = wake_at.since(now.moment);
            if !idle.is_zero() {
                return Some(idle);
            }
        }
        self.hand_over();
        None
    }

    /// Before the shard stops, gives the link's and the journal's threads a moment to take the
    /// frames that found their channels full.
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

    /// Reads the time, and first runs the shard's timers if they are due.
    fn now(&mut self) -> Now {
        let now = self.clock.now();
        if now.moment < self.shard.timeout_at() {
            return now;
        }
        // The timers may make the shard ready, and peers follow a ready node's date. So a wrong
        // date is corrected before the timers run, and is settled after them.
        self.clock.follow(self.shard.take_peer_dates(), self.shard.is_ready());
        let now = self.clock.now();
        self.shard.handle_timeout(now);
        self.clock.follow(self.shard.take_peer_dates(), self.shard.is_ready());
        now
    }

    /// Handles one batch from each channel, and sends out what results. Returns whether there may
    /// be more to do.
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
            // Read the time after the calls have arrived. An earlier reading could stamp a write
            // lower than one that another node had already acknowledged to the same client.
            now = self.now();
            busy = true;
            for Call { id, command, author } in calls {
                let ticket = Ticket { front, call: id };
                self.shard.handle_command(ticket, command, author.as_ref(), now);
            }
        }
        // Peers are served first, because their subscribers have the longer way.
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

    /// Sends each front thread its batch, and tells the shard which threads are backed up. Their
    /// pushes then coalesce in the shard, instead of queueing.
    fn flush_fronts(&mut self, now: Now) {
        for (front, channel) in (0..).zip(&mut self.fronts) {
            let was_backed_up = channel.is_backed_up();
            channel.flush();
            if channel.is_backed_up() != was_backed_up {
                self.shard.set_backed_up(front, channel.is_backed_up(), now);
            }
        }
    }

    /// Splits a push by the front threads of its sessions.
    fn route(&mut self, push: &Push) {
        for sessions in push.sessions.chunk_by(|a, b| a.front() == b.front()) {
            let share = Push { list: push.list.clone(), sessions: sessions.to_vec(), ..*push };
            self.fronts[usize::from(sessions[0].front())].send(Event::Push(share));
        }
    }
}
