//! The open connections to peers, and the passing of frames between them and the shards.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use rollcall_core::model::Origin;
use rollcall_core::replication::LinkEvent;
use rollcall_core::runtime::LinkPort;
use tokio::sync::watch;

use super::stream::{LinkError, Outlet};
use crate::{Endpoint, Member, NodeState, Report};

#[derive(Debug)]
pub(super) struct Mesh {
    pub(super) state: Arc<NodeState>,
    port: RefCell<LinkPort>,
    /// The list of members, each with the node that last answered there.
    members: RefCell<BTreeMap<Endpoint, Option<u32>>>,
    peers: RefCell<BTreeMap<Origin, Peer>>,
    /// How many connections are open.
    open: watch::Sender<usize>,
}

#[derive(Debug)]
struct Peer {
    /// As it gives it.
    address: Endpoint,
    report: Report,
    reported_at: Instant,
    /// Usually two, as both ends dial. Frames go out on the oldest, which keeps them in order.
    connections: Vec<(usize, Option<Outlet>)>,
}

impl Mesh {
    pub(super) fn new(port: LinkPort, state: Arc<NodeState>) -> Self {
        let (members, peers, open) = Default::default();
        Self { state, port: RefCell::new(port), members, peers, open }
    }

    /// Moves frames both ways. Never ready.
    pub(super) fn poll_turn(&self, cx: &Context) -> Poll<()> {
        let peers = self.peers.borrow();
        self.port.borrow_mut().poll_turn(cx, |to, frame| {
            for (_, peer) in peers.iter().filter(|(origin, _)| to.is_none_or(|to| to == **origin)) {
                if let Some((_, Some(outlet))) = peer.connections.first() {
                    outlet.send(frame.clone());
                }
            }
        })
    }

    pub(super) fn set_members(&self, list: &[Endpoint]) {
        self.members.replace_with(|before| {
            list.iter().map(|one| (one.clone(), before.remove(one).flatten())).collect()
        });
        self.count_members();
    }

    pub(super) fn add(
        &self,
        id: usize,
        address: Endpoint,
        dialed: Option<&Endpoint>,
        report: Report,
        outlet: Outlet,
    ) -> Result<(), LinkError> {
        let (origin, own) = (report.origin, self.state.origin);
        if origin != own && origin.node == own.node {
            return Err(LinkError::Twin);
        }
        self.members
            .borrow_mut()
            .entry(dialed.unwrap_or(&address).clone())
            .and_modify(|node| *node = Some(origin.node));
        if origin == own {
            self.count_members();
            return Err(LinkError::Itself);
        }
        let mut peers = self.peers.borrow_mut();
        let peer = peers.entry(origin).or_insert_with(|| {
            tracing::info!(peer = %address, "a peer has connected");
            self.deliver(&LinkEvent::Connected(origin));
            Peer { address, report, reported_at: Instant::now(), connections: Vec::new() }
        });
        peer.connections.push((id, Some(outlet)));
        drop(peers);
        self.open.send_modify(|open| *open += 1);
        self.count_members();
        Ok(())
    }

    pub(super) fn update(&self, report: Report) {
        self.peers
            .borrow_mut()
            .entry(report.origin)
            .and_modify(|peer| (peer.report, peer.reported_at) = (report, Instant::now()));
        self.publish();
    }

    pub(super) fn remove(&self, id: usize, why: &LinkError) {
        self.peers.borrow_mut().retain(|_, peer| {
            if peer.connections.extract_if(.., |(other, _)| *other == id).count() > 0 {
                self.open.send_modify(|open| *open -= 1);
            }
            if peer.connections.is_empty() {
                tracing::info!(peer = %peer.address, %why, "a peer has disconnected");
            }
            !peer.connections.is_empty()
        });
        self.publish();
    }

    pub(super) fn deliver_frame(&self, from: Origin, frame: Bytes) {
        self.deliver(&LinkEvent::Frame { from, frame });
    }

    /// Sends the shards' last frames, and waits until the peers have them.
    pub(super) async fn finish(&self) {
        let _ = poll_fn(|cx| Poll::Ready(self.poll_turn(cx))).await;
        self.peers
            .borrow_mut()
            .values_mut()
            .flat_map(|peer| &mut peer.connections)
            .for_each(|(_, outlet)| *outlet = None);
        let _ = self.open.subscribe().wait_for(|&open| open == 0).await;
    }

    fn deliver(&self, event: &LinkEvent) {
        if let Err(error) = self.port.borrow_mut().deliver(event) {
            tracing::warn!(%error, "ignoring a frame from a peer");
        }
    }

    /// Tells the shards how large the cluster is. Two names for one node count once.
    fn count_members(&self) {
        let members = self.members.borrow();
        let named =
            BTreeSet::from_iter(members.values().flatten().chain([&self.state.origin.node])).len();
        self.deliver(&LinkEvent::Members(
            named + members.values().filter(|node| node.is_none()).count(),
        ));
        self.publish();
    }

    fn publish(&self) {
        let (members, peers) = (self.members.borrow(), self.peers.borrow());
        // A node that has just restarted is there twice, until its old connections time out.
        let by_node = |node| {
            peers
                .values()
                .filter(|peer| peer.report.origin.node == node)
                .max_by_key(|peer| peer.reported_at)
        };
        let listed = members.iter().filter(|(_, node)| **node != Some(self.state.origin.node));
        let listed = listed.map(|(address, node)| Member {
            address: address.clone(),
            is_listed: true,
            node: *node,
            report: node.and_then(by_node).map(|peer| peer.report),
        });
        let unlisted = peers
            .values()
            .filter(|peer| !members.values().any(|node| *node == Some(peer.report.origin.node)));
        let unlisted = unlisted.map(|peer| Member {
            address: peer.address.clone(),
            is_listed: false,
            node: Some(peer.report.origin.node),
            report: Some(peer.report),
        });
        let link = |origin: &Origin| {
            let (_, outlet) = by_node(origin.node)?.connections.first()?;
            Some((origin.node, outlet.as_ref()?.connection.clone()))
        };
        self.state.calls.set_links(peers.keys().filter_map(link).collect());
        self.state.peers.send_replace(listed.chain(unlisted).collect());
    }
}
