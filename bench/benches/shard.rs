//! A shard's hot operations, with the real encoder and a journal frame for each, and without threads or sockets.

#![allow(clippy::unwrap_used)]

use std::hint::black_box;
use std::num::NonZeroU16;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use rollcall_core::layout::Layout;
use rollcall_core::model::{
    Address, Filter, Instance, InstanceSpec, Metadata, Origin, ServiceKey, SessionId,
};
use rollcall_core::shard::{Command, Shard, ShardConfig, Ticket};
use rollcall_core::time::{Moment, Now};
use rollcall_transport::encode_hosts;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Services, and instances in each.
const SHAPES: [(usize, usize); 4] = [(100, 10), (100_000, 10), (1, 500), (1, 5000)];

struct Bench {
    shard: Shard,
    now: Now,
    services: Vec<ServiceKey>,
    /// Two versions of each instance.
    instances: Vec<[Instance; 2]>,
    steps: usize,
}

type MakeCommand = fn(ServiceKey, Instance, SessionId) -> Command;

const PUBLISH: MakeCommand = |service, instance, session| Command::Publish {
    session,
    service,
    instances: [instance].into(),
};
const REGISTER: MakeCommand = |service, instance, _| Command::Register { service, instance };
const BEAT: MakeCommand = |service, instance, _| Command::Beat {
    service,
    address: instance.address().clone(),
    fallback: None,
};
const QUERY: MakeCommand = |service, _, _| Command::Query { service, filter: Filter::default() };

impl Bench {
    fn filled((services, instances): (usize, usize), fill: MakeCommand) -> Self {
        let instance = |port, weight| {
            let metadata = Metadata::new(&mut [("version", "1.4.2"), ("zone", "east-1")]).unwrap();
            let spec = InstanceSpec::at(Address::new("127.0.0.2", port).unwrap());
            InstanceSpec { weight, metadata, ..spec }.validate().unwrap()
        };
        let now = Now { moment: Moment::START, epoch_us: 1_800_000_000_000_000 };
        let (origin, layout) = (Origin { node: 1, run: 1 }, Layout::new(NonZeroU16::MIN));
        let config = ShardConfig { origin, layout, members: 1, encoder: encode_hosts };
        let mut bench = Self {
            shard: Shard::new(config, 0, now),
            now,
            services: (0..services)
                .map(|n| ServiceKey::new("", "", &format!("s{n}")).unwrap())
                .collect(),
            instances: (0..instances as i64)
                .map(|port| [1.0, 2.0].map(|w| instance(port, w)))
                .collect(),
            steps: 0,
        };
        (0..services * instances).for_each(|_| bench.step(fill));
        bench
    }

    /// Runs a command on the next instance. Each pass over them all changes every weight.
    fn step(&mut self, make: MakeCommand) {
        let (service, rest) = (self.steps % self.services.len(), self.steps / self.services.len());
        let (index, pass) = (rest % self.instances.len(), rest / self.instances.len());
        let instance = self.instances[index][pass % 2].clone();
        self.steps += 1;
        self.run(make(self.services[service].clone(), instance, SessionId::new(0, index as u64)));
    }

    fn run(&mut self, command: Command) {
        self.now = self.now + Duration::from_secs(1);
        self.shard.handle_command(Ticket::default(), command, None, self.now);
        black_box(self.shard.poll_reply().unwrap());
        while let Some(push) = self.shard.poll_push(self.now) {
            black_box(push);
        }
        black_box(self.shard.poll_journal(false));
    }
}

fn shard(criterion: &mut Criterion) {
    for (name, fill, measured, subscribers) in [
        ("publish", PUBLISH, PUBLISH, 0),
        ("register", REGISTER, REGISTER, 0),
        ("beat", REGISTER, BEAT, 0),
        ("query", PUBLISH, QUERY, 0),
        ("publish_and_push", PUBLISH, PUBLISH, 10),
    ] {
        let mut group = criterion.benchmark_group(name);
        group.warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(2));
        for shape in SHAPES {
            let mut filled = None;
            group.bench_function(
                BenchmarkId::from_parameter(format!("{}x{}", shape.0, shape.1)),
                |timer| {
                    let bench = filled.get_or_insert_with(|| {
                        let mut bench = Bench::filled(shape, fill);
                        for service in bench.services.clone() {
                            for session in (0..subscribers).map(|n| SessionId::new(0, n)) {
                                let (service, filter) = (service.clone(), Filter::default());
                                bench.run(Command::Subscribe { session, service, filter });
                            }
                        }
                        bench
                    });
                    timer.iter(|| bench.step(measured));
                },
            );
        }
    }
}

criterion_group!(benches, shard);
criterion_main!(benches);
