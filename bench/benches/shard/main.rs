//! A shard's hot operations, without sockets.

#![allow(clippy::unwrap_used)]

mod driven;
mod executors;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use driven::{BEAT, Driven, PUBLISH, QUERY, REGISTER};
use rollcall_core::shard::request;
use rollcall_model::{Filter, SessionId};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The sizes of registry to measure: the number of services, and of instances in each.
const SHAPES: [(usize, usize); 4] = [(100, 10), (100_000, 10), (1, 500), (1, 5000)];

fn operations(criterion: &mut Criterion) {
    for (name, fill, measured, subscribers) in [
        ("publish", PUBLISH, PUBLISH, 0),
        ("register", REGISTER, REGISTER, 0),
        ("beat", REGISTER, BEAT, 0),
        ("query", PUBLISH, QUERY, 0),
        ("publish_and_push", PUBLISH, PUBLISH, 10),
    ] {
        let mut group = criterion.benchmark_group(name);
        group.warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(2));
        for (services, instances) in SHAPES {
            let mut filled = None;
            group.bench_function(
                BenchmarkId::from_parameter(format!("{services}x{instances}")),
                |timer| {
                    let bench = filled.get_or_insert_with(|| {
                        let mut bench = Driven::filled(services, instances, fill);
                        for service in bench.services.clone() {
                            for session in (0..subscribers).map(|n| SessionId::new(0, n)) {
                                let service = service.clone();
                                let filter = Filter::default();
                                bench.run(request::Subscribe { session, service, filter });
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

criterion_group!(benches, operations, executors::scaling);
criterion_main!(benches);
