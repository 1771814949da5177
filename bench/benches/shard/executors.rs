//! How registrations scale from one glommio executor to two.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use futures_util::future::try_join_all;
use glommio::LocalExecutorBuilder;
use rollcall_core::runtime::{Builder, Executor};

use crate::driven::{Driven, PUBLISH, config, instances, services};

const SERVICES: usize = 640;
const INSTANCES: usize = 10;

pub(crate) fn scaling(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("executors");
    group.throughput(Throughput::Elements((SERVICES * INSTANCES) as u64));
    for count in [1, 2] {
        group.bench_function(BenchmarkId::new("alone", count), |timer| {
            timer.iter_custom(|passes| alone(count, passes));
        });
        group.bench_function(BenchmarkId::new("behind_a_front", count), |timer| {
            timer.iter_custom(|passes| behind_a_front(count, passes));
        });
    }
}

/// Times shards alone. Each executor makes the commands for its share of the services, so no other
/// thread runs.
fn alone(executors: usize, passes: u64) -> Duration {
    let share = SERVICES / executors;
    let start = Barrier::new(executors);
    let work = || {
        LocalExecutorBuilder::default().io_memory(0).make().unwrap().run(async {
            let mut driven = Driven::filled(share, INSTANCES, PUBLISH);
            start.wait();
            let started = Instant::now();
            (0..passes as usize * share * INSTANCES).for_each(|_| driven.step(PUBLISH));
            started.elapsed()
        })
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..executors).map(|_| scope.spawn(work)));
        threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    })
}

/// Times a node's own runtime, with one front thread that has a call under way for each service.
fn behind_a_front(executors: usize, passes: u64) -> Duration {
    let mut builder = Builder::new(config(executors));
    let connector = builder.connector();
    let (_shards, _ports) = builder.start(Executor::Glommio, drop).unwrap();
    let (registry, driver) = connector.attach(|cx| cx.waker().wake_by_ref());
    let services = services(SERVICES);
    let instances = instances(INSTANCES);
    let sessions = Vec::from_iter(instances.iter().map(|_| registry.open_session([127; 4].into())));
    let run = async |passes: u64| {
        let each_service = services.iter().map(async |service| {
            for pass in 0..passes as usize {
                for (session, versions) in sessions.iter().zip(&instances) {
                    let instance = versions[pass % 2].clone();
                    session.publish(service.clone(), [instance].into_iter().collect()).await?;
                }
            }
            Ok::<_, rollcall_core::Error>(())
        });
        try_join_all(each_service).await.unwrap();
    };
    let runtime = tokio::runtime::LocalRuntime::new().unwrap();
    runtime.spawn_local(driver);
    runtime.block_on(run(2));
    let started = Instant::now();
    runtime.block_on(run(passes));
    started.elapsed()
}
