//! One run of one node: the real group and topology, with a set in place of the shards.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use futures_channel::oneshot;
use rollcall_core::Unavailable;
use rollcall_core::durable::{Changes, Fact, Write};
use rollcall_core::runtime::DurableRequest;
use rollcall_model::{Address, InstanceSpec, Origin, ServiceKey};
use rollcall_transport::listener::Phase;
use rollcall_transport::peer::{Membership, REVIEW_INTERVAL};
use rollcall_wire::Endpoint;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Host;
use super::scheduler::{self, ProcessId, spawn_in};
use super::volume::Drive;
use crate::cluster::{NodeState, Topology};
use crate::raft::group::Group;
use crate::raft::maintenance::Compaction;
use crate::raft::{self, Freshness, Store};

/// These limits are so small that a node which misses a few seconds needs a snapshot.
const COMPACTION: Compaction = Compaction { growth_bytes_min: 6000, tail_bytes: 3000 };

/// A write registers one instance, and is known by that instance's port.
pub(super) type WriteId = u16;

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    Paused,
    Dead,
}

pub(super) struct Process {
    pub(super) id: ProcessId,
    pub(super) host: Host,
    pub(super) state: Arc<NodeState>,
    pub(super) topology: RefCell<Topology>,
    /// The writes that the node's shards would list.
    pub(super) shown: RefCell<BTreeSet<WriteId>>,
    /// The node's Raft group, or `None` until its store has been read.
    pub(super) group: RefCell<Option<Rc<Group>>>,
    members: RefCell<BTreeSet<Host>>,
    is_listed: watch::Sender<bool>,
    requests: flume::Sender<DurableRequest>,
    life: Cell<Life>,
}

impl Process {
    pub(super) fn start(
        id: ProcessId,
        host: Host,
        node: u32,
        drive: &Drive,
        members: &BTreeSet<Host>,
    ) -> Rc<Self> {
        let store = Store::open_on(Arc::new(drive.mount())).unwrap();
        let state = Arc::new(NodeState::new(Origin { node, run: id }, endpoint(host)));
        state.raft.send_modify(|raft| {
            raft.group = store.group();
            raft.members = members.len();
        });
        let (requests, inbox) = flume::unbounded();
        let process = Rc::new(Self {
            id,
            host,
            topology: RefCell::new(Topology::new(state.clone())),
            state,
            shown: RefCell::default(),
            group: RefCell::default(),
            members: RefCell::default(),
            is_listed: watch::Sender::new(true),
            requests,
            life: Cell::new(Life::Running),
        });
        process.set_members(members);
        spawn_in(id, process.clone().run(store, inbox));
        process
    }

    async fn run(self: Rc<Self>, store: Store, requests: flume::Receiver<DurableRequest>) {
        let this = Rc::downgrade(&self);
        let sink = Box::new(move |changes| {
            this.upgrade().inspect(|this| this.show(changes));
            Box::pin(async {}) as _
        });
        let group = Group::start(store, sink, self.state.clone(), self.is_listed.subscribe()).await;
        let group = Rc::new(group.unwrap());
        self.group.replace(Some(group.clone()));

        let (freshness, mut verdicts) = watch::channel(Freshness::Unknown);
        let set_phases = async {
            while verdicts.changed().await.is_ok() {
                match *verdicts.borrow() {
                    Freshness::Unknown => self.state.serving.set_phase(Phase::Starting, None),
                    Freshness::Fresh => self.state.serving.set_phase(Phase::Ready, None),
                    Freshness::Behind(lag) => {
                        self.state.serving.set_phase(Phase::Starting, Some(lag))
                    }
                };
            }
        };
        let review_links = async {
            loop {
                sleep(REVIEW_INTERVAL).await;
                self.topology.borrow_mut().review();
            }
        };
        tokio::select! {
            biased;
            error = raft::run(&group, requests, COMPACTION, &freshness) => {
                panic!("Raft has stopped on host {}: {error}", self.host)
            }
            () = set_phases => {}
            () = review_links => {}
        }
    }

    fn show(&self, changes: Changes) {
        for (_, fact) in changes.facts {
            match fact {
                Fact::Instance(address, Some(_)) => {
                    _ = self.shown.borrow_mut().insert(address.port())
                }
                other => panic!("host {} has taken a write back: {other:?}", self.host),
            }
        }
    }

    /// Gives the node a new list of members, as an edit of its `cluster.conf` would.
    pub(super) fn set_members(&self, members: &BTreeSet<Host>) {
        let others = members.iter().filter(|&&host| host != self.host);
        self.topology.borrow_mut().set_members(&Vec::from_iter(others.map(|&host| endpoint(host))));
        self.is_listed.send_replace(members.contains(&self.host));
        self.members.replace(members.clone());
    }

    pub(super) fn lists(&self, host: Host) -> bool {
        self.members.borrow().contains(&host)
    }

    /// Answers as the node would answer a client.
    pub(super) async fn write(&self, id: WriteId) -> Result<(), Unavailable> {
        self.state.serving.check_serving()?;
        let service = ServiceKey::new("", "", "db").unwrap();
        let instance = InstanceSpec::at(Address::new("127.0.0.2", id.into()).unwrap()).validate();
        let (reply, verdict) = oneshot::channel();
        let write = Write::Register { service, instance: instance.unwrap() };
        drop(self.requests.send(DurableRequest::Write(write, reply)));
        verdict.await.map_err(|_| Unavailable::Unconfirmed)?.map(Result::unwrap)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_running() && self.state.serving.check_serving().is_ok()
    }

    pub(super) fn is_running(&self) -> bool {
        self.life.get() == Life::Running
    }

    pub(super) fn is_dead(&self) -> bool {
        self.life.get() == Life::Dead
    }

    pub(super) fn pause(&self) {
        self.life.set(Life::Paused);
        scheduler::pause(self.id);
    }

    pub(super) fn resume(&self) {
        self.life.set(Life::Running);
        scheduler::resume(self.id);
    }

    pub(super) fn kill(&self) {
        self.life.set(Life::Dead);
        self.group.take();
        scheduler::kill(self.id);
    }
}

fn endpoint(host: Host) -> Endpoint {
    Endpoint::new(&format!("127.0.0.{host}"), Endpoint::DEFAULT_PORT).unwrap()
}

/// Shows the state that may explain why a run has failed.
impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "host {}: {:?}", self.host, self.state.report())?;
        self.group.borrow().iter().try_for_each(|group| group.metrics(|it| write!(f, "  {it}")))
    }
}
