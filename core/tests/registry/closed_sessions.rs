//! Sessions that end with more instances than one step takes.

use std::time::Duration;

use rollcall_core::shard::{CloseReason, Command, request};
use rollcall_model::Filter;

use crate::harness::{Node, address, instance, ms, service, session};

#[test]
fn a_session_with_many_services_leaves_in_steps_and_a_small_one_does_not_wait_for_it() {
    let mut node = Node::new(1);
    let services = Vec::from_iter((0..2000).map(|n| service(&format!("s{n}"))));
    for service in &services {
        node.publish(1, service, &[instance(80, 1.0), instance(81, 1.0)]);
        node.subscribe(9, service, Filter::default());
    }
    node.publish(2, &service("pay"), &[instance(80, 1.0)]);
    node.wait(ms(1000));
    node.pushes.clear();
    for by in [1, 2] {
        node.call_all(&Command::Disconnect {
            session: session(by),
            close_reason: CloseReason::Closed,
        });
    }
    assert!(node.listed(&service("pay")).is_empty());
    assert!((1..1000).contains(&node.pushes.len()), "{}", node.pushes.len());

    node.wait(Duration::from_micros(1));
    assert_eq!(node.pushes.len(), services.len());
    assert!(node.pushes.iter().all(|(_, push)| push.list.content.instances().is_empty()));
}

#[test]
fn a_client_that_has_moved_withdraws_an_instance_that_its_last_session_has_yet_to_leave() {
    let mut node = Node::new(1);
    let services = Vec::from_iter((0..2000).map(|n| service(&format!("s{n}"))));
    services.iter().for_each(|service| node.publish(1, service, &[instance(80, 1.0)]));
    node.call_all(&Command::Disconnect { session: session(1), close_reason: CloseReason::Moving });
    let [.., kept, withdrawn] = &services[..] else { panic!() };
    let session = session(2);
    let service = withdrawn.clone();
    node.call(withdrawn, request::Withdraw { session, service, address: address(80) });
    node.wait(ms(1000));
    assert_eq!((node.listed(kept).len(), node.listed(withdrawn).len()), (1, 0));
}

#[test]
fn what_a_client_registers_again_after_a_move_ends_with_its_new_session() {
    let mut node = Node::new(1);
    let services = Vec::from_iter((0..2000).map(|n| service(&format!("s{n}"))));
    services.iter().for_each(|service| node.publish(1, service, &[instance(80, 1.0)]));
    let [.., kept, withdrawn, before, after] = &services[..] else { panic!() };
    node.publish(2, withdrawn, &[instance(80, 2.0)]);
    node.publish(2, before, &[instance(80, 2.0)]);
    node.call_all(&Command::Disconnect { session: session(1), close_reason: CloseReason::Moving });
    node.publish(2, after, &[instance(80, 2.0)]);
    node.publish(2, withdrawn, &[]);
    node.call_all(&Command::Disconnect { session: session(2), close_reason: CloseReason::Closed });
    node.wait(ms(1000));
    let listed = [kept, withdrawn, before, after].map(|service| node.listed(service).len());
    assert_eq!(listed, [1, 0, 0, 0]);
}
