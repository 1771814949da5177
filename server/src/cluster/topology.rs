//! Which nodes are in reach, and by which way. It is a small path-vector routing protocol.
//!
//! Every node sends each peer a [`Status`] five times a second. A link *works* while statuses cross
//! it both ways. A status names the nodes to which its sender has a working link. If B's status
//! does not name C, then A's next status to B offers A's own route to C, with C's report. So a
//! healthy cluster exchanges no routes, and a cut link is bypassed within a second.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, LocalBoxStream};
use rollcall_model::Origin;
use rollcall_transport::peer::{Link, Membership, PeerRoute, PeerStatus};
use rollcall_wire::Endpoint;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::cluster::{Member, NodeState, Report};

/// A link that has carried no status for this long is taken to be cut. QUIC itself would take 5 s
/// to notice.
const SILENCE_MAX: Duration = Duration::from_millis(500);
/// The most links that a route may have, which is enough to join any seven nodes. When a node dies,
/// the others offer one another ever longer routes to it, and this limit ends that.
const PATH_LINKS_MAX: usize = 6;

/// What a node tells one of its peers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    /// The address that the sender advertises.
    pub(crate) address: Endpoint,
    #[serde(flatten)]
    pub(crate) report: Report,
    /// Whether the receiver's statuses reach the sender.
    #[serde(default)]
    hears_receiver: bool,
    /// The nodes to which the sender has a working link.
    #[serde(default)]
    neighbours: BTreeSet<u32>,
    /// The sender's routes to nodes to which the receiver has no working link.
    #[serde(default)]
    offers: Vec<Destination>,
}

/// A node that is in reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Destination {
    address: Endpoint,
    report: Report,
    /// The ids of the nodes on the route, ending with the destination's own.
    path: Vec<u32>,
}

/// One run of a node, to which there is a connection.
#[derive(Debug)]
struct Peer {
    link: Arc<dyn Link>,
    status: Status,
    heard_at: Instant,
}

impl Peer {
    fn is_heard(&self) -> bool {
        self.heard_at.elapsed() < SILENCE_MAX
    }

    fn link_works(&self) -> bool {
        self.is_heard() && self.status.hears_receiver
    }

    fn as_destination(&self) -> Destination {
        let Status { address, report, .. } = &self.status;
        Destination { address: address.clone(), report: *report, path: vec![report.origin.node] }
    }
}

/// What is remembered of the node that last answered at a listed address.
#[derive(Clone, Copy, Debug)]
struct Occupant {
    node: u32,
    group: Option<u64>,
}

/// Keeps [`NodeState::peers`] and the routes of [`NodeState::rpc`] up to date.
#[derive(Debug)]
pub(crate) struct Topology {
    state: Arc<NodeState>,
    /// The list of members, without this node's own entry.
    listed: BTreeMap<Endpoint, Option<Occupant>>,
    peers: BTreeMap<Origin, Peer>,
    /// The shortest way over working links to each node that has one.
    destinations: BTreeMap<u32, Destination>,
    news: watch::Sender<()>,
}

impl Topology {
    pub(crate) fn new(state: Arc<NodeState>) -> Self {
        Self {
            state,
            listed: BTreeMap::new(),
            peers: BTreeMap::new(),
            destinations: BTreeMap::new(),
            news: watch::Sender::default(),
        }
    }

    /// Returns a channel that is notified when peers should get a status at once, before the next
    /// one is due.
    pub(crate) fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    fn find_destinations(&self) -> BTreeMap<u32, Destination> {
        let mut shortest = BTreeMap::<u32, Destination>::new();
        for (node, peer) in self.latest_runs().into_iter().filter(|(_, peer)| peer.link_works()) {
            let offers = peer.status.offers.iter().map(|offer| Destination {
                path: [&[node][..], &offer.path].concat(),
                ..offer.clone()
            });
            for found in offers.chain([peer.as_destination()]) {
                let target = found.report.origin.node;
                if shortest.get(&target).is_none_or(|known| found.path.len() < known.path.len()) {
                    shortest.insert(target, found);
                }
            }
        }
        shortest
    }

    /// Returns the run of each node that was heard last. A node that has just restarted is a peer
    /// twice, until its old connections time out.
    fn latest_runs(&self) -> BTreeMap<u32, &Peer> {
        let mut oldest_first = Vec::from_iter(&self.peers);
        oldest_first.sort_by_key(|(_, peer)| peer.heard_at);
        oldest_first.into_iter().map(|(origin, peer)| (origin.node, peer)).collect()
    }

    /// Notes which node is at `address`, if that address is listed.
    fn note_occupant(&mut self, address: &Endpoint, report: &Report) {
        if let Some(occupant) = self.listed.get_mut(address) {
            *occupant = Some(Occupant { node: report.origin.node, group: report.raft.group });
        }
    }

    fn publish_members(&mut self, in_reach: &BTreeMap<u32, Destination>) {
        for (node, Destination { address, report, .. }) in in_reach {
            // Only a node with a working route is recorded at its address. A silent node may have
            // been replaced there by one with a new disk, and so a new id.
            if self.destinations.contains_key(node) {
                self.note_occupant(address, report);
            }
            for occupant in self.listed.values_mut().flatten().filter(|one| one.node == *node) {
                occupant.group = report.raft.group;
            }
        }

        let mut members = Vec::from_iter(self.listed_nodes().map(|(address, occupant)| Member {
            address: address.clone(),
            is_listed: true,
            node: occupant.map(|occupant| occupant.node),
            group: occupant.and_then(|occupant| occupant.group),
            report: occupant.and_then(|occupant| Some(in_reach.get(&occupant.node)?.report)),
        }));
        for (node, Destination { address, report, .. }) in in_reach {
            if !members.iter().any(|member| member.node == Some(*node)) {
                members.push(Member { is_listed: false, ..Member::new(address.clone(), *report) });
            }
        }
        self.state.set_peers(members);
    }

    /// Returns the entries of the list, one for each peer. An entry is left out if it has turned
    /// out to name this node, or the same node as an earlier entry.
    fn listed_nodes(&self) -> impl Iterator<Item = (&Endpoint, Option<Occupant>)> {
        let mut seen = BTreeSet::from([self.state.origin.node]);
        let entries = self.listed.iter().map(|(address, occupant)| (address, *occupant));
        entries.filter(move |(_, occupant)| occupant.is_none_or(|one| seen.insert(one.node)))
    }
}

impl Membership for Topology {
    type Status = Status;

    fn origin(&self) -> Origin {
        self.state.origin
    }

    fn set_members(&mut self, list: &[Endpoint]) {
        let mut before = std::mem::take(&mut self.listed);
        self.listed = list.iter().map(|one| (one.clone(), before.remove(one).flatten())).collect();
        self.review();
    }

    fn set_occupant(&mut self, address: &Endpoint, status: &Status) {
        self.note_occupant(address, &status.report);
    }

    fn member_count(&self) -> usize {
        1 + self.listed_nodes().count()
    }

    fn handle_status(&mut self, status: Status, link: Arc<dyn Link>) {
        let origin = status.report.origin;
        let is_news = self.peers.get(&origin).is_none_or(|before| {
            !before.is_heard() || before.status.neighbours != status.neighbours
        });
        self.peers.insert(origin, Peer { link, status, heard_at: Instant::now() });
        self.review();
        if is_news {
            self.news.send_replace(());
        }
    }

    fn remove(&mut self, origin: Origin) {
        self.peers.remove(&origin);
        self.review();
    }

    fn status_for(&self, receiver: Option<Origin>) -> Status {
        let peer = receiver.and_then(|origin| self.peers.get(&origin));
        let is_of_use = |(node, destination): &(&u32, &Destination)| {
            peer.is_some_and(|Peer { status, .. }| {
                !status.neighbours.contains(node)
                    && !destination.path.contains(&status.report.origin.node)
                    && destination.path.len() < PATH_LINKS_MAX
            })
        };
        let neighbours = self.destinations.iter().filter(|(_, one)| one.path.len() == 1);
        Status {
            address: self.state.address.clone(),
            report: self.state.report(),
            hears_receiver: peer.is_some_and(Peer::is_heard),
            neighbours: neighbours.map(|(node, _)| *node).collect(),
            offers: self.destinations.iter().filter(is_of_use).map(|(_, it)| it.clone()).collect(),
        }
    }

    fn review(&mut self) {
        let destinations = self.find_destinations();
        let paths = |all: &BTreeMap<u32, Destination>| {
            Vec::from_iter(all.values().map(|destination| destination.path.clone()))
        };
        if paths(&destinations) != paths(&self.destinations) {
            self.news.send_replace(());
        }
        self.destinations = destinations;

        // A link that seems cut may only be slow, so it is still used where there is no other way.
        let peers = self.latest_runs();
        let mut in_reach =
            BTreeMap::from_iter(peers.iter().map(|(node, peer)| (*node, peer.as_destination())));
        in_reach.extend(self.destinations.clone());
        let route = |(node, destination): (&u32, &Destination)| {
            let link = peers.get(destination.path.first()?)?.link.clone();
            Some((*node, PeerRoute { link, path: destination.path.clone() }))
        };
        self.state.rpc.set_routes(in_reach.iter().filter_map(route).collect());
        self.publish_members(&in_reach);
    }

    fn status_changes(&self) -> LocalBoxStream<'static, ()> {
        let mut news = self.news();
        news.mark_changed();
        let watched = (self.state.serving.phases(), self.state.raft.subscribe(), news);
        Box::pin(stream::unfold(watched, async |(mut phase, mut raft, mut news)| {
            tokio::select! {
                _ = phase.changed() => {}
                _ = raft.changed() => {}
                _ = news.changed() => {}
            }
            Some(((), (phase, raft, news)))
        }))
    }
}

impl PeerStatus for Status {
    fn origin(&self) -> Origin {
        self.report.origin
    }

    fn address(&self) -> &Endpoint {
        &self.address
    }
}
