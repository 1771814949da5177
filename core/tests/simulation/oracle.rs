//! What clients really did, and the promises that every node's lists are held to.

use std::collections::BTreeMap;

use rollcall_core::push::ListContent;
use rollcall_model::{Address, Instance, InstanceSpec, Metadata, ServiceKey};

use crate::Time;

pub(crate) const CLIENTS: usize = 12;
const SERVICES: usize = 3;

pub(crate) fn services() -> impl Iterator<Item = ServiceKey> {
    (0..SERVICES).map(service_of)
}

pub(crate) fn service_of(client: usize) -> ServiceKey {
    ServiceKey::new("", "", &format!("s{}", client % SERVICES)).unwrap()
}

pub(crate) fn address_of(client: usize) -> Address {
    Address::new("127.0.0.2", client as i64).unwrap()
}

/// A client's instance. Its weight carries `version`, so that a list shows which registration it
/// has.
pub(crate) fn instance_of(client: usize, version: u32, metadata: Metadata) -> Instance {
    InstanceSpec { weight: version.into(), metadata, ..InstanceSpec::at(address_of(client)) }
        .validate()
        .unwrap()
}

/// One client's instance as it should be.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Truth {
    /// The number of the client's latest registration.
    pub(crate) version: u32,
    /// The first version since the instance was last gone, or `None` while it is gone.
    pub(crate) live_from: Option<u32>,
    /// When the instance last appeared, changed or went.
    pub(crate) changed_at: Time,
    /// The last version that was deregistered, and the node that was told.
    pub(crate) deregistered: Option<(u32, u32)>,
}

/// One client's instance as one node lists it.
#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    /// The listed version, and whether it is listed as healthy.
    listed: Option<(u32, bool)>,
    /// The node has shown that it knows the versions up to this one to be deregistered.
    gone_up_to: u32,
}

#[derive(Default)]
pub(crate) struct Oracle {
    pub(crate) truths: [Truth; CLIENTS],
    /// The nodes that may drop live instances, because a fault has lasted longer than they must
    /// keep them.
    pub(crate) excused: Vec<u32>,
    views: BTreeMap<u32, [Seen; CLIENTS]>,
}

impl Oracle {
    /// Forgets what `node` has listed. Call it when the node restarts without its whole journal.
    pub(crate) fn forget(&mut self, node: u32) {
        self.views.remove(&node);
    }

    pub(crate) fn listed_version(&self, node: u32, client: usize) -> Option<u32> {
        Some(self.views.get(&node)?[client].listed?.0)
    }

    /// Checks a list that `node` has pushed: no live instance may go, and no deregistered one come
    /// back.
    pub(crate) fn observe(&mut self, node: u32, content: &ListContent, now: Time) {
        let view = self.views.entry(node).or_default();
        let is_excused = self.excused.contains(&node);
        for client in (0..CLIENTS).filter(|&client| service_of(client) == *content.service()) {
            let found =
                content.instances().iter().find(|one| usize::from(one.address().port()) == client);
            let listed = found.map(|one| (one.weight() as u32, one.is_healthy()));
            let seen = &mut view[client];
            let truth = self.truths[client];
            let before = std::mem::replace(&mut seen.listed, listed);
            if before != listed {
                trace!(now, "  node {node} lists client {client} as {listed:?}");
            }
            let was_live = before
                .is_some_and(|(version, _)| truth.live_from.is_some_and(|from| version >= from));
            match (listed, before, truth.deregistered) {
                (None, ..) if was_live && !is_excused => {
                    panic!("node {node} dropped live client {client} at {now:?}")
                }
                (Some((version, _)), ..) if version <= seen.gone_up_to => {
                    panic!("deregistered client {client} came back on node {node} at {now:?}")
                }
                (None, Some((shown, _)), Some((ended, told)))
                    if shown == ended && (told == node || !is_excused) =>
                {
                    seen.gone_up_to = ended;
                }
                _ => {}
            }
        }
    }

    /// Checks that `node` lists the truth about every client that has not changed since
    /// `settled_at`.
    pub(crate) fn check_settled(&mut self, node: u32, settled_at: Time, now: Time) {
        let view = self
            .views
            .get_mut(&node)
            .unwrap_or_else(|| panic!("node {node} is not ready at {now:?}"));
        for (client, (seen, truth)) in view.iter_mut().zip(self.truths).enumerate() {
            if truth.changed_at <= settled_at {
                let expected = truth.live_from.map(|_| (truth.version, true));
                assert_eq!(seen.listed, expected, "client {client} on node {node} at {now:?}");
                seen.gone_up_to = truth.deregistered.map_or(0, |(ended, _)| ended);
            }
        }
    }

    /// Checks that the list `held` by the subscriber `client` is the one that its node lists.
    pub(crate) fn check_subscriber(&self, node: u32, client: usize, held: &ListContent, now: Time) {
        let held = held.instances().iter().map(|one| (one.weight() as u32, one.is_healthy()));
        let listed = (client % SERVICES..CLIENTS)
            .step_by(SERVICES)
            .filter_map(|other| self.views[&node][other].listed);
        assert_eq!(Vec::from_iter(held), Vec::from_iter(listed), "subscriber {client} at {now:?}");
    }
}
