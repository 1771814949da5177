//! A shard with the real encoder, which makes a journal frame for each command.

use std::hint::black_box;
use std::time::Duration;

use rollcall_core::layout::Layout;
use rollcall_core::shard::{Command, Shard, ShardConfig, Ticket, request};
use rollcall_core::time::{Moment, Now};
use rollcall_model::{
    Address, Filter, Instance, InstanceSpec, Metadata, Origin, ServiceKey, SessionId,
};
use rollcall_wire::json::encode_hosts;

pub(crate) struct Driven {
    shard: Shard,
    now: Now,
    pub(crate) services: Vec<ServiceKey>,
    instances: Vec<[Instance; 2]>,
    steps: usize,
}

pub(crate) type MakeCommand = fn(ServiceKey, Instance, SessionId) -> Command;

pub(crate) const PUBLISH: MakeCommand = |service, instance, session| {
    request::Publish { session, service, instances: [instance].into_iter().collect() }.into()
};
pub(crate) const REGISTER: MakeCommand =
    |service, instance, _| request::Register { service, instance }.into();
pub(crate) const BEAT: MakeCommand = |service, instance, _| {
    request::Beat { service, address: instance.address().clone(), fallback: None }.into()
};
pub(crate) const QUERY: MakeCommand =
    |service, _, _| request::Query { service, filter: Filter::default() }.into();

impl Driven {
    /// Makes a shard with `service_count` services, and uses `fill` to give each `instance_count`
    /// instances.
    pub(crate) fn filled(service_count: usize, instance_count: usize, fill: MakeCommand) -> Self {
        let now = Now { moment: Moment::START, epoch_us: 1_800_000_000_000_000 };
        let services = services(service_count);
        let instances = instances(instance_count);
        let mut driven =
            Self { shard: Shard::new(config(1), 0, now), now, services, instances, steps: 0 };
        (0..service_count * instance_count).for_each(|_| driven.step(fill));
        driven
    }

    /// Runs a command on the next instance. Each pass over them all changes every weight.
    pub(crate) fn step(&mut self, make: MakeCommand) {
        let service = self.steps % self.services.len();
        let rest = self.steps / self.services.len();
        let index = rest % self.instances.len();
        let pass = rest / self.instances.len();
        let instance = self.instances[index][pass % 2].clone();
        self.steps += 1;
        self.run(make(self.services[service].clone(), instance, SessionId::new(0, index as u64)));
    }

    pub(crate) fn run(&mut self, command: impl Into<Command>) {
        self.now = self.now + Duration::from_secs(1);
        self.shard.handle_command(Ticket::default(), command, None, self.now);
        black_box(self.shard.poll_reply().unwrap());
        while let Some(push) = self.shard.poll_push(self.now) {
            black_box(push);
        }
        black_box(self.shard.poll_journal(false));
    }
}

pub(crate) fn config(shards: usize) -> ShardConfig {
    let layout = Layout::new(u16::try_from(shards).unwrap().try_into().unwrap());
    ShardConfig { origin: Origin { node: 1, run: 1 }, layout, members: 1, encoder: encode_hosts }
}

pub(crate) fn services(count: usize) -> Vec<ServiceKey> {
    (0..count).map(|n| ServiceKey::new("", "", &format!("s{n}")).unwrap()).collect()
}

/// Makes `count` instances, each in two versions that differ in weight.
pub(crate) fn instances(count: usize) -> Vec<[Instance; 2]> {
    let instance = |port, weight| {
        let metadata = Metadata::new(&mut [("version", "1.4.2"), ("zone", "east-1")]).unwrap();
        let spec = InstanceSpec::at(Address::new("127.0.0.2", port).unwrap());
        InstanceSpec { weight, metadata, ..spec }.validate().unwrap()
    };
    (0..count as i64).map(|port| [1.0, 2.0].map(|weight| instance(port, weight))).collect()
}
