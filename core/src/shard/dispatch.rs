//! Takes each command to the part of the shard that it is for.

use std::time::Duration;

use rollcall_model::{BeatTiming, ServiceKey};

use super::{ClaimContext, Command, Reply, Shard, Ticket, leases};
use crate::durable::Fact;
use crate::history::{Author, Detail, Event, EventKind, Reason};
use crate::time::Now;

impl Shard {
    /// Applies `command`. Its reply comes out of [`poll_reply`](Self::poll_reply) with `ticket`.
    pub fn handle_command(
        &mut self,
        ticket: Ticket,
        command: Command,
        author: Option<&Author>,
        now: Now,
    ) {
        let mut record = |kind, service: &ServiceKey, reason| {
            let event = Event::new(kind, service, reason, Detail::default());
            self.history.record(event.by(author), now.epoch_us);
        };
        let reason = command.reason();
        let context = &mut ClaimContext::new(&mut self.store, &self.replica.origins, now, reason);
        let mut reply = Reply::Done;
        match command {
            Command::Publish { service, instances, .. }
                if !instances.is_empty() && context.store.is_persistent(&service) =>
            {
                reply = Reply::Persistent(service);
            }
            Command::Register { service, .. }
            | Command::Beat { service, fallback: Some(_), .. }
                if context.store.is_persistent(&service) =>
            {
                reply = Reply::Persistent(service);
            }
            Command::Publish { session, service, instances } => {
                reply = Reply::Replaced(
                    self.publishers.publish(context, session, &service, &instances),
                );
            }
            Command::Withdraw { session, service, address } => {
                let count = self.publishers.publish(context, session, &service, &[]);
                if count == 0 {
                    self.publishers.disown(context, session, service, address);
                }
                reply = Reply::Replaced(count);
            }
            Command::ConfirmAlive { session } => self.publishers.confirm_alive(context, session),
            Command::Disconnect { session, close_reason } => {
                for service in self.feeds.disconnect(session) {
                    record(EventKind::UnsubscribeService, &service, Reason::Disconnect);
                }
                self.publishers.disconnect(context, session, close_reason, author);
                self.leave_next(now);
            }
            Command::Register { service, instance } => {
                leases::register(context, &service, instance)
            }
            Command::Deregister { service, address } => {
                leases::deregister(context, &service, &address)
            }
            Command::Beat { service, address, fallback } => {
                let renewed =
                    leases::beat(context, &service, &address, Some(&mut self.replica.beats));
                let timing = renewed.or_else(|| {
                    let timing = fallback.as_ref()?.metadata().beat_timing();
                    leases::register(context, &service, fallback?);
                    Some(timing)
                });
                reply = Reply::Beat(timing.map(|timing| match timing {
                    BeatTiming::DEFAULT => self.beat_interval,
                    own => own.interval,
                }));
            }
            Command::Subscribe { session, service, filter } => {
                if self.feeds.subscribe(session, &service, &filter, now.moment) {
                    record(EventKind::SubscribeService, &service, Reason::Request);
                }
                return self.read(ticket, service, filter, now);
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
            Command::Shrink => self.shrink(),
            Command::Query { service, filter } => return self.read(ticket, service, filter, now),
            Command::Lookup { service, address } => {
                reply = Reply::Lookup(self.store.lookup(&service, &address))
            }
            Command::ListServices { group, limit } => {
                reply = Reply::Services(self.store.page(&group, limit))
            }
            Command::Inquire(inquiry) => reply = Reply::Answer(self.answer(inquiry, now.moment)),
            Command::Facts(facts) => {
                for (service, fact) in facts {
                    if let Fact::Overlay(address, _) = &fact {
                        leases::retime(context, &service, address);
                    }
                    context.store.apply_fact(&service, fact, now.moment);
                }
            }
            Command::Record(events) => events
                .into_iter()
                .for_each(|event| self.history.record(event.by(author), now.epoch_us)),
            Command::Switches(switches) => {
                self.checking_since =
                    switches.health_checks.then(|| self.checking_since.unwrap_or(now.moment));
                self.beat_interval = Duration::from_millis(switches.beat_interval_ms.into());
                self.feeds.set_switches(&switches, now);
            }
            Command::WatchPopulation(is_watching) => {
                self.watching_fronts.retain(|front| *front != ticket.front);
                self.watching_fronts.extend(is_watching.then_some(ticket.front));
            }
            Command::UnlistEmptyServices => self.store.unlist_empty_services(),
            Command::ExcuseSilence => {
                self.checking_since = self.checking_since.and(Some(now.moment))
            }
        }
        // Lists are retired before the write is acknowledged, so its author never reads an old one.
        self.settle(reason, author, now);
        self.replies.push_back((ticket, reply));
    }
}
