//! Decides how the Raft group's members follow the list in `cluster.conf`. These are pure
//! functions, and `maintenance` carries out what they decide.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use openraft::{ChangeMembers, Membership};
use xxhash_rust::xxh3::xxh3_64;

use super::Address;
use crate::cluster::{Member, Report};

/// Returns a hash of the ids of the listed nodes in `all`, if each of them has answered.
pub(super) fn roster(all: &[Member]) -> Option<u64> {
    let nodes = all.iter().filter(|one| one.is_listed).map(|one| one.node);
    let nodes: BTreeSet<u32> = nodes.collect::<Option<_>>()?;
    Some(xxh3_64(&Vec::from_iter(nodes.iter().flat_map(|node| node.to_le_bytes()))))
}

/// The members of a new group, if node `own` is to found one now.
///
/// Founding needs every listed node to be in reach, to have the same list, and to be in no group. A
/// mere majority could be two nodes with new disks, while the third, which has the data, is down.
/// The node with the lowest id does the founding.
pub(super) fn founders(own: u64, all: &[Member]) -> Option<BTreeMap<u64, Address>> {
    let roster = roster(all)?;
    let founder = |member: &Member| {
        let Report { origin, raft, .. } = member.report?;
        (raft.group.is_none() && raft.roster == Some(roster))
            .then(|| (origin.node.into(), member.address.to_string()))
    };
    let founders: BTreeMap<_, _> =
        all.iter().filter(|one| one.is_listed).map(founder).collect::<Option<_>>()?;
    let is_any_in_a_group =
        all.iter().any(|one| one.report.is_some_and(|it| it.raft.group.is_some()));
    let has_lowest_id = founders.keys().next() == Some(&own);
    (founders.len() > 1 && !is_any_in_a_group && has_lowest_id).then_some(founders)
}

/// Compares the size of `group`, this node included, with that of the largest other group among
/// the listed `peers`. A peer that is out of reach counts for the group that it was last in.
pub(super) fn compare_with_rivals(group: u64, peers: &[Member]) -> Ordering {
    let groups = || peers.iter().filter(|peer| peer.is_listed).filter_map(|peer| peer.group);
    let size_of = |wanted| groups().filter(|&one| one == wanted).count();
    let rival = groups().filter(|&other| other != group).map(size_of).max();
    (1 + size_of(group)).cmp(&rival.unwrap_or(0))
}

/// Whether the voters of `current` are a majority of the listed nodes in `all`.
pub(super) fn has_most_listed_nodes(all: &[Member], current: &Membership<u64, Address>) -> bool {
    let listed = all.iter().filter(|member| member.is_listed);
    let voting = listed.clone().filter(|member| {
        let address = Some(&member.address.to_string());
        let is_there = |voter| {
            member.node.map(u64::from) == Some(voter) || current.get_node(&voter) == address
        };
        current.voter_ids().any(is_there)
    });
    2 * voting.count() > listed.count()
}

/// The leader's next change to `current`. `all` starts with the leader itself.
///
/// Any connected node gets the log. A node that is listed and has caught up gets a vote. A voter
/// loses its vote when it is off the list, or when a node with a new disk answers in its place.
pub(super) fn next_change(
    all: &[Member],
    current: &Membership<u64, Address>,
    is_caught_up: impl Fn(u64) -> bool,
) -> Option<ChangeMembers<u64, Address>> {
    let own = all.first()?.report?;
    let is_ours = |report: &Report| report.raft.group.is_none_or(|it| Some(it) == own.raft.group);
    let linked: BTreeMap<u64, (&Member, Report)> = (all.iter())
        .filter_map(|member| {
            member.report.filter(is_ours).map(|it| (it.origin.node.into(), (member, it)))
        })
        .collect();

    let addresses = linked.iter().map(|(&node, (member, _))| (node, member.address.to_string()));
    let new_addresses =
        BTreeMap::from_iter(addresses.filter(|(node, at)| current.get_node(node) != Some(at)));
    if !new_addresses.is_empty() {
        return Some(ChangeMembers::SetNodes(new_addresses));
    }

    let voters = BTreeSet::from_iter(current.voter_ids());
    let is_listed = |node: &u64| {
        all.iter().filter(|member| member.is_listed).any(|member| match member.node {
            Some(answered) => u64::from(answered) == *node,
            None => current.get_node(node) == Some(&member.address.to_string()),
        })
    };
    // Votes are taken away only while the voters agree on the length of the list. So one node's
    // `cluster.conf` that is wrong, or half written, does no harm.
    let do_lists_agree = (linked.iter().filter(|(node, _)| voters.contains(node)))
        .all(|(_, (_, report))| [0, own.raft.members].contains(&report.raft.members));
    let staying = voters
        .iter()
        .filter(|node| is_listed(node) || !do_lists_agree || **node == u64::from(own.origin.node));
    let joining = linked.keys().filter(|node| is_listed(node) && is_caught_up(**node));
    let wanted = BTreeSet::from_iter(staying.chain(joining).copied());
    let has_quorum =
        2 * wanted.iter().filter(|node| linked.contains_key(node)).count() > wanted.len();
    if has_quorum && (wanted != voters || current.get_joint_config().len() > 1) {
        return Some(ChangeMembers::ReplaceAllVoters(wanted));
    }

    let gone = BTreeSet::from_iter(
        current.non_write_voter_ids().filter(|node| !linked.contains_key(node)),
    );
    (!gone.is_empty()).then_some(ChangeMembers::RemoveNodes(gone))
}

#[cfg(test)]
mod tests {
    use rollcall_model::Origin;
    use rollcall_transport::listener::Phase;

    use super::*;
    use crate::cluster::RaftStatus;

    fn address(host: u64) -> Address {
        format!("127.0.0.{host}:8848")
    }

    fn down(host: u64) -> Member {
        Member {
            address: address(host).parse().unwrap(),
            is_listed: true,
            node: None,
            group: None,
            report: None,
        }
    }

    fn up(host: u64, node: u32, group: Option<u64>, members: usize) -> Member {
        let raft = RaftStatus { group, members, ..RaftStatus::default() };
        let origin = Origin { node, run: 0 };
        let report = Report {
            origin,
            phase: Phase::Ready,
            lag: None,
            write_format: 0,
            connections: 0,
            is_shedding: false,
            raft,
        };
        Member::new(down(host).address, report)
    }

    fn ours(node: u32, members: usize) -> Member {
        up(node.into(), node, Some(7), members)
    }

    /// The voters and learners once the leader has nothing left to change.
    fn settle(all: &[Member], voters: &[u64]) -> (Vec<u64>, Vec<u64>) {
        let mut voters = BTreeSet::from_iter(voters.iter().copied());
        let mut nodes = BTreeMap::from_iter(voters.iter().map(|&node| (node, address(node))));
        for _ in 0..5 {
            let current = Membership::new(vec![voters.clone()], nodes.clone()).unwrap();
            match next_change(all, &current, |_| true) {
                None => {
                    return (
                        current.voter_ids().collect(),
                        current.non_write_voter_ids().collect(),
                    );
                }
                Some(ChangeMembers::SetNodes(new)) => nodes.extend(new),
                Some(ChangeMembers::ReplaceAllVoters(new)) => voters = new,
                Some(ChangeMembers::RemoveNodes(gone)) => {
                    nodes.retain(|node, _| !gone.contains(node))
                }
                Some(other) => panic!("{other:?}"),
            }
        }
        panic!("the changes do not end");
    }

    #[test]
    fn voters_follow_the_list() {
        let unlisted = |member| Member { is_listed: false, ..member };
        for (case, all, voters, learners) in [
            ("down", vec![ours(1, 3), ours(2, 3), down(3)], vec![1, 2, 3], vec![]),
            ("new disk", vec![ours(1, 3), ours(2, 3), up(3, 9, None, 3)], vec![1, 2, 9], vec![]),
            ("moved", vec![ours(1, 3), ours(2, 3), up(8, 3, Some(7), 3)], vec![1, 2, 3], vec![]),
            ("removed", vec![ours(1, 2), ours(2, 2)], vec![1, 2], vec![]),
            ("leaving", vec![ours(1, 2), ours(2, 2), unlisted(ours(3, 0))], vec![1, 2], vec![3]),
            ("half a list", vec![ours(1, 1), unlisted(ours(2, 3))], vec![1, 2, 3], vec![]),
            (
                "stranger",
                vec![ours(1, 4), ours(2, 4), down(3), up(4, 4, Some(8), 4)],
                vec![1, 2, 3],
                vec![],
            ),
            (
                "not listed yet",
                vec![ours(1, 3), ours(2, 3), down(3), unlisted(up(4, 4, None, 4))],
                vec![1, 2, 3],
                vec![4],
            ),
        ] {
            assert_eq!(settle(&all, &[1, 2, 3]), (voters, learners), "{case}");
        }
    }

    #[test]
    fn only_the_lowest_node_founds_and_only_when_all_are_new() {
        let meet = |mut all: Vec<Member>| {
            let roster = roster(&all);
            all.iter_mut().flat_map(|one| &mut one.report).for_each(|it| it.raft.roster = roster);
            all
        };
        let new = |node: u32| up(node.into(), node, None, 3);
        let all = meet(vec![new(2), new(1), new(3)]);
        assert_eq!(
            [1, 2, 3].map(|node| founders(node, &all).map(|all| all.len())),
            [Some(3), None, None]
        );
        assert_eq!(founders(1, &meet(vec![new(1), new(2), down(3)])), None);
        assert_eq!(founders(1, &meet(vec![new(1), new(2), ours(3, 3)])), None);
        let other_list = meet(vec![new(3), new(4)]).remove(0);
        assert_eq!(founders(1, &[all[0].clone(), all[1].clone(), other_list]), None);
    }

    #[test]
    fn a_group_is_compared_with_its_largest_rival() {
        let stranger = |node: u32, group| up(node.into(), node, Some(group), 3);
        let compare = |peers: &[Member]| compare_with_rivals(7, peers);
        assert!(compare(&[down(2), down(3)]).is_gt());
        assert!(compare(&[stranger(2, 8), up(3, 3, None, 3)]).is_eq());
        assert!(compare(&[stranger(2, 8), stranger(3, 9), ours(4, 3)]).is_gt());
        let gone = Member { report: None, ..stranger(3, 8) };
        assert!(compare(&[stranger(2, 8), gone]).is_lt());
    }
}
