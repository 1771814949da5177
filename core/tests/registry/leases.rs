//! Instances that live on beats.

use rollcall_core::shard::{Command, TICK};
use rollcall_model::{InstanceSpec, Metadata, Switches};

use crate::harness::{Node, address, instance, ms, service};

#[test]
fn silence_makes_an_instance_unhealthy_and_then_removes_it() {
    let mut node = Node::new(1);
    let pay = service("pay");
    let one = instance(80, 1.0);
    node.register(&pay, one.clone());
    let mut after = |millis| {
        node.wait(ms(millis));
        node.listed(&pay)
    };
    assert_eq!(after(14_900), [one.with_health(true)]);
    assert_eq!(after(100), [one.with_health(false)]);
    assert_eq!(after(14_900), [one.with_health(false)]);
    assert_eq!(after(100), []);
}

#[test]
fn a_paused_node_gives_leases_a_full_timeout() {
    let mut node = Node::new(1);
    let pay = service("pay");
    node.register(&pay, instance(80, 1.0));
    node.register(&pay, instance(81, 1.0));
    node.pause(ms(120_000));
    node.wait(ms(14_900));
    assert_eq!(node.listed(&pay), [instance(80, 1.0), instance(81, 1.0)]);

    for _ in 0..2 {
        assert_eq!(node.beat(&pay, address(80), None), Some(ms(5000)));
        node.wait(ms(10_000));
    }
    assert_eq!(node.listed(&pay), [instance(80, 1.0)]);
}

#[test]
fn many_leases_expire_together_and_on_time() {
    let mut node = Node::new(1);
    let pay = service("pay");
    (0..5000).for_each(|port| node.register(&pay, instance(port, 1.0)));
    node.wait(ms(29_900));
    assert_eq!(node.listed(&pay).len(), 5000);
    node.wait(2 * TICK);
    assert_eq!(node.listed(&pay), []);
}

#[test]
fn the_switch_sets_the_interval_only_of_leases_with_no_timing_of_their_own() {
    let mut node = Node::new(1);
    let pay = service("pay");
    node.call_all(&Command::Switches(
        Switches { beat_interval_ms: 10_000, ..Switches::default() }.into(),
    ));
    let metadata = Metadata::new(&mut [("preserved.heart.beat.timeout", "8000")]).unwrap();
    let hasty = InstanceSpec { metadata, ..InstanceSpec::at(address(81)) }.validate().unwrap();
    assert_eq!(node.beat(&pay, address(80), Some(instance(80, 1.0))), Some(ms(10_000)));
    assert_eq!(node.beat(&pay, address(81), Some(hasty)), Some(ms(5000)));
}
