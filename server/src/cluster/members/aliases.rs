//! Finds the entries of a `cluster.conf` that name the same node.
//!
//! Nacos adds its own address to a file that lists it by host name, so such files are common.
//! A quorum is a majority of nodes, so each node must be counted once.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use rollcall_wire::Endpoint;

/// An entry of the file, and the addresses that it stands for.
#[derive(Clone, Debug)]
pub(super) struct Resolved {
    pub(super) entry: Endpoint,
    /// Empty while the name does not resolve.
    pub(super) addresses: BTreeSet<SocketAddr>,
}

impl Resolved {
    pub(super) async fn look_up(entry: &Endpoint) -> Self {
        let found = tokio::net::lookup_host(entry.http()).await;
        Self { entry: entry.clone(), addresses: found.into_iter().flatten().collect() }
    }

    fn is_name(&self) -> bool {
        self.entry.host().parse::<IpAddr>().is_err()
    }

    fn overlaps(&self, other: &Self) -> bool {
        !self.addresses.is_disjoint(&other.addresses)
    }

    /// Whether this entry is another name for `own`, which is the entry of the node that is asking.
    pub(super) fn is_alias_of(&self, own: &Self) -> bool {
        self.entry == own.entry || self.overlaps(own) || self.is_local_name_for(own)
    }

    /// Whether this entry is a name for `own` that resolves to loopback on this host. Debian, for
    /// example, resolves a host's own name to 127.0.1.1. If this node is not listed on loopback
    /// then no other member can be, so such a name must be this node's.
    pub(super) fn is_local_name_for(&self, own: &Self) -> bool {
        let is_loopback = |address: &SocketAddr| address.ip().is_loopback();
        self.is_name()
            && self.entry.http().1 == own.entry.http().1
            && !self.addresses.is_empty()
            && self.addresses.iter().all(is_loopback)
            && !own.addresses.is_empty()
            && !own.addresses.iter().any(is_loopback)
    }
}

/// Returns one entry for each node. A name wins over an address, because a node keeps its name when
/// it moves.
pub(super) fn distinct(entries: &[Resolved]) -> Vec<&Resolved> {
    let mut candidates = Vec::from_iter(entries.iter().filter(|entry| !is_pool(entry, entries)));
    candidates.sort_by_key(|candidate| !candidate.is_name());
    let mut nodes: Vec<&Resolved> = Vec::new();
    for candidate in candidates {
        if !nodes.iter().any(|node| node.overlaps(candidate)) {
            nodes.push(candidate);
        }
    }
    nodes.sort_by_key(|node| &node.entry);
    nodes
}

/// Whether `entry` stands for several listed nodes, as a round-robin name does. Such an entry is
/// ignored, or it would make those nodes count as one.
fn is_pool(entry: &Resolved, entries: &[Resolved]) -> bool {
    let is_part =
        |other: &&Resolved| other.overlaps(entry) && other.addresses.is_subset(&entry.addresses);
    let parts = Vec::from_iter(entries.iter().filter(is_part));
    parts.iter().any(|a| parts.iter().any(|b| !a.overlaps(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `host=ip,ip`, or an IP address alone.
    fn resolved(text: &str) -> Resolved {
        let (host, ips) = text.split_once('=').unwrap_or((text, text));
        let ips = ips.split_terminator(',').map(|ip| ip.parse::<IpAddr>().unwrap());
        let addresses = ips.map(|ip| (ip, Endpoint::DEFAULT_PORT).into()).collect();
        Resolved { entry: host.parse().unwrap(), addresses }
    }

    #[test]
    fn each_node_is_listed_once() {
        for (entries, expected) in [
            ("127.0.0.1 a=127.0.0.1,::1 b=127.0.0.2", "a b"),
            ("127.0.0.1 a= b=", "127.0.0.1 a b"),
            ("a=127.0.0.1 a.localhost=127.0.0.1", "a"),
            ("127.0.0.1 127.0.0.2 all=127.0.0.1,127.0.0.2", "127.0.0.1 127.0.0.2"),
            ("a=127.0.0.1 all=127.0.0.1,127.0.0.2 b=127.0.0.2", "a b"),
        ] {
            let entries = Vec::from_iter(entries.split(' ').map(resolved));
            let hosts = distinct(&entries).into_iter().map(|node| node.entry.host());
            assert_eq!(Vec::from_iter(hosts).join(" "), expected);
        }
    }

    #[test]
    fn a_name_on_loopback_is_the_node_itself_unless_the_cluster_is_on_loopback() {
        let name = resolved("a=127.0.1.1");
        assert!(name.is_alias_of(&resolved("192.0.2.1")));
        assert!(!name.is_alias_of(&resolved("127.0.0.2")));
    }
}
