//! When pushes are made, and how lists are stamped.

use std::sync::Arc;
use std::time::Duration;

use rollcall_core::shard::Command;
use rollcall_model::Filter;

use crate::harness::{Node, instance, ms, service, session};

/// Subscribes `subscribers` sessions to the service `name`, and lets their follow-up pushes pass.
fn watched(node: &mut Node, name: &str, subscribers: u64) {
    (0..subscribers).for_each(|by| drop(node.subscribe(by, &service(name), Filter::default())));
    node.wait(ms(1000));
    node.pushes.clear();
}

#[test]
fn subscribers_and_queries_share_one_encoding() {
    let mut node = Node::new(1);
    let pay = service("pay");
    watched(&mut node, "pay", 100);
    node.register(&pay, instance(80, 1.0));
    let queried = node.query(&pay, Filter::default());
    let [(_, push)] = &node.pushes[..] else { panic!("{:?}", node.pushes) };
    assert_eq!(push.sessions.len(), 100);
    assert!(Arc::ptr_eq(&push.list.content, &queried.content));
}

#[test]
fn filters_that_select_the_same_instances_share_one_encoding() {
    let mut node = Node::new(1);
    let pay = service("pay");
    node.register(&pay, instance(80, 1.0));
    let [all, same, none] = ["", "DEFAULT,other", "other"]
        .map(|clusters| node.query(&pay, Filter::new(clusters, false).unwrap()).content);
    assert_eq!(all.encoded().as_ptr(), same.encoded().as_ptr());
    assert!(none.encoded().is_empty());
}

#[test]
fn a_thread_that_defers_a_service_gets_its_last_list_once_the_delay_is_over() {
    let mut node = Node::new(1);
    let pay = service("pay");
    watched(&mut node, "pay", 2);
    node.call(&pay, Command::DeferPushes { service: pay.clone(), delay: ms(500) });
    let deferred_at = node.now.moment;
    for weight in [1.0, 2.0, 3.0] {
        node.register(&pay, instance(80, weight));
        node.wait(ms(100));
    }
    node.wait(ms(1000));
    let [(now, push)] = &node.pushes[..] else { panic!("{:?}", node.pushes) };
    assert_eq!(now.moment.since(deferred_at), ms(500));
    assert_eq!(push.sessions, [session(0), session(1)]);
    assert_eq!(push.list.content.instances(), [instance(80, 3.0)]);

    node.register(&pay, instance(80, 4.0));
    assert_eq!(node.pushes.len(), 2);
}

#[test]
fn a_new_subscriber_is_pushed_the_list_again_with_a_fresh_stamp() {
    let mut node = Node::new(1);
    let pay = service("pay");
    watched(&mut node, "pay", 1);
    let reply = node.subscribe(7, &pay, Filter::default());
    node.wait(ms(5000));
    let [(_, push)] = &node.pushes[..] else { panic!("{:?}", node.pushes) };
    assert_eq!(push.sessions, [session(7)]);
    assert_eq!(push.list.stamp_ms, reply.stamp_ms + 200);
}

#[test]
fn a_resend_goes_to_its_subscriber_alone() {
    let mut node = Node::new(1);
    let pay = service("pay");
    watched(&mut node, "pay", 3);
    for by in [1, 9] {
        node.call(&pay, Command::Resend { session: session(by), service: pay.clone() });
    }
    let [(now, push)] = &node.pushes[..] else { panic!("{:?}", node.pushes) };
    assert_eq!((&push.sessions[..], push.list.stamp_ms), (&[session(1)][..], now.epoch_ms()));
}

#[test]
fn a_storm_coalesces_and_does_not_delay_a_quiet_service() {
    let mut node = Node::new(1);
    let stormy = service("stormy");
    let quiet = service("quiet");
    watched(&mut node, "stormy", 1000);
    watched(&mut node, "quiet", 1);
    for weight in 1..=1000 {
        node.wait(ms(1));
        node.register(&stormy, instance(80, weight.into()));
    }
    assert!((50..=80).contains(&node.pushes.len()), "{} pushes", node.pushes.len());
    assert!(node.pushes.iter().enumerate().all(|(n, (_, push))| push.is_churning == (n > 0)));

    node.register(&quiet, instance(80, 1.0));
    let (at, push) = node.pushes.pop().unwrap();
    assert_eq!((at, push.list.content.service()), (node.now, &quiet));

    node.wait(ms(20));
    assert_eq!(node.pushes.pop().unwrap().1.list.content.instances(), [instance(80, 1000.0)]);
}

#[test]
fn stamps_rise_strictly_and_stay_near_the_clock_however_fast_a_list_changes() {
    let mut node = Node::new(1);
    let pay = service("pay");
    let mut previous = node.query(&pay, Filter::default()).stamp_ms;
    for weight in 1..=2000 {
        node.register(&pay, instance(80, weight.into()));
        let list = node.query(&pay, Filter::default());
        assert_eq!(list.content.instances(), [instance(80, weight.into())]);
        assert!(previous < list.stamp_ms && list.stamp_ms <= node.now.epoch_ms() + 50);
        previous = list.stamp_ms;
        node.wait(Duration::from_micros(20));
    }
}

#[test]
fn a_new_list_outranks_stamps_that_other_threads_gave_the_old_one() {
    let mut node = Node::new(1);
    let pay = service("pay");
    node.register(&pay, instance(80, 1.0));
    let old = node.query(&pay, Filter::default()).content;
    let read_elsewhere = old.clone().stamp(node.now.epoch_ms() + 7).unwrap();

    node.register(&pay, instance(80, 2.0));
    assert!(old.stamp(node.now.epoch_ms()).is_none());
    assert_eq!(node.query(&pay, Filter::default()).stamp_ms, read_elsewhere.stamp_ms + 1);
}

#[test]
fn lists_are_kept_only_for_a_few_filters_and_for_a_while() {
    let mut node = Node::new(1);
    let pay = service("pay");
    node.register(&pay, instance(80, 1.0));
    let mut keep = |service, clusters: &str| {
        Arc::downgrade(&node.query(service, Filter::new(clusters, false).unwrap()).content)
    };
    let nowhere = service("nowhere");
    assert_eq!(keep(&nowhere, "").strong_count(), 0);

    let lists: Vec<_> = (0..100).map(|n| keep(&pay, &format!("c{n}"))).collect();
    let kept = || lists.iter().filter(|list| list.strong_count() > 0).count();
    assert_eq!(kept(), 16);
    node.wait(ms(30_000));
    assert_eq!(kept(), 0);
}

#[test]
fn subscribers_that_come_together_share_their_second_push() {
    let mut node = Node::new(1);
    let pay = service("pay");
    for by in 0..1000 {
        node.wait(Duration::from_micros(100));
        node.subscribe(by, &pay, Filter::default());
    }
    node.wait(ms(1000));
    let audiences = Vec::from_iter(node.pushes.iter().map(|(_, push)| push.sessions.len()));
    assert_eq!(audiences, [500, 500]);
}

#[test]
fn readers_of_a_large_list_that_keeps_changing_wait_in_step_with_its_size() {
    let mut node = Node::new(1);
    let pay = service("pay");
    node.publish(0, &pay, &Vec::from_iter((1..5000).map(|port| instance(port, 1.0))));
    let start = node.now.moment;
    for weight in 1..=40 {
        node.register(&pay, instance(0, weight.into()));
        assert_eq!(node.listed(&pay)[0], instance(0, weight.into()));
    }
    let waited = node.now.moment.since(start);
    assert!((ms(70)..ms(90)).contains(&waited), "{waited:?}");
}
