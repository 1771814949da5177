//! The open connections to peers, and the passing of frames between them and the shards.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use rollcall_core::replication::LinkEvent;
use rollcall_core::runtime::LinkPort;
use rollcall_model::Origin;
use rollcall_wire::Endpoint;
use tokio::sync::watch;

use super::stream::{LinkError, Outlet};
use super::{Membership, PeerRpc, PeerStatus, REVIEW_INTERVAL};

#[derive(Debug)]
pub(super) struct Mesh<M> {
    pub(super) rpc: Arc<PeerRpc>,
    pub(super) membership: RefCell<M>,
    port: RefCell<LinkPort>,
    peers: RefCell<BTreeMap<Origin, Peer>>,
    /// The size of the cluster, as the shards were last told it.
    member_count: Cell<usize>,
    /// How many connections are open.
    open: watch::Sender<usize>,
}

#[derive(Debug)]
struct Peer {
    /// Where the peer says that it is reached.
    address: Endpoint,
    /// The connections by their ids. There are usually two, as both ends dial. Frames go out on the
    /// oldest, which keeps them in order.
    connections: Vec<(usize, Option<Outlet>)>,
}

impl Peer {
    fn outlet(&self) -> Option<&Outlet> {
        self.connections.first()?.1.as_ref()
    }
}

impl<M: Membership> Mesh<M> {
    pub(super) fn new(port: LinkPort, membership: M, rpc: Arc<PeerRpc>) -> Self {
        Self {
            membership: RefCell::new(membership),
            rpc,
            port: RefCell::new(port),
            peers: RefCell::default(),
            member_count: Cell::default(),
            open: watch::Sender::default(),
        }
    }

    /// Passes received frames to the shards, and the shards' frames to the peers. It is never
    /// ready.
    pub(super) fn poll_turn(&self, cx: &Context) -> Poll<()> {
        let peers = self.peers.borrow();
        self.port.borrow_mut().poll_turn(cx, |to, frame| {
            let receivers = peers.iter().filter(|(origin, _)| to.is_none_or(|to| to == **origin));
            for outlet in receivers.filter_map(|(_, peer)| peer.outlet()) {
                outlet.send(frame.clone());
            }
        })
    }

    /// Looks out for links that have fallen silent. Never completes.
    pub(super) async fn watch_links(&self) {
        loop {
            tokio::time::sleep(REVIEW_INTERVAL).await;
            self.membership.borrow_mut().review();
            self.count_members();
        }
    }

    pub(super) fn set_members(&self, list: &[Endpoint]) {
        self.membership.borrow_mut().set_members(list);
        self.count_members();
    }

    /// Adds a connection on which the peer's first status has arrived. `dialed` is the member that
    /// this node dialed, or `None` if the peer dialed.
    pub(super) fn add(
        &self,
        id: usize,
        dialed: Option<&Endpoint>,
        status: &M::Status,
        outlet: Outlet,
    ) -> Result<(), LinkError> {
        let origin = status.origin();
        let own = self.membership.borrow().origin();
        if origin != own && origin.node == own.node {
            return Err(LinkError::Twin);
        }
        self.membership.borrow_mut().set_occupant(dialed.unwrap_or(status.address()), status);
        self.count_members();
        if origin == own {
            return Err(LinkError::Itself);
        }
        let mut peers = self.peers.borrow_mut();
        let peer = peers.entry(origin).or_insert_with(|| {
            tracing::info!(peer = %status.address(), "a peer has connected");
            self.deliver(&LinkEvent::Connected(origin));
            Peer { address: status.address().clone(), connections: Vec::new() }
        });
        peer.connections.push((id, Some(outlet)));
        self.open.send_modify(|open| *open += 1);
        Ok(())
    }

    pub(super) fn handle_status(&self, status: M::Status) {
        if let Some(outlet) = self.peers.borrow().get(&status.origin()).and_then(Peer::outlet) {
            self.membership.borrow_mut().handle_status(status, outlet.link.clone());
        }
    }

    pub(super) fn remove(&self, id: usize, why: &LinkError) {
        self.peers.borrow_mut().retain(|origin, peer| {
            if peer.connections.extract_if(.., |(other, _)| *other == id).count() > 0 {
                self.open.send_modify(|open| *open -= 1);
            }
            if peer.connections.is_empty() {
                tracing::info!(peer = %peer.address, %why, "a peer has disconnected");
                self.membership.borrow_mut().remove(*origin);
            }
            !peer.connections.is_empty()
        });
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

    /// Tells the shards how large the cluster is, if that has changed.
    fn count_members(&self) {
        let count = self.membership.borrow().member_count();
        if self.member_count.replace(count) != count {
            self.deliver(&LinkEvent::Members(count));
        }
    }
}
