//! Takes each command to the part of the shard that it is for.

use std::time::Duration;

use rollcall_model::{BeatTiming, ServiceKey, Switches};

use super::publishers::Publishers;
use super::request::{Beat, Publish, Query, Register, Withdraw};
use super::{
    ClaimContext, Command, PersistentService, Reply, Request, Response, Shard, Ticket, leases,
};
use crate::durable::Fact;
use crate::history::{Author, Detail, Event, EventKind, Reason};
use crate::push::StampedList;
use crate::replication::Beats;
use crate::time::Now;

impl Shard {
    /// Applies `command`. Its reply comes out of [`poll_reply`](Self::poll_reply) with `ticket`.
    /// The history names `author` for what the command changes.
    pub fn handle_command(
        &mut self,
        ticket: Ticket,
        command: impl Into<Command>,
        author: Option<&Author>,
        now: Now,
    ) {
        self.dispatch(ticket, command.into(), author, now);
    }

    fn dispatch(&mut self, ticket: Ticket, command: Command, author: Option<&Author>, now: Now) {
        let mut record = |kind, service: &ServiceKey, reason| {
            let event = Event::new(kind, service, reason, Detail::default());
            self.history.record(event.by(author), now.epoch_us);
        };
        let reason = command.reason();
        let context = &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, reason);
        let mut reply = Reply::Done;
        match command {
            Command::Publish(request) => {
                reply = serve(request, |request| publish(context, &mut self.publishers, request));
            }
            Command::Withdraw(request) => {
                reply = serve(request, |request| withdraw(context, &mut self.publishers, request));
            }
            Command::Register(request) => {
                reply = serve(request, |request| register(context, request));
            }
            Command::Beat(request) => {
                let relay = &mut self.replica.beats;
                reply = serve(request, |request| beat(context, relay, self.beat_interval, request));
            }
            Command::Subscribe(request) => {
                let service = &request.service;
                if self.feeds.subscribe(request.session, service, &request.filter, now.moment) {
                    record(EventKind::SubscribeService, service, Reason::Request);
                }
                return self.serve_list(ticket, request, now);
            }
            Command::Query(request) => return self.serve_list(ticket, request, now),
            Command::Lookup(request) => {
                reply = serve(request, |it| self.store.lookup(&it.service, &it.address));
            }
            Command::ListServices(request) => {
                reply = serve(request, |it| self.store.page(&it.group, it.limit));
            }
            Command::Inquire(inquiry) => reply = inquiry.answer(self, now.moment),
            Command::ConfirmAlive { session } => self.publishers.confirm_alive(context, session),
            Command::Disconnect { session, close_reason } => {
                for service in self.feeds.disconnect(session) {
                    record(EventKind::UnsubscribeService, &service, Reason::Disconnect);
                }
                self.publishers.disconnect(context, session, close_reason, author);
                self.end_closed_claims(now);
            }
            Command::Deregister { service, address } => {
                leases::deregister(context, &service, &address);
            }
            Command::Unsubscribe { session, service } => {
                if self.feeds.unsubscribe(session, &service) {
                    record(EventKind::UnsubscribeService, &service, Reason::Request);
                }
            }
            Command::Resend { session, service } => self.feeds.resend(session, service, now.moment),
            Command::DeferPushes { service, delay } => {
                self.feeds.defer(ticket.front, service, now.moment + delay);
            }
            Command::Facts(facts) => {
                for (service, fact) in facts {
                    if let Fact::Overlay(address, _) = &fact {
                        leases::retime(context, &service, address);
                    }
                    context.store.apply_fact(&service, fact, now.moment);
                }
            }
            Command::Switches(switches) => self.set_switches(&switches, now),
            Command::Record(events) => {
                for event in events {
                    self.history.record(event.by(author), now.epoch_us);
                }
            }
            Command::WatchPopulation(is_watching) => {
                self.watching_fronts.retain(|front| *front != ticket.front);
                if is_watching {
                    self.watching_fronts.push(ticket.front);
                }
            }
            Command::ExcuseSilence => {
                self.checking_since = self.checking_since.and(Some(now.moment));
            }
            Command::UnlistEmptyServices => self.store.unlist_empty_services(),
            Command::Shrink => self.shrink(),
        }
        // Lists are retired before the write is acknowledged, so its author never reads an old one.
        self.settle(reason, author, now);
        self.replies.push_back((ticket, reply));
    }

    /// Replies with the current list. If the service's lists are being made too often, the request
    /// waits, and a later timeout tries it again.
    pub(super) fn serve_list<R>(&mut self, ticket: Ticket, request: R, now: Now)
    where
        R: Request<Response = StampedList> + Into<Query>,
    {
        let query: Query = request.into();
        match self.feeds.read(&self.store, &query.service, &query.filter, now) {
            Ok(list) => self.replies.push_back((ticket, list.into_reply())),
            // Timeouts are handled before commands, so no later read overtakes this one.
            Err(ready_at) => {
                self.waiting_reads.push((ticket, query));
                self.timeout_at = self.timeout_at.min(ready_at);
            }
        }
    }

    fn set_switches(&mut self, switches: &Switches, now: Now) {
        let checking_since = self.checking_since.unwrap_or(now.moment);
        self.checking_since = switches.health_checks.then_some(checking_since);
        self.beat_interval = Duration::from_millis(switches.beat_interval_ms.into());
        self.feeds.set_switches(switches, now);
    }
}

/// Runs `handler` on `request`. The signature makes the compiler check that the handler returns the
/// type that the caller is waiting for.
fn serve<R: Request>(request: R, handler: impl FnOnce(R) -> R::Response) -> Reply {
    handler(request).into_reply()
}

fn publish(
    context: &mut ClaimContext,
    publishers: &mut Publishers,
    Publish { session, service, instances }: Publish,
) -> Result<usize, PersistentService> {
    if !instances.is_empty() && context.store.is_persistent(&service) {
        return Err(PersistentService(service));
    }
    Ok(publishers.publish(context, session, &service, &instances))
}

fn withdraw(
    context: &mut ClaimContext,
    publishers: &mut Publishers,
    Withdraw { session, service, address }: Withdraw,
) -> usize {
    let withdrawn = publishers.publish(context, session, &service, &[]);
    if withdrawn == 0 {
        publishers.withdraw_orphans(context, session, service, address);
    }
    withdrawn
}

fn register(
    context: &mut ClaimContext,
    Register { service, instance }: Register,
) -> Result<(), PersistentService> {
    if context.store.is_persistent(&service) {
        return Err(PersistentService(service));
    }
    leases::register(context, &service, instance);
    Ok(())
}

/// `default_interval` is the answer for a lease whose metadata sets no timing.
fn beat(
    context: &mut ClaimContext,
    relay: &mut Beats,
    default_interval: Duration,
    Beat { service, address, fallback }: Beat,
) -> Result<Option<Duration>, PersistentService> {
    if fallback.is_some() && context.store.is_persistent(&service) {
        return Err(PersistentService(service));
    }
    let timing = leases::beat(context, &service, &address, Some(relay)).or_else(|| {
        let instance = fallback?;
        let timing = instance.metadata().beat_timing();
        leases::register(context, &service, instance);
        Some(timing)
    });
    Ok(timing.map(|timing| match timing {
        BeatTiming::DEFAULT => default_interval,
        own => own.interval,
    }))
}
