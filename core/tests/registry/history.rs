//! The reason that each change is recorded with.

use rollcall_core::history::{Event, EventKind, Order, Query, Reason};
use rollcall_core::shard::{CloseReason, Command};
use rollcall_model::Filter;

use crate::harness::{Node, address, instance, ms, service, session};

fn events(node: &mut Node, kinds: Vec<EventKind>) -> Vec<Event> {
    let query = Query {
        namespace: None,
        group: None,
        service: None,
        address: None,
        kinds,
        time_us: 0..u64::MAX,
        order: Order::OldestFirst,
        limit: 100,
    };
    node.inquire(move |shard, _| shard.history(&query)).pop().unwrap().events
}

fn story(node: &mut Node) -> Vec<(EventKind, Reason)> {
    events(node, Vec::new()).iter().map(|event| (event.kind, event.reason)).collect()
}

#[test]
fn an_instance_that_beats_tells_its_story() {
    let mut node = Node::new(1);
    let pay = service("pay");
    for weight in [1.0, 1.0, 2.0] {
        node.register(&pay, instance(1, weight));
    }
    node.wait(ms(16_000));
    node.beat(&pay, address(1), None);
    node.beat(&pay, address(1), None);
    node.wait(ms(31_000));
    let expected = [
        (EventKind::RegisterInstance, Reason::Request),
        (EventKind::UpdateInstance, Reason::Request),
        (EventKind::HealthStateChange, Reason::MissedBeats),
        (EventKind::HealthStateChange, Reason::Beat),
        (EventKind::HealthStateChange, Reason::MissedBeats),
        (EventKind::DeregisterInstance, Reason::MissedBeats),
    ];
    assert_eq!(story(&mut node), expected);
    let update = events(&mut node, vec![EventKind::UpdateInstance]).remove(0).detail;
    assert_eq!(
        (update.address, update.weight, update.enabled),
        (Some(address(1)), Some(2.0), None)
    );
}

#[test]
fn a_connection_takes_its_instances_along_however_it_ends() {
    for close_reason in [CloseReason::Closed, CloseReason::Silent, CloseReason::Moving] {
        let mut node = Node::new(1);
        let pay = service("pay");
        node.subscribe(1, &pay, Filter::default());
        node.subscribe(1, &pay, Filter::default());
        node.publish(1, &pay, &[instance(1, 1.0)]);
        node.wait(ms(1000));
        node.call(&pay, Command::Disconnect { session: session(1), close_reason });
        node.wait(ms(31_000));
        let expected = [
            (EventKind::SubscribeService, Reason::Request),
            (EventKind::RegisterInstance, Reason::Request),
            (EventKind::UnsubscribeService, Reason::Disconnect),
            (EventKind::DeregisterInstance, Reason::Disconnect),
        ];
        assert_eq!(story(&mut node), expected, "{close_reason:?}");
        let pushes = events(&mut node, vec![EventKind::PushService]);
        let sizes = pushes.iter().map(|push| (push.detail.subscribers, push.detail.instances));
        assert_eq!(Vec::from_iter(sizes), [(Some(1), Some(1))]);
        let census = node.inquire(|shard, _| shard.census()).pop().unwrap();
        assert_eq!((census.of_sessions, census.subscriptions), (0, 0));
    }
}
