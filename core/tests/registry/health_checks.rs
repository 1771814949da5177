//! The schedule of health checks, on a fake clock.

use std::collections::BTreeMap;
use std::time::Duration;

use rollcall_core::durable::{Tables, Write};
use rollcall_core::health_check::{CheckSchedule, Finding};
use rollcall_core::time::Moment;
use rollcall_model::{Checker, ClusterSettings, Switches};

use crate::harness::{address, instance, ms, service};

const UP: Finding = Finding::Up(Duration::from_millis(1));

/// Nodes that share one log.
struct Cluster {
    tables: Tables,
    nodes: BTreeMap<u32, CheckSchedule>,
    now: Moment,
    /// For each port, how often its health has been set, and the latest value.
    health: BTreeMap<u16, (usize, bool)>,
}

impl Cluster {
    fn new(nodes: u32, instances: u16) -> Self {
        let nodes = (0..nodes).map(|node| (node, CheckSchedule::new(node))).collect();
        let mut cluster =
            Self { tables: Tables::default(), nodes, now: Moment::START, health: BTreeMap::new() };
        cluster.introduce();
        for port in 0..instances {
            cluster
                .write(Write::Register { service: service("db"), instance: instance(port, 1.0) });
        }
        cluster
    }

    fn introduce(&mut self) {
        let all = Vec::from_iter(self.nodes.keys().copied());
        for (node, schedule) in &mut self.nodes {
            schedule
                .set_peers(all.iter().copied().filter(|other| other != node).collect(), self.now);
        }
    }

    fn write(&mut self, write: Write) {
        if let Write::SetHealth { address, healthy, .. } = &write {
            let (count, last) = self.health.entry(address.port()).or_default();
            *count += 1;
            *last = *healthy;
        }
        self.tables.apply(write).unwrap();
        for (service, fact) in self.tables.take_changes().facts {
            self.nodes
                .values_mut()
                .for_each(|schedule| schedule.handle_fact(&service, fact.clone(), self.now));
        }
    }

    /// Runs the next check that any node has due, with `finding` as its result. Returns that node
    /// and the port.
    fn check(&mut self, finding: Finding) -> Option<(u32, u16)> {
        let due = self
            .nodes
            .iter()
            .filter_map(|(node, schedule)| Some((schedule.next_check_at()?, *node)));
        let (at, node) = due.min()?;
        self.now = at;
        let schedule = self.nodes.get_mut(&node).unwrap();
        let check = schedule.poll_check(at).unwrap();
        let port = check.address.port();
        if let Some(write) = schedule.handle_finding(check, finding, &Switches::default(), at) {
            self.write(write);
        }
        Some((node, port))
    }

    /// Finds which node checks each port over the next ten seconds, and asserts that no port is
    /// checked by two.
    fn owners(&mut self) -> BTreeMap<u16, u32> {
        let mut owners = BTreeMap::new();
        let end = self.now + ms(10_000);
        while self.now < end {
            let (node, port) = self.check(UP).unwrap();
            assert_eq!(*owners.entry(port).or_insert(node), node);
        }
        owners
    }
}

#[test]
fn each_instance_is_checked_by_one_node_and_only_a_lost_nodes_share_moves() {
    let mut cluster = Cluster::new(3, 300);
    let before = cluster.owners();
    let share = |node| before.values().filter(|owner| **owner == node).count();
    assert!(before.len() == 300 && (0..3).all(|node| share(node) > 70));

    cluster.nodes.remove(&1);
    cluster.introduce();
    let after = cluster.owners();
    assert!(
        after.len() == 300 && before.iter().all(|(port, node)| *node == 1 || after[port] == *node)
    );
}

#[test]
fn health_changes_after_three_findings_in_a_row_or_one_refusal() {
    use Finding::{Down, Faulty, Slow, Unknown};
    let mut cluster = Cluster::new(1, 1);
    for (findings, expected) in [
        (&[Slow, Faulty, UP, Slow, Unknown, Slow][..], None),
        (&[Faulty], Some((1, false))),
        (&[Down, UP, UP, Slow, UP, UP], Some((1, false))),
        (&[UP], Some((2, true))),
        (&[Down], Some((3, false))),
    ] {
        findings.iter().for_each(|&finding| assert!(cluster.check(finding).is_some()));
        assert_eq!(cluster.health.get(&0).copied(), expected, "{findings:?}");
    }
}

#[test]
fn the_interval_settles_at_the_ends_of_its_range() {
    let mut cluster = Cluster::new(1, 1);
    let intervals = [UP, Finding::Slow].map(|finding| {
        (0..50).for_each(|_| assert!(cluster.check(finding).is_some()));
        cluster.nodes[&0].next_check_at().unwrap().since(cluster.now)
    });
    assert_eq!(intervals, [ms(1000), ms(5000)]);
}

#[test]
fn a_finding_does_not_outlive_its_checker_or_its_instance() {
    let checker = |checker| Write::UpdateCluster {
        service: service("db"),
        ephemeral: false,
        name: "DEFAULT".to_owned().try_into().unwrap(),
        settings: ClusterSettings { checker, check_port: 1, ..Default::default() },
    };
    let gone = Write::Deregister { service: service("db"), address: address(0) };
    for (meanwhile, goes_on) in
        [(checker(Checker::Tcp), true), (checker(Checker::None), false), (gone, false)]
    {
        let mut cluster = Cluster::new(1, 1);
        let later = cluster.now + ms(7000);
        let check = cluster.nodes.get_mut(&0).unwrap().poll_check(later).unwrap();
        cluster.write(meanwhile);
        let schedule = cluster.nodes.get_mut(&0).unwrap();
        assert!(
            schedule.handle_finding(check, Finding::Down, &Switches::default(), later).is_none()
        );
        assert_eq!(schedule.next_check_at().is_some(), goes_on);
    }
}
