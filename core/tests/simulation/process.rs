//! One run of one node: real shards, and a front end made of the real state machines for each
//! client.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU16;
use std::time::Duration;

use bytes::Bytes;
use rollcall_core::date::Date;
use rollcall_core::layout::Layout;
use rollcall_core::liveness::{Liveness, Verdict};
use rollcall_core::push::{SharedPush, StampedList, Window};
use rollcall_core::replication::{JournalRecord, Link, LinkEvent, slots_of_frame};
use rollcall_core::shard::{CloseReason, Command, Reply, Shard, ShardConfig, Ticket, request};
use rollcall_core::time::{Moment, Now};
use rollcall_model::{Filter, Origin, ServiceKey, SessionId};

use crate::Time;

const SLOTS: NonZeroU16 = NonZeroU16::new(4).unwrap();
/// What a clock shows at the start of a run, if it is not ahead at all.
const EARLIEST_DATE: Duration = Duration::from_secs(1_800_000_000);

#[derive(Default)]
struct SimulatedLink {
    incoming: VecDeque<LinkEvent>,
    outgoing: Vec<(Option<Origin>, Bytes)>,
}

impl Link for SimulatedLink {
    fn send(&mut self, to: Option<Origin>, frame: Bytes) {
        self.outgoing.push((to, frame));
    }

    fn receive(&mut self) -> Option<LinkEvent> {
        self.incoming.pop_front()
    }
}

/// What is at the far end of a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Far {
    Client(usize),
    /// The oracle, which watches every service.
    Oracle,
    /// Nobody, though the socket is still open.
    Nobody,
    /// The socket has closed, and the node has yet to notice.
    Closed(CloseReason),
}

pub(crate) struct Connection {
    pub(crate) far: Far,
    liveness: Liveness,
    window: Window,
}

pub(crate) struct Process {
    pub(crate) origin: Origin,
    pub(crate) is_paused: bool,
    pub(crate) is_draining: bool,
    pub(crate) connections: BTreeMap<SessionId, Connection>,
    pub(crate) journal: Vec<Bytes>,
    /// Whether `journal` may hold stale claims, so that a restart must not read it.
    pub(crate) is_outdated: bool,
    /// The pushes that have been written, and to whom.
    pub(crate) pushed: Vec<(Far, StampedList)>,
    started_at: Time,
    date: Date,
    layout: Layout,
    shards: Vec<(Shard, SimulatedLink)>,
    /// The journal that is being written to replace this one, and how many shards have yet to
    /// finish their snapshot for it.
    next_journal: Option<(Vec<Bytes>, usize)>,
    /// The last id that was given to a session or a push.
    numbers: u64,
}

impl Process {
    pub(crate) fn start(
        origin: Origin,
        shards: u16,
        members: usize,
        ahead: Duration,
        journal: Vec<Bytes>,
        at: Time,
    ) -> Self {
        let layout = Layout::new(NonZeroU16::new(shards).unwrap()).with_slots(SLOTS);
        let config = ShardConfig { origin, layout, members, encoder: |_, _| Bytes::new() };
        let mut process = Self {
            origin,
            is_paused: false,
            is_draining: false,
            connections: BTreeMap::new(),
            journal,
            is_outdated: false,
            pushed: Vec::new(),
            started_at: at,
            date: Date::starting_at((EARLIEST_DATE + at + ahead).as_micros() as u64),
            layout,
            shards: Vec::new(),
            next_journal: None,
            numbers: 0,
        };
        let now = process.now(at);
        for index in 0..layout.shards() {
            let mut shard = Shard::new(config, index, now);
            process.journal.iter().for_each(|frame| shard.restore(frame, now).unwrap());
            process.shards.push((shard, SimulatedLink::default()));
        }
        process
    }

    pub(crate) fn now(&self, at: Time) -> Now {
        self.date.at(Moment::START + (at - self.started_at))
    }

    /// How far this node's date is ahead of the earliest that a clock could show.
    pub(crate) fn ahead(&self) -> Duration {
        let at_start = Duration::from_micros(self.date.at(Moment::START).epoch_us);
        at_start.saturating_sub(EARLIEST_DATE + self.started_at)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.shards.iter().all(|(shard, _)| shard.is_ready())
    }

    pub(crate) fn wake_at(&self) -> Option<Time> {
        let timers =
            self.shards.iter().flat_map(|(shard, _)| [Some(shard.timeout_at()), shard.push_at()]);
        timers
            .flatten()
            .min()
            .filter(|_| !self.is_paused)
            .map(|due| self.started_at + due.since(Moment::START))
    }

    pub(crate) fn deliver(&mut self, event: &LinkEvent) {
        for (index, (_, link)) in self.shards.iter_mut().enumerate() {
            match event {
                LinkEvent::Frame { frame, .. }
                    if slots_of_frame(frame)
                        .unwrap()
                        .and(self.layout.slots_of(index))
                        .is_empty() => {}
                _ => link.incoming.push_back(event.clone()),
            }
        }
    }

    pub(crate) fn compact_journal(&mut self) {
        if self.next_journal.is_none() {
            self.shards.iter_mut().for_each(|(shard, _)| shard.start_snapshot());
            self.next_journal = Some((Vec::new(), self.shards.len()));
        }
    }

    pub(crate) fn connect(&mut self, far: Far, at: Time) -> SessionId {
        self.numbers += 1;
        let session = SessionId::new(0, self.numbers);
        let liveness = Liveness::new(self.now(at).moment);
        self.connections.insert(session, Connection { far, liveness, window: Window::default() });
        session
    }

    pub(crate) fn subscribe(&mut self, session: SessionId, service: &ServiceKey, at: Time) {
        let connection = self.connections.get_mut(&session).unwrap();
        let filter = Filter::default();
        connection.window.subscribe(service, &filter);
        let far = connection.far;
        if let Some(Reply::List(list)) =
            self.call(service, request::Subscribe { session, service: service.clone(), filter }, at)
        {
            self.pushed.push((far, list));
        }
    }

    /// Gives `command` to the shard that owns `service`. Only a reply that is ready at once is
    /// returned.
    pub(crate) fn call(
        &mut self,
        service: &ServiceKey,
        command: impl Into<Command>,
        at: Time,
    ) -> Option<Reply> {
        let now = self.now(at);
        let shard = &mut self.shards[self.layout.shard_of(service)].0;
        shard.handle_command(Ticket::default(), command, None, now);
        std::iter::from_fn(|| shard.poll_reply()).last().map(|(_, reply)| reply)
    }

    /// Does all that is due. Returns the frames to send.
    pub(crate) fn run(&mut self, at: Time) -> Vec<(Option<Origin>, Bytes)> {
        let mut frames = Vec::new();
        if self.is_paused {
            return frames;
        }
        for index in 0..self.shards.len() {
            let now = self.now(at);
            let shard = &mut self.shards[index].0;
            if shard.timeout_at() <= now.moment {
                self.date.follow(shard.take_peer_dates(), shard.is_ready());
                shard.handle_timeout(self.date.at(now.moment));
                self.date.follow(shard.take_peer_dates(), shard.is_ready());
            }
        }
        // Clients' sockets are read before peers' frames. That is the harder order for the
        // protocol, because the node acts on a closed connection without its peers' latest news.
        let now = self.now(at);
        self.serve_connections(now);
        let mut suspects = Vec::new();
        for (shard, link) in &mut self.shards {
            shard.receive(link, now, |_, error| panic!("{error}"));
            suspects.extend(std::iter::from_fn(|| shard.poll_suspect()));
        }
        for session in suspects {
            if self.connections.get(&session).is_some_and(|open| matches!(open.far, Far::Client(_)))
            {
                self.tell_all(&Command::ConfirmAlive { session }, now);
            }
        }
        for index in 0..self.shards.len() {
            self.push(index, now);
            self.write_journal(index);
            let (shard, link) = &mut self.shards[index];
            shard.transmit(link, now);
            frames.append(&mut link.outgoing);
        }
        frames
    }

    fn serve_connections(&mut self, now: Now) {
        let mut ended = Vec::new();
        self.connections.retain(|&session, connection| {
            let close_reason = match connection.far {
                Far::Closed(close_reason) => Some(close_reason),
                Far::Nobody => (connection.liveness.handle_timeout(now.moment) == Verdict::Dead)
                    .then_some(CloseReason::Silent),
                Far::Client(_) | Far::Oracle => {
                    connection.liveness.handle_activity(false, now.moment);
                    None
                }
            };
            ended.extend(
                close_reason.map(|close_reason| Command::Disconnect { session, close_reason }),
            );
            close_reason.is_none()
        });
        ended.iter().for_each(|command| self.tell_all(command, now));
    }

    fn tell_all(&mut self, command: &Command, now: Now) {
        for (shard, _) in &mut self.shards {
            shard.handle_command(Ticket::default(), command.clone(), None, now);
            while shard.poll_reply().is_some() {}
        }
    }

    fn push(&mut self, shard: usize, now: Now) {
        while let Some(push) = self.shards[shard].0.poll_push(now) {
            self.numbers += 1;
            let shared_push = SharedPush::new(self.numbers, push.list, push.changed_at);
            for session in push.sessions {
                let Connection { far, window, .. } = self.connections.get_mut(&session).unwrap();
                window.offer(&shared_push);
                if let Some((sent, _)) = window.poll_send(now.moment) {
                    self.pushed.push((*far, sent.list.clone()));
                    window.handle_ack(sent.id);
                }
            }
        }
    }

    fn write_journal(&mut self, shard: usize) {
        let mut may_snapshot = true;
        while let Some(record) =
            self.shards[shard].0.poll_journal(std::mem::take(&mut may_snapshot))
        {
            if let JournalRecord::Changes(frame) = &record {
                self.journal.push(frame.clone());
            }
            match (record, &mut self.next_journal) {
                (
                    JournalRecord::Changes(frame) | JournalRecord::Snapshot(frame),
                    Some((next, _)),
                ) => next.push(frame),
                (JournalRecord::SnapshotEnd, Some((_, left @ 2..))) => *left -= 1,
                (JournalRecord::SnapshotEnd, next) => {
                    self.journal = next.take().unwrap().0;
                    self.is_outdated = false;
                }
                (JournalRecord::Outdated, _) => {
                    self.next_journal = None;
                    self.is_outdated = true;
                    self.compact_journal();
                }
                (_, None) => {}
            }
        }
    }
}
