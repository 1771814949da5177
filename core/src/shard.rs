//! One partition of the registry, as a state machine that is told the time.
//!
//! | In | Out |
//! |---|---|
//! | [`Shard::handle_command`] | [`Shard::poll_reply`], once per command |
//! | [`Shard::handle_timeout`], at [`Shard::timeout_at`] | [`Shard::poll_push`], from [`Shard::push_at`] on |
//! | [`Shard::receive`], from peers | [`Shard::transmit`], to peers; [`Shard::poll_suspect`] |
//! | [`Shard::restore`], before all else | [`Shard::poll_journal`] |
//!
//! The store holds every claim on an address, and elects the one that is listed. Sessions and
//! leases are the two ways to make a claim. Feeds turn the store's changes into stamped lists, and
//! the replica exchanges claims with other nodes. `docs/glossary.md` defines these words.

mod command;
mod context;
mod dispatch;
mod inquiry;
mod leases;
mod publishers;
mod reply;
pub mod request;
mod retractions;
mod upkeep;

use std::collections::VecDeque;
use std::time::Duration;

pub use command::{CloseReason, Command, Ticket};
use context::ClaimContext;
pub use inquiry::{AnyInquiry, Holdings, Inquiry};
use publishers::Publishers;
pub use reply::{PersistentService, Reply, Response};
pub use request::{Instances, Request};
use rollcall_model::{BeatTiming, Origin, ServiceKey, SessionId};

use crate::date::PeerDates;
use crate::history::{Author, Detail, Event, EventKind, EventLog, Reason};
use crate::layout::Layout;
use crate::push::{Encoder, Feeds, Push, Size};
use crate::replication::{FrameError, JournalRecord, Link, LinkEvent, Replica};
use crate::shrink::Shrink;
use crate::store::{Change, Store};
use crate::time::{Moment, Now, PAUSE};

/// How often a shard looks at its slow timers, such as those of leases. They fire up to this late.
/// Pushes never wait for a tick.
pub const TICK: Duration = Duration::from_millis(100);

/// The most timers of each kind that one timeout handles, so that commands get their turn. It also
/// ends about this many claims of a closed session.
const STEP: usize = 256;

/// What all shards of a node are given.
#[derive(Clone, Copy, Debug)]
pub struct ShardConfig {
    pub origin: Origin,
    pub layout: Layout,
    /// How many nodes the cluster is meant to have, this one included.
    pub members: usize,
    pub encoder: Encoder,
}

/// The services that hash to one shard, with their publishers and subscribers.
#[derive(Debug)]
pub struct Shard {
    store: Store,
    publishers: Publishers,
    feeds: Feeds,
    replica: Replica,
    history: EventLog,
    /// The greatest age that a peer's digest has had on arrival, since the last call of `take_lag`.
    lag: Option<Duration>,
    replies: VecDeque<(Ticket, Reply)>,
    /// The reads that wait until their list may be made. Their number is bounded by the calls that
    /// front threads allow in flight.
    waiting_reads: Vec<(Ticket, request::Query)>,
    timeout_at: Moment,
    /// Missed beats count from this moment on. It is `None` while health checks are switched off.
    checking_since: Option<Moment>,
    /// The interval of beats for leases whose metadata sets no timing.
    beat_interval: Duration,
    /// The front threads that have fuzzy watchers.
    watching_fronts: Vec<u16>,
    /// The queue behind [`poll_population`](Self::poll_population).
    population_changes: VecDeque<(u16, ServiceKey, bool)>,
}

impl Shard {
    /// Makes shard number `index` of a node.
    pub fn new(config: ShardConfig, index: usize, now: Now) -> Self {
        let ShardConfig { origin, layout, members, encoder } = config;
        Self {
            store: Store::new(origin, layout),
            publishers: Publishers::default(),
            feeds: Feeds::new(encoder, now),
            replica: Replica::new(origin, layout, layout.slots_of(index), members, now.moment),
            history: EventLog::default(),
            lag: None,
            replies: VecDeque::new(),
            waiting_reads: Vec::new(),
            timeout_at: now.moment + TICK,
            checking_since: Some(Moment::default()),
            beat_interval: BeatTiming::DEFAULT.interval,
            watching_fronts: Vec::new(),
            population_changes: VecDeque::new(),
        }
    }

    /// Takes in a frame of an earlier run's journal. Its claims get a grace period, as those of
    /// any origin that has gone.
    pub fn restore(&mut self, frame: &[u8], now: Now) -> Result<(), FrameError> {
        let restored = self.replica.restore(&mut self.store, frame, now.moment);
        self.settle(None, None, now);
        restored
    }

    /// Whether the shard has caught up with the cluster, or has found that no peer has data for it.
    /// After a pause it has to catch up again.
    pub fn is_ready(&self) -> bool {
        self.replica.is_ready()
    }

    /// The dates that peers have reported since the last call, for the node's date to follow.
    pub fn take_peer_dates(&mut self) -> PeerDates {
        std::mem::take(&mut self.replica.peer_dates)
    }

    /// How far behind its peers the shard has been since the last call, if it has heard from any.
    pub fn take_lag(&mut self) -> Option<Duration> {
        self.lag.take()
    }

    /// Handles all that `link` has received. A bad frame is passed to `on_error`, and otherwise
    /// treated as lost. Returns whether there was anything.
    pub fn receive(
        &mut self,
        link: &mut impl Link,
        now: Now,
        mut on_error: impl FnMut(Origin, FrameError),
    ) -> bool {
        let mut received = false;
        while let Some(event) = link.receive() {
            // A peer has recorded its own changes. Only a beat that it relays is recorded here.
            let mut reason = None;
            match event {
                LinkEvent::Members(members) => self.replica.set_members(members),
                LinkEvent::Connected(peer) => {
                    self.replica.send_digest(&mut self.store, Some(peer), now)
                }
                LinkEvent::Frame { from, frame } => {
                    let beaten =
                        self.replica.handle_frame(&mut self.store, from, &frame, now.moment);
                    let sent_us = self.replica.digest_sent_us.take();
                    let lag_us = sent_us.map(|sent_us| now.epoch_us.saturating_sub(sent_us));
                    self.lag = self.lag.max(lag_us.map(Duration::from_micros));
                    match beaten {
                        Ok(beaten) if beaten.is_empty() => {}
                        Ok(beaten) => {
                            reason = Some(Reason::Beat);
                            let context = &mut ClaimContext::new(
                                &mut self.store,
                                &self.replica.origins,
                                now,
                                reason,
                            );
                            beaten.into_iter().for_each(|id| leases::renew(context, id));
                        }
                        Err(error) => on_error(from, error),
                    }
                }
            }
            self.settle(reason, None, now);
            received = true;
        }
        received
    }

    /// Hands `link` the changes since the last call, as one batch, and all else that is due.
    pub fn transmit(&mut self, link: &mut impl Link, now: Now) {
        self.replica.transmit(&mut self.store, link, now.moment);
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). If that time has passed, call it
    /// before any other method, so that the shard notices a pause before it acts on old data.
    pub fn timeout_at(&self) -> Moment {
        self.timeout_at
    }

    /// Runs a bounded share of the timers that are due.
    pub fn handle_timeout(&mut self, now: Now) {
        if now.moment.since(self.timeout_at) >= PAUSE {
            self.replica.handle_pause(self.timeout_at, now.moment);
            let context = &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, None);
            retractions::handle_pause(context);
        }
        self.feeds.handle_date(now);
        let overdue = self.replica.beats.take_overdue(now.moment);
        let context =
            &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, Some(Reason::Beat));
        for beat in overdue {
            leases::beat(context, &beat.service, &beat.address, None);
        }
        let horizon = self.replica.handle_tick(&mut self.store, now);

        // Each kind of timer gives its own reason, if its changes belong in the history.
        let context = &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, None);
        let purged_slot =
            self.replica.slots_to_purge.pop().inspect(|&slot| upkeep::purge_slot(context, slot));
        let checking_since = self.checking_since.unwrap_or(now.moment);
        let more_due = (0..STEP).all(|_| {
            // Unlike `||`, the operator `|` gives every kind of timer its turn in each round.
            upkeep::check_next(context, horizon, checking_since)
                | self.publishers.recheck_next_withdrawal(context)
                | self.publishers.suspend_next(context)
                | retractions::expire_next(context)
                | self.feeds.sweep_next(now.moment)
        });
        self.settle(None, None, now);
        self.end_closed_claims(now);
        let more_empty = (0..STEP).all(|_| self.store.clean_up_next(now.moment));

        let is_done = !more_due
            && !more_empty
            && purged_slot.is_none()
            && self.publishers.closed_sessions.is_empty();
        self.timeout_at = if is_done { now.moment + TICK } else { now.moment };
        for (ticket, query) in std::mem::take(&mut self.waiting_reads) {
            self.serve_list(ticket, query, now);
        }
    }

    /// The next reply, with the ticket of its command.
    pub fn poll_reply(&mut self) -> Option<(Ticket, Reply)> {
        self.replies.pop_front()
    }

    /// The next session to ping, because its client may have reconnected. If the client answers,
    /// send [`Command::ConfirmAlive`].
    pub fn poll_suspect(&mut self) -> Option<SessionId> {
        self.publishers.poll_suspect()
    }

    /// The next piece of news for fuzzy watches: the front thread that it is for, a service, and
    /// whether that service now has instances.
    pub fn poll_population(&mut self) -> Option<(u16, ServiceKey, bool)> {
        self.population_changes.pop_front()
    }

    /// When [`poll_push`](Self::poll_push) next has something to give.
    pub fn push_at(&self) -> Option<Moment> {
        self.feeds.push_at()
    }

    /// Says whether the channel to thread `front` is full. While it is, that thread gets no pushes.
    pub fn set_backed_up(&mut self, front: u16, is_backed_up: bool, now: Now) {
        self.feeds.set_backed_up(front, is_backed_up, now.moment);
    }

    /// Makes a push that is due, of a large list if there is one. Changes coalesce for as long as
    /// no push is asked for.
    pub fn poll_push(&mut self, now: Now) -> Option<Push> {
        self.poll_push_of(Size::Large, now).or_else(|| self.poll_small_push(now))
    }

    /// Like [`poll_push`](Self::poll_push), but only for the services whose lists are quick to
    /// make.
    pub fn poll_small_push(&mut self, now: Now) -> Option<Push> {
        self.poll_push_of(Size::Small, now)
    }

    fn poll_push_of(&mut self, size: Size, now: Now) -> Option<Push> {
        let push = self.feeds.poll_push(&self.store, size, now)?;
        if push.changed_at.is_some() {
            let detail = Detail {
                subscribers: Some(push.sessions.len() as u32),
                instances: Some(push.list.content.instances().len() as u32),
                ..Detail::default()
            };
            let event = Event::new(
                EventKind::PushService,
                push.list.content.service(),
                Reason::Change,
                detail,
            );
            self.history.record(event, now.epoch_us);
        }
        Some(push)
    }

    /// Starts a snapshot, in which [`poll_journal`](Self::poll_journal) gives the whole of every
    /// slot.
    pub fn start_snapshot(&mut self) {
        self.replica.journal.start_snapshot();
    }

    pub fn is_snapshotting(&self) -> bool {
        self.replica.journal.is_snapshotting()
    }

    /// The next record for the journal. A snapshot goes on only while `may_snapshot`.
    pub fn poll_journal(&mut self, may_snapshot: bool) -> Option<JournalRecord> {
        self.replica.poll_journal(&mut self.store, may_snapshot)
    }

    fn shrink(&mut self) {
        self.store.shrink();
        self.publishers.shrink();
        self.feeds.shrink();
        self.replies.shrink_if_sparse();
        self.population_changes.shrink_if_sparse();
    }

    /// Ends or parks one step of the claims of closed sessions. If more remain, the next timeout is
    /// due at once.
    fn end_closed_claims(&mut self, now: Now) {
        let reason = Some(Reason::Disconnect);
        let context = &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, reason);
        let author = self.publishers.closed_sessions.end_closed_claims(context);
        self.settle(reason, author.as_ref(), now);
        if !self.publishers.closed_sessions.is_empty() {
            self.timeout_at = self.timeout_at.min(now.moment);
        }
    }

    /// Follows up on what has just changed in the store: reviews contested addresses, writes the
    /// history, retires outdated lists and schedules pushes. `reason` applies to the changes that
    /// the review makes.
    fn settle(&mut self, reason: Option<Reason>, author: Option<&Author>, now: Now) {
        let context = &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, reason);
        upkeep::review_contests(context, &mut self.publishers);
        for (service, change) in self.store.drain_changes() {
            if let Change::Listed { before, after, reason: Some(reason) } = &change
                && let Some(event) =
                    Event::of_change(service, (before.as_ref(), after.as_ref()), *reason)
            {
                self.history.record(event.by(author), now.epoch_us);
            }
            if let Change::Populated(is_populated) = change {
                let news = self
                    .watching_fronts
                    .iter()
                    .map(|&front| (front, service.clone(), is_populated));
                self.population_changes.extend(news);
            } else {
                self.feeds.handle_change(service, &change, now);
            }
        }
    }
}
