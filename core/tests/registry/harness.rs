//! Shards on a fake clock.

use std::num::NonZeroU16;
use std::time::Duration;

use bytes::Bytes;
use rollcall_core::layout::Layout;
use rollcall_core::push::{Push, StampedList};
use rollcall_core::shard::{
    Command, Inquiry, Reply, Response, Shard, ShardConfig, Ticket, request,
};
use rollcall_core::store::ServicePage;
use rollcall_core::time::{Moment, Now};
use rollcall_model::{
    Address, Filter, Group, Instance, InstanceSpec, Origin, ServiceKey, SessionId,
};

pub(crate) fn service(name: &str) -> ServiceKey {
    ServiceKey::new("", "", name).unwrap()
}

/// The number in the ticket of an answer to a ping. No test waits for the replies to those.
const PING_CALL: usize = 1;

pub(crate) fn session(number: u64) -> SessionId {
    SessionId::new(0, number)
}

pub(crate) fn address(port: u16) -> Address {
    Address::new("127.0.0.2", port.into()).unwrap()
}

pub(crate) fn instance(port: u16, weight: f64) -> Instance {
    InstanceSpec { weight, ..InstanceSpec::at(address(port)) }.validate().unwrap()
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// An encoder that writes about as many bytes per instance as the real one.
pub(crate) fn encode(_: &ServiceKey, instances: &[Instance]) -> Bytes {
    vec![0; 350 * instances.len()].into()
}

/// The configuration of a node that stands alone.
pub(crate) fn config(shards: u16) -> ShardConfig {
    let layout = Layout::new(NonZeroU16::new(shards).unwrap());
    ShardConfig { origin: Origin { node: 1, run: 1 }, layout, members: 1, encoder: encode }
}

pub(crate) struct Node {
    pub(crate) now: Now,
    /// Every push so far, with its time.
    pub(crate) pushes: Vec<(Now, Push)>,
    layout: Layout,
    shards: Vec<Shard>,
}

impl Node {
    pub(crate) fn new(shards: u16) -> Self {
        let now = Now { moment: Moment::START, epoch_us: 1_800_000_000_000_000 };
        let config = config(shards);
        let shards = (0..shards.into()).map(|index| Shard::new(config, index, now)).collect();
        Self { now, pushes: Vec::new(), layout: config.layout, shards }
    }

    /// Runs `command` on the shard of `service`. Time passes only if the reply has to wait.
    pub(crate) fn call(&mut self, service: &ServiceKey, command: impl Into<Command>) -> Reply {
        self.call_shard(self.layout.shard_of(service), command.into())
    }

    pub(crate) fn call_all(&mut self, command: &Command) -> Vec<Reply> {
        (0..self.shards.len()).map(|shard| self.call_shard(shard, command.clone())).collect()
    }

    /// Reads a value from each shard.
    pub(crate) fn inquire<T: Send + 'static>(
        &mut self,
        read: impl Fn(&Shard, Moment) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let replies = self.call_all(&Inquiry::new(read).into());
        replies.into_iter().map(|reply| *Box::<T>::from_reply(reply).unwrap()).collect()
    }

    fn call_shard(&mut self, shard: usize, command: Command) -> Reply {
        self.shards[shard].handle_command(Ticket::default(), command, None, self.now);
        self.run_due();
        loop {
            match self.shards[shard].poll_reply() {
                Some((Ticket { call: PING_CALL, .. }, _)) => {}
                Some((_, reply)) => return reply,
                None => self.wait(ms(1)),
            }
        }
    }

    /// Lets `duration` pass, stopping at every timer on the way.
    pub(crate) fn wait(&mut self, duration: Duration) {
        let end = self.now.moment + duration;
        while self.now.moment < end {
            let timers = self.shards.iter().flat_map(|one| [Some(one.timeout_at()), one.push_at()]);
            let next = timers.flatten().fold(end, Moment::min);
            self.pause(next.since(self.now.moment));
        }
    }

    /// Lets `duration` pass with the process stopped.
    pub(crate) fn pause(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.run_due();
    }

    fn run_due(&mut self) {
        for shard in &mut self.shards {
            if shard.timeout_at() <= self.now.moment {
                shard.handle_timeout(self.now);
            }
            // Every client in these tests answers its pings.
            while let Some(session) = shard.poll_suspect() {
                let ticket = Ticket { call: PING_CALL, ..Ticket::default() };
                shard.handle_command(ticket, Command::ConfirmAlive { session }, None, self.now);
            }
            let due = std::iter::from_fn(|| shard.poll_push(self.now));
            self.pushes.extend(due.map(|push| (self.now, push)));
        }
    }

    pub(crate) fn publish(&mut self, by: u64, service: &ServiceKey, instances: &[Instance]) {
        let session = session(by);
        let instances = instances.iter().cloned().collect();
        self.call(service, request::Publish { session, service: service.clone(), instances });
    }

    pub(crate) fn register(&mut self, service: &ServiceKey, instance: Instance) {
        self.call(service, request::Register { service: service.clone(), instance });
    }

    pub(crate) fn beat(
        &mut self,
        service: &ServiceKey,
        address: Address,
        fallback: Option<Instance>,
    ) -> Option<Duration> {
        match self.call(service, request::Beat { service: service.clone(), address, fallback }) {
            Reply::Beat(interval) => interval,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn subscribe(
        &mut self,
        by: u64,
        service: &ServiceKey,
        filter: Filter,
    ) -> StampedList {
        let command = request::Subscribe { session: session(by), service: service.clone(), filter };
        list(self.call(service, command))
    }

    pub(crate) fn query(&mut self, service: &ServiceKey, filter: Filter) -> StampedList {
        list(self.call(service, request::Query { service: service.clone(), filter }))
    }

    pub(crate) fn listed(&mut self, service: &ServiceKey) -> Vec<Instance> {
        self.query(service, Filter::default()).content.instances().to_vec()
    }

    pub(crate) fn services(&mut self, group: Group, skip: usize, take: usize) -> ServicePage {
        let parts = self.call_all(&request::ListServices { group, limit: skip + take }.into());
        let parts = parts.into_iter().map(|reply| match reply {
            Reply::Services(part) => part,
            other => panic!("{other:?}"),
        });
        ServicePage::merge(parts, skip, take)
    }
}

fn list(reply: Reply) -> StampedList {
    match reply {
        Reply::List(list) => list,
        other => panic!("{other:?}"),
    }
}
