//! Durable data in a node's shards: persistent instances, overlays, thresholds and switches.

use rollcall_core::durable::{Rejection, Row, Tables, Verdict, Write, read_rows, write_rows};
use rollcall_core::shard::{CloseReason, Command, Reply, Shard, request};
use rollcall_core::store::OVERLAY_LIFE;
use rollcall_model::{
    Filter, Group, Instance, InstanceSpec, Metadata, OverlayEdit, ServiceKey, ServiceSettings,
    Switch,
};

use crate::harness::{Node, address, instance, ms, service, session};

/// A node whose log commits at once.
struct Logged {
    node: Node,
    tables: Tables,
}

impl Logged {
    fn new() -> Self {
        Self { node: Node::new(2), tables: Tables::default() }
    }

    fn write(&mut self, write: Write) -> Verdict {
        // Pass the write through JSON, as if it had been read from the disk.
        let stored = serde_json::to_string(&[write]).unwrap();
        let [write] = serde_json::from_str(&stored).unwrap();
        let verdict = self.tables.apply(write);
        self.publish();
        verdict
    }

    fn publish(&mut self) {
        let changes = self.tables.take_changes();
        for (service, fact) in changes.facts {
            self.node.call(&service.clone(), Command::Facts(vec![(service, fact)]));
        }
        changes.switches.map(|switches| self.node.call_all(&Command::Switches(switches.into())));
    }

    fn edit(&mut self, service: &ServiceKey, port: u16, edit: OverlayEdit) -> Verdict {
        self.write(Write::EditOverlays {
            service: service.clone(),
            addresses: vec![address(port)],
            edit,
        })
    }

    fn expired(&mut self) -> Vec<Write> {
        self.node.inquire(Shard::expired_overlays).concat()
    }
}

const DISABLE: OverlayEdit =
    OverlayEdit::Patch { weight: None, enabled: Some(false), metadata: None };

fn metadata(entries: &[(&str, &str)]) -> Metadata {
    Metadata::new(&mut entries.to_vec()).unwrap()
}

fn register(service: &ServiceKey, instance: Instance) -> Write {
    Write::Register { service: service.clone(), instance }
}

fn threshold(service: &ServiceKey, share: f32) -> Write {
    let settings =
        ServiceSettings { protect_threshold: share.try_into().unwrap(), ..Default::default() };
    Write::UpdateService { service: service.clone(), ephemeral: true, settings }
}

#[test]
fn a_disabled_instance_stays_disabled_until_it_has_been_gone_for_a_minute() {
    let mut logged = Logged::new();
    let pay = service("pay");
    logged.node.publish(1, &pay, &[instance(80, 1.0)]);
    logged.edit(&pay, 80, DISABLE).unwrap();
    logged.node.subscribe(9, &pay, Filter::default());
    for client in 1..4 {
        logged.node.call(
            &pay,
            Command::Disconnect { session: session(client), close_reason: CloseReason::Closed },
        );
        logged.node.wait(OVERLAY_LIFE - ms(1));
        assert!(logged.expired().is_empty());
        logged.node.publish(client + 1, &pay, &[instance(80, client as f64)]);
    }
    logged.node.wait(10 * OVERLAY_LIFE);
    assert!(logged.expired().is_empty());
    assert!(logged.node.pushes.iter().all(|(_, push)| push.list.content.instances().is_empty()));

    logged.node.publish(4, &pay, &[]);
    logged.node.wait(OVERLAY_LIFE);
    let [expiry] = &logged.expired()[..] else { panic!() };
    // An operator's edit that overtakes the expiry stays.
    logged.edit(&pay, 80, OverlayEdit::AddMetadata(metadata(&[("why", "repairs")]))).unwrap();
    logged.write(expiry.clone()).unwrap();
    assert!(logged.tables.rows().len() == 1 && logged.expired().is_empty());

    logged.node.wait(OVERLAY_LIFE);
    logged.expired().into_iter().for_each(|expiry| logged.write(expiry).unwrap());
    logged.node.publish(4, &pay, &[instance(80, 1.0)]);
    assert_eq!(logged.node.listed(&pay), [instance(80, 1.0)]);
}

#[test]
fn an_overlay_changes_only_what_it_names() {
    let mut logged = Logged::new();
    let pay = service("pay");
    let with = |entries| InstanceSpec {
        weight: 7.0,
        metadata: metadata(entries),
        ..InstanceSpec::at(address(80))
    };
    logged.node.register(&pay, with(&[("a", "1"), ("b", "1")]).validate().unwrap());
    logged.edit(&pay, 80, OverlayEdit::AddMetadata(metadata(&[("b", "2"), ("c", "2")]))).unwrap();
    assert_eq!(
        logged.node.listed(&pay),
        [with(&[("a", "1"), ("b", "2"), ("c", "2")]).validate().unwrap()]
    );
    logged.edit(&pay, 80, OverlayEdit::RemoveMetadata(metadata(&[("a", ""), ("b", "")]))).unwrap();
    assert_eq!(
        logged.node.listed(&pay),
        [with(&[("a", "1"), ("b", "1"), ("c", "2")]).validate().unwrap()]
    );

    let large = "x".repeat(40_000);
    logged.edit(&pay, 80, OverlayEdit::AddMetadata(metadata(&[("d", &large)]))).unwrap();
    let refusal = logged.edit(&pay, 80, OverlayEdit::AddMetadata(metadata(&[("e", &large)])));
    assert!(matches!(refusal, Err(Rejection::Invalid(why)) if why.contains("65536")));
}

#[test]
fn an_overlays_timeouts_beat_the_registered_ones() {
    let mut logged = Logged::new();
    let pay = service("pay");
    let timeouts = |millis| {
        let keys = ["preserved.heart.beat.timeout", "preserved.ip.delete.timeout"];
        OverlayEdit::AddMetadata(metadata(&keys.map(|key| (key, millis))))
    };
    [80, 81].into_iter().for_each(|port| logged.node.register(&pay, instance(port, 1.0)));
    logged.edit(&pay, 80, timeouts("6000")).unwrap();
    logged.edit(&pay, 81, timeouts("90000")).unwrap();
    let counts = [5_900, 300, 83_000, 1_000].map(|millis| {
        logged.node.wait(ms(millis));
        logged.node.listed(&pay).iter().filter(|one| one.is_healthy()).count()
    });
    assert_eq!(counts, [2, 1, 1, 0]);
}

#[test]
fn a_threshold_shows_in_pushes_as_soon_as_it_is_set() {
    let mut logged = Logged::new();
    let db = service("db");
    logged.write(register(&db, instance(1, 1.0))).unwrap();
    logged.write(register(&db, instance(2, 1.0).with_health(false))).unwrap();
    logged.node.subscribe(9, &db, Filter::default());
    logged.node.wait(ms(500));
    let pushed = [0.5, 0.4].map(|share| {
        logged.write(threshold(&db, share)).unwrap();
        let content = &logged.node.pushes.last().unwrap().1.list.content;
        (content.is_protected(), content.instances()[1].is_healthy())
    });
    assert_eq!(pushed, [(true, true), (false, false)]);
    logged.write(threshold(&db, 0.9)).unwrap();
    let healthy = logged.node.query(&db, Filter::new("", true).unwrap()).content;
    assert_eq!((healthy.is_protected(), healthy.instances().len()), (false, 1));
}

#[test]
fn a_service_takes_one_kind_and_a_record_keeps_it_listed() {
    let mut logged = Logged::new();
    let db = service("db");
    let create = Write::CreateService {
        service: db.clone(),
        ephemeral: false,
        settings: Default::default(),
    };
    logged.write(create.clone()).unwrap();
    assert_eq!(logged.write(create), Err(Rejection::ServiceExists(db.clone())));
    logged.node.wait(ms(600_000));
    let total = |node: &mut Node| node.services(Group::of(&db), 0, 10).total;
    assert_eq!(total(&mut logged.node), 1);

    let lease = request::Register { service: db.clone(), instance: instance(1, 1.0) };
    assert!(matches!(logged.node.call(&db, lease.clone()), Reply::Persistent(_)));
    logged.write(register(&db, instance(1, 1.0))).unwrap();
    assert_eq!(
        logged.write(Write::DeleteService(db.clone())),
        Err(Rejection::ServiceNotEmpty(db.clone()))
    );
    logged.write(Write::Deregister { service: db.clone(), address: address(1) }).unwrap();
    logged.write(Write::DeleteService(db.clone())).unwrap();
    assert_eq!(total(&mut logged.node), 0);
    assert!(matches!(logged.node.call(&db, lease), Reply::Done));
}

#[test]
fn switches_hold_back_expiry_and_pushes_without_losing_either() {
    let mut logged = Logged::new();
    let pay = service("pay");
    logged.node.subscribe(9, &pay, Filter::default());
    for on in [Switch::HealthChecks, Switch::Pushes] {
        logged.write(Write::Switch(on(false))).unwrap();
    }
    logged.node.register(&pay, instance(80, 1.0));
    logged.node.wait(ms(100_000));
    assert_eq!((logged.node.listed(&pay), logged.node.pushes.len()), (vec![instance(80, 1.0)], 0));

    for on in [Switch::HealthChecks, Switch::Pushes] {
        logged.write(Write::Switch(on(true))).unwrap();
    }
    logged.node.wait(ms(14_900));
    assert_eq!(logged.node.pushes.last().unwrap().1.list.content.instances(), [instance(80, 1.0)]);
    logged.node.wait(ms(15_300));
    assert_eq!(logged.node.pushes.last().unwrap().1.list.content.instances(), []);
}

fn random_write(random: &mut fastrand::Rng) -> Write {
    let service = service(["a", "b", "c"][random.usize(..3)]);
    let port = random.u16(..4);
    let value = ["1", "\"雪\n", ""][random.usize(..3)];
    let edit = match random.u8(..10) {
        0..3 => return register(&service, instance(port, random.f64()).with_health(random.bool())),
        3 => return Write::Deregister { service, address: address(port) },
        4 => return threshold(&service, random.f32()),
        5 => return Write::DeleteService(service),
        6 => OverlayEdit::Patch {
            weight: random.f64().try_into().ok(),
            enabled: Some(random.bool()),
            metadata: None,
        },
        7 => OverlayEdit::AddMetadata(metadata(&[(value, value)])),
        8 => OverlayEdit::RemoveMetadata(metadata(&[(value, "")])),
        _ => DISABLE,
    };
    Write::EditOverlays { service, addresses: vec![address(port)], edit }
}

#[test]
fn a_node_that_takes_a_snapshot_lists_what_one_that_took_every_write_does() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut nodes = [Logged::new(), Logged::new()];
        for logged in &mut nodes {
            logged.node.publish(1, &service("a"), &[instance(1, 1.0), instance(2, 1.0)]);
            (0..random.u8(..40)).for_each(|_| drop(logged.write(random_write(&mut random))));
        }
        let [leader, follower] = &mut nodes;
        let mut snapshot = Vec::new();
        let mut tables = Tables::default();
        write_rows(&leader.tables.rows(), &mut snapshot).unwrap();
        let rows: Vec<Row> =
            read_rows(str::from_utf8(&snapshot).unwrap()).map(Result::unwrap).collect();
        rows.into_iter().for_each(|row| tables.put(row).unwrap());
        follower.tables.replace(tables);
        follower.publish();

        assert_eq!(follower.tables.rows(), leader.tables.rows(), "seed {seed}");
        for service in ["a", "b", "c"].map(service) {
            assert_eq!(follower.node.listed(&service), leader.node.listed(&service), "seed {seed}");
        }
    }
}

#[test]
fn an_emptied_service_is_still_shown_as_persistent() {
    let mut logged = Logged::new();
    let db = service("db");
    logged.write(register(&db, instance(1, 1.0))).unwrap();
    logged.write(Write::Deregister { service: db.clone(), address: address(1) }).unwrap();
    let outline =
        logged.node.inquire(move |shard, _| shard.outline(&db)).into_iter().flatten().next();
    assert!(matches!(outline, Some(outline) if !outline.ephemeral));
}
