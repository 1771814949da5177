//! Scripted cases that the random clients never produce, because those share no address and have
//! the default timeouts.

use rollcall_core::history::{EventKind, Excerpt, Order, Query, Reason};
use rollcall_core::shard::{CloseReason, Command, Inquiry, Reply, Response, request};
use rollcall_core::store::Lookup;
use rollcall_model::{Filter, Instance, Metadata, ServiceKey, SessionId};

use crate::oracle::{CLIENTS, address_of, instance_of, service_of};
use crate::process::Far;
use crate::world::World;
use crate::{Time, ms, secs};

/// The number of a client whose address the oracle does not watch.
const GUEST: usize = CLIENTS;

/// Three nodes on a good network.
fn quiet_cluster() -> World {
    let mut world = World::new(0);
    world.liveliness = 0.0;
    world.network.loss = 0.0;
    world.network.delay_max = ms(1);
    world.clients.iter_mut().for_each(|client| client.step_at = Time::MAX);
    world.wait(secs(5));
    world
}

fn guest(version: u32) -> Instance {
    instance_of(GUEST, version, Metadata::default())
}

impl World {
    fn command(&mut self, node: u32, command: impl Into<Command>) -> Option<Reply> {
        let now = self.now;
        let reply = self.process_of(node).unwrap().call(&service_of(GUEST), command, now);
        self.run_node(node);
        self.wait(ms(10));
        reply
    }

    fn open(&mut self, node: u32) -> SessionId {
        let now = self.now;
        self.process_of(node).unwrap().connect(Far::Client(0), now)
    }

    fn publish(&mut self, node: u32, version: u32) -> SessionId {
        let session = self.open(node);
        let instances = [guest(version)].into_iter().collect();
        self.command(node, request::Publish { session, service: service_of(GUEST), instances });
        session
    }

    fn withdraw(&mut self, node: u32, session: SessionId) {
        self.command(
            node,
            request::Withdraw { session, service: service_of(GUEST), address: address_of(GUEST) },
        );
    }

    /// Pauses `node` for `span` with its links down, as after they time out, so that no frames wait
    /// for it.
    fn pause_unlinked(&mut self, node: u32, span: Time) {
        self.pause(node, true);
        self.network.cuts.extend((0..3).map(|from| (from, node)));
        self.wait(span);
        self.network.cuts.clear();
        self.pause(node, false);
    }

    fn listed(&mut self, node: u32) -> Vec<Instance> {
        match self
            .command(node, request::Query { service: service_of(GUEST), filter: Filter::default() })
        {
            Some(Reply::List(list)) => list.content.instances().to_vec(),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_client_that_outlasted_a_rival_keeps_its_grace_period() {
    let mut world = quiet_cluster();
    let session = world.publish(0, 1);
    let rival = world.publish(1, 2);
    world.withdraw(1, rival);
    world.command(0, Command::Disconnect { session, close_reason: CloseReason::Evicted });
    world.wait(secs(29));
    assert_eq!(world.listed(2), [guest(1)]);
    world.wait(secs(3));
    assert_eq!(world.listed(2), []);
}

#[test]
fn a_client_that_was_asked_to_move_and_died_goes_when_a_move_would_be_over() {
    let mut world = quiet_cluster();
    let session = world.publish(0, 1);
    world.command(0, Command::Disconnect { session, close_reason: CloseReason::Moving });
    world.wait(secs(6));
    assert_eq!(world.listed(2), [guest(1)]);
    world.wait(secs(3));
    assert_eq!(world.listed(2), []);
}

#[test]
fn a_deregistration_ends_what_its_client_left_on_the_same_node_unless_that_connection_answers() {
    for registers_again in [true, false] {
        let mut world = quiet_cluster();
        let old = world.publish(0, 1);
        let set_far = |world: &mut World, far| {
            world.process_of(0).unwrap().connections.get_mut(&old).unwrap().far = far;
        };
        set_far(&mut world, Far::Nobody);
        let new = if registers_again { world.publish(0, 2) } else { world.open(0) };
        world.withdraw(0, new);
        world.wait(secs(1));
        assert_eq!([0, 1].map(|node| world.listed(node)), [[], []]);

        set_far(&mut world, Far::Client(0));
        world.command(0, Command::ConfirmAlive { session: old });
        assert_eq!([0, 1].map(|node| world.listed(node)), [[guest(1)], [guest(1)]]);
    }
}

#[test]
fn a_node_that_resumes_is_ready_only_with_the_lists_of_its_peers() {
    for span in [secs(10), secs(60), secs(700)] {
        let mut world = quiet_cluster();
        let on_running = world.publish(0, 2);
        world.pause(2, true);
        world.network.cuts.extend([(0, 2), (1, 2)]);
        world.withdraw(0, on_running);
        world.wait(span);
        world.network.cuts.clear();
        world.pause(2, false);
        for _ in 0..400 {
            assert!(!world.process_of(2).unwrap().is_ready() || world.listed(2).is_empty());
            world.wait(ms(100));
        }
        assert!(world.process_of(2).unwrap().is_ready(), "after {span:?}");
    }
}

#[test]
fn a_client_that_died_while_its_node_was_paused_and_given_up_does_not_come_back() {
    let mut world = quiet_cluster();
    let session = world.publish(2, 1);
    let connection = world.process_of(2).unwrap().connections.get_mut(&session).unwrap();
    connection.far = Far::Closed(CloseReason::Closed);
    world.pause_unlinked(2, secs(60));
    for _ in 0..600 {
        assert_eq!(world.listed(0), []);
        assert!(!world.process_of(2).unwrap().is_ready() || world.listed(2).is_empty());
        world.wait(ms(90));
    }
}

#[test]
fn a_cluster_that_was_paused_as_a_whole_soon_serves_all_that_it_had() {
    for span in [secs(10), secs(60), secs(700)] {
        let mut world = quiet_cluster();
        world.publish(2, 1);
        (0..3).for_each(|node| world.pause(node, true));
        world.wait(span);
        (0..3).for_each(|node| world.pause(node, false));
        world.wait(secs(5));
        assert_eq!(world.usable_nodes().len(), 3, "after {span:?}");
        assert_eq!(world.listed(0), [guest(1)]);
    }
}

#[test]
fn an_address_that_many_share_stays_until_the_last_has_left() {
    let mut world = quiet_cluster();
    let sessions = Vec::from_iter((0..60).map(|version| world.publish(version % 3, version)));
    for (version, session) in (0..60).zip(sessions).rev() {
        assert_eq!(world.listed(0), [guest(version)]);
        world.withdraw(version % 3, session);
    }
    assert_eq!(world.listed(0), []);
}

#[test]
fn a_deregistration_before_the_redo_ends_what_was_left_on_a_dead_node_but_not_on_a_live_one() {
    let mut world = quiet_cluster();
    world.publish(2, 1);
    for (is_dead, expected) in [(false, vec![guest(1)]), (true, vec![])] {
        if is_dead {
            world.crash(2, 0);
        }
        let session = world.open(1);
        world.withdraw(1, session);
        world.wait(secs(6));
        assert_eq!(world.listed(0), expected);
    }
}

#[test]
fn a_pause_longer_than_any_retraction_brings_no_lease_back() {
    let mut world = quiet_cluster();
    let patient = Metadata::new(&mut [("preserved.ip.delete.timeout", "80000")]).unwrap();
    world.command(
        2,
        request::Register { service: service_of(GUEST), instance: instance_of(GUEST, 1, patient) },
    );
    world.pause(2, true);
    world
        .command(1, Command::Deregister { service: service_of(GUEST), address: address_of(GUEST) });
    world.wait(secs(400));
    for second in 0..150 {
        // The node pauses once more, near the end of the time for which it is muted.
        world.pause(2, (25..28).contains(&second));
        world.wait(secs(1));
        assert_eq!(world.listed(0), [], "{second} s after the pause");
    }
    assert_eq!(world.listed(2), []);
}

#[test]
fn a_retraction_outlasts_a_pause_that_puts_off_the_purge_of_what_it_covers() {
    for told in [0, 1] {
        let mut world = quiet_cluster();
        let service = service_of(GUEST);
        let address = address_of(GUEST);
        world.command(2, request::Register { service: service.clone(), instance: guest(1) });
        world.crash(2, 0);
        world.command(told, Command::Deregister { service, address });
        world.pause_unlinked(0, secs(700));
        for second in 0..60 {
            assert_eq!(world.listed(0), [], "{second} s after the pause, with node {told} told");
            world.wait(secs(1));
        }
    }
}

#[test]
fn a_restart_soon_after_long_pauses_brings_nothing_back_and_a_later_one_has_a_journal() {
    let mut world = quiet_cluster();
    let service = service_of(GUEST);
    let address = address_of(GUEST);
    let patient = Metadata::new(&mut [("preserved.ip.delete.timeout", "80000")]).unwrap();
    let instance = instance_of(GUEST, 1, patient);
    world.command(2, request::Register { service: service.clone(), instance });
    world.network.cuts.extend([(0, 2), (1, 2)]);
    world.command(1, Command::Deregister { service, address });
    for span in [secs(700), secs(60)] {
        world.pause_unlinked(2, span);
        world.wait(secs(10));
    }
    world.crash(2, 0);
    world.start(2);
    for second in 0..60 {
        world.wait(secs(1));
        assert_eq!([0, 2].map(|node| world.listed(node)), [[], []], "{second} s after the restart");
    }

    world.pause_unlinked(2, secs(700));
    world.wait(secs(40));
    world.publish(2, 2);
    (0..3).for_each(|node| world.crash(node, 0));
    world.start(2);
    assert_eq!(world.listed(2), [guest(2)]);
}

#[test]
fn a_node_that_was_paused_for_long_drops_all_that_went_with_a_peer_meanwhile() {
    let mut world = quiet_cluster();
    let services = Vec::from_iter((0..40).map(|n| format!("s{n}").parse::<ServiceKey>().unwrap()));
    let session = world.open(2);
    let now = world.now;
    for service in &services {
        let instances = [guest(1)].into_iter().collect();
        let publish = request::Publish { session, service: service.clone(), instances };
        world.process_of(2).unwrap().call(service, publish, now);
    }
    let count_listed = |world: &mut World| {
        let now = world.now;
        let process = world.process_of(0).unwrap();
        let found = services.iter().map(|service| {
            let lookup = request::Lookup { service: service.clone(), address: address_of(GUEST) };
            process.call(service, lookup, now)
        });
        found.filter(|reply| matches!(reply, Some(Reply::Lookup(Lookup::Found(_))))).count()
    };
    world.run_node(2);
    world.wait(secs(1));
    assert_eq!(count_listed(&mut world), services.len());

    world.pause(0, true);
    world.crash(2, 0);
    world.wait(secs(700));
    world.pause(0, false);
    world.wait(secs(40));
    assert_eq!(count_listed(&mut world), 0);
}

#[test]
fn time_in_which_a_starting_node_could_not_listen_is_not_time_without_peers() {
    let mut world = quiet_cluster();
    world.crash(2, 0);
    world.network.cuts.extend([(0, 2), (1, 2)]);
    world.start(2);
    world.pause(2, true);
    world.wait(secs(10));
    world.pause(2, false);
    for (wait, is_ready) in [(ms(2500), false), (ms(1000), true)] {
        world.wait(wait);
        assert_eq!(world.process_of(2).unwrap().is_ready(), is_ready);
    }
}

#[test]
fn a_client_that_leaves_a_stuttering_node_has_its_grace_period() {
    let mut world = quiet_cluster();
    let session = world.publish(0, 1);
    for (is_paused, span) in [(true, secs(6)), (false, secs(2)), (true, secs(2))] {
        world.pause(0, is_paused);
        world.wait(span);
    }
    world.pause(0, false);
    world.command(0, Command::Disconnect { session, close_reason: CloseReason::Closed });
    world.wait(secs(29));
    assert_eq!(world.listed(1), [guest(1)]);
}

#[test]
fn the_survivors_record_what_went_with_a_node() {
    let mut world = quiet_cluster();
    world.publish(2, 1);
    world.crash(2, 0);
    world.wait(secs(40));
    let query = Query {
        namespace: None,
        group: None,
        service: Some(service_of(GUEST)),
        address: Some(address_of(GUEST)),
        kinds: Vec::new(),
        time_us: 0..u64::MAX,
        order: Order::OldestFirst,
        limit: 9,
    };
    let reply = world.command(0, Inquiry::new(move |shard, _| shard.history(&query)));
    let excerpt = Box::<Excerpt>::from_reply(reply.unwrap()).unwrap();
    let story = excerpt.events.iter().map(|event| (event.kind, event.reason));
    assert_eq!(Vec::from_iter(story), [(EventKind::DeregisterInstance, Reason::NodeLost)]);
}
