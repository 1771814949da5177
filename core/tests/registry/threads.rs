//! Shards on real threads, called through the handle.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::mpsc;
use std::time::Duration;

use futures_util::future::{FutureExt, join_all, try_join_all};
use rollcall_core::history::Author;
use rollcall_core::push::{Encoder, FuzzyPush};
use rollcall_core::runtime::{Builder, Executor, NextPush, Ports, Signal};
use rollcall_core::shard::ShardConfig;
use rollcall_core::{Registry, Session, Unavailable};
use rollcall_model::{Filter, FuzzyPattern, Group, Instance};

use crate::harness::{address, config, encode, instance, service};

/// Runs `test` with two fronts' handles to four shards, and a channel of their signals.
fn with_registry(
    executor: Executor,
    encoder: Encoder,
    test: impl AsyncFnOnce(Registry, Registry, mpsc::Receiver<Signal>),
) {
    let (signal, signals) = mpsc::channel();
    let mut builder = Builder::new(ShardConfig { encoder, ..config(4) });
    let connectors = [builder.connector(), builder.connector()];
    let on_signal = move |news| signal.send(news).unwrap();
    let (_shards, Ports { requests, .. }) = builder.start(executor, on_signal).unwrap();
    drop(requests);
    assert_eq!(Vec::from_iter(signals.iter().take(4)), [Signal::Ready; 4]);
    let runtime = tokio::runtime::LocalRuntime::new().unwrap();
    let mut handles = connectors.into_iter().map(|connector| {
        let (registry, driver) = connector.attach(|cx| cx.waker().wake_by_ref());
        runtime.spawn_local(driver);
        registry
    });
    runtime.block_on(test(handles.next().unwrap(), handles.next().unwrap(), signals));
}

/// Acknowledges pushes until one has exactly `expected`.
async fn pushed(subscriber: &Session, expected: &[Instance]) {
    loop {
        poll_fn(|cx| subscriber.poll_can_push(cx)).await;
        let Some(NextPush::List(shared_push)) = subscriber.take_push() else { panic!() };
        subscriber.handle_ack(shared_push.id);
        if shared_push.list.content.instances() == expected {
            break;
        }
    }
}

#[test]
fn a_front_that_does_not_read_its_channel_stops_no_others_pushes_and_catches_up() {
    let mut builder = Builder::new(config(1));
    let connectors = [builder.connector(), builder.connector()];
    let (_shards, _) = builder.start(Executor::best(), |_| {}).unwrap();
    let [(slow, slow_driver), (quick, quick_driver)] =
        connectors.map(|connector| connector.attach(|cx| cx.waker().wake_by_ref()));
    let mut slow_driver = Box::pin(slow_driver);
    let ip = [127, 0, 0, 1].into();
    let test = async {
        let [lagging, subscriber] = [&slow, &quick].map(|front| front.open_session(ip));
        let subscribe = |to: &Session| to.subscribe(&service("pay"), &Filter::default()).unwrap();
        subscribe(&subscriber).await.unwrap();
        tokio::select! {
            _ = subscribe(&lagging) => {}
            () = &mut slow_driver => {}
        }
        // Each push is a batch of its own, and a channel holds 32, so the slow thread's channel
        // fills up.
        let publisher = quick.open_session(ip);
        for weight in 1..=100 {
            let batch = [instance(80, weight.into())];
            publisher.publish(service("pay"), batch.iter().cloned().collect()).await.unwrap();
            pushed(&subscriber, &batch).await;
        }
        tokio::task::spawn_local(slow_driver);
        pushed(&lagging, &[instance(80, 100.0)]).await;
    };
    let runtime = tokio::runtime::LocalRuntime::new().unwrap();
    runtime.spawn_local(quick_driver);
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), test).await.unwrap() });
}

#[test]
fn deregistrations_pass_when_other_calls_are_refused() {
    with_registry(Executor::best(), encode, async |registry, _, _| {
        let by = || Author { ip: [127, 0, 0, 1].into(), user: None };
        let batch = |count| (0..count).map(|port| instance(port, 1.0)).collect();
        let session = registry.open_session(by().ip);
        registry.register(service("leased"), instance(0, 1.0), by()).await.unwrap();
        for name in ["withdrawn", "emptied", "reduced"] {
            session.publish(service(name), batch(3)).await.unwrap();
        }

        // A call counts until its reply has been taken, and these never are.
        let lookup = |_| Box::pin(registry.lookup(service("other"), address(0)));
        let mut waiting = Vec::from_iter((0..32_768).map(lookup));
        assert!(waiting.iter_mut().all(|call| call.now_or_never().is_none()));
        let refused = session.publish(service("reduced"), batch(4)).await;
        assert_eq!(refused, Err(Unavailable::Overloaded.into()));

        registry.deregister(service("leased"), address(0), by()).await.unwrap();
        session.withdraw(service("withdrawn"), address(0)).await.unwrap();
        session.publish(service("emptied"), batch(0)).await.unwrap();
        session.publish(service("reduced"), batch(2)).await.unwrap();
        // The write passes the check of the load, and fails only because this test runs no Raft
        // log.
        let persistent = registry.deregister_persistent(service("db"), address(0), by()).await;
        assert_eq!(persistent, Err(Unavailable::Stopping.into()));

        drop(waiting);
        for (name, count) in [("leased", 0), ("withdrawn", 0), ("emptied", 0), ("reduced", 2)] {
            let list = registry.query(service(name), Filter::default()).await.unwrap();
            assert_eq!(list.content.instances().len(), count, "{name}");
        }
    });
}

#[test]
fn a_write_on_one_front_is_read_and_pushed_on_another() {
    for executor in [Executor::best(), Executor::Thread] {
        with_registry(executor, encode, async |near, far, _| {
            let ip = [127, 0, 0, 1].into();
            let publisher = near.open_session(ip);
            let subscriber = far.open_session(ip);
            subscriber.subscribe(&service("pay"), &Filter::default()).unwrap().await.unwrap();
            for weight in 1..=100 {
                let batch = [instance(80, weight.into())];
                publisher.publish(service("pay"), batch.iter().cloned().collect()).await.unwrap();
                for _ in 0..2 {
                    let list = far.query(service("pay"), Filter::default()).await.unwrap();
                    assert_eq!(list.content.instances(), batch);
                }
            }
            pushed(&subscriber, &[instance(80, 100.0)]).await;
            drop(publisher);
            pushed(&subscriber, &[]).await;
        });
    }
}

#[test]
fn every_fuzzy_watcher_hears_of_every_service_however_many_come_at_once() {
    with_registry(Executor::best(), encode, async |near, far, _| {
        let ip = [127, 0, 0, 1].into();
        let pattern = ">>*>>s*".parse::<FuzzyPattern>().unwrap();
        let watchers = Vec::from_iter((0..70).map(|_| far.open_session(ip)));
        for watcher in &watchers {
            watcher.watch(pattern.clone(), false, BTreeSet::new()).await.unwrap();
        }
        let services = BTreeSet::from_iter((0..5000).map(|n| service(&format!("s{n}"))));
        let publisher = near.open_session(ip);
        let one = || [instance(80, 1.0)].into_iter().collect();
        try_join_all(services.iter().map(|it| publisher.publish(it.clone(), one()))).await.unwrap();
        for watcher in &watchers {
            let mut unheard = services.clone();
            while !unheard.is_empty() {
                poll_fn(|cx| watcher.poll_can_push(cx)).await;
                let Some(NextPush::Fuzzy(FuzzyPush::Changed { service, is_populated: true })) =
                    watcher.take_push()
                else {
                    panic!()
                };
                assert!(unheard.remove(&service));
            }
        }
    });
}

#[test]
fn calls_past_the_limit_are_refused_and_change_nothing() {
    with_registry(Executor::best(), encode, async |registry, _, _| {
        let register = |n| {
            registry.register(
                service(&format!("s{n}")),
                instance(80, 1.0),
                Author { ip: [127, 0, 0, 1].into(), user: None },
            )
        };
        let mut calls: Vec<_> = (0..33_000).map(|n| Box::pin(register(n))).collect();
        let first_polls = calls.iter_mut().map(FutureExt::now_or_never);
        let refused = first_polls.filter(|poll| *poll == Some(Err(Unavailable::Overloaded.into())));
        assert_eq!(refused.count(), 33_000 - 32_768);

        calls.truncate(32_768);
        assert!(join_all(calls).await.iter().all(Result::is_ok));
        let page = registry.list_services(Group::new("", "").unwrap(), 1, 2).await.unwrap();
        assert_eq!((page.total, page.services), (32_768, vec![service("s0"), service("s1")]));
        let last = registry.list_services(Group::new("", "").unwrap(), 16_384, 2).await.unwrap();
        assert_eq!((last.total, last.services), (32_768, vec![service("s9998"), service("s9999")]));
    });
}

#[test]
fn a_shard_that_dies_says_so() {
    for executor in [Executor::best(), Executor::Thread] {
        with_registry(
            executor,
            |_, _| panic!("on purpose"),
            async |registry, _, signals| {
                let mut query = Box::pin(registry.query(service("pay"), Filter::default()));
                assert!(query.as_mut().now_or_never().is_none());
                tokio::task::yield_now().await;
                assert_eq!(signals.recv(), Ok(Signal::Died));
            },
        );
    }
}
