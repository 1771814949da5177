//! The durable writes, which check with a shard first and then go to the Raft log.
//!
//! The log knows nothing of ephemeral instances. So it is this node's shard that says whether a
//! service exists, and whether it is ephemeral.

use futures_util::future::join_all;
use rollcall_model::{
    Address, Checker, ClusterName, ClusterSettings, Instance, OverlayEdit, ServiceKey,
    ServiceRecord, ServiceSettings, Switch, Switches,
};

use super::{Error, Registry};
use crate::durable::{Changes, Rejection, Write};
use crate::history::{Author, Event};
use crate::shard::Command;
use crate::store::{Lookup, Outline};

/// The most facts that are sent to the shards at once, so that loading a snapshot does not hold up
/// their other work.
const FACTS_PER_COMMAND: usize = 512;

impl Registry {
    /// Commits `write` to the Raft log, and adds it to the history.
    pub async fn commit(&self, write: Write, by: Option<Author>) -> Result<(), Error> {
        if write.place().is_some() && !write.is_deregistration() {
            self.check_load()?;
        }
        // The history says what the write changed, so it needs the instance as it was before.
        let mut listed = None;
        if let Some((service, address)) = write.place()
            && let Lookup::Found(instance) =
                self.lookup_despite_load(service.clone(), address.clone()).await
        {
            listed = Some(instance);
        }
        let events = Event::of_write(&write, listed.as_ref());
        self.durable().commit(write).await?;
        for events in events.chunk_by(|a, b| a.service == b.service) {
            let shard = self.shard_of(&events[0].service);
            drop(self.send(by.clone(), shard, Command::Record(events.into())));
        }
        Ok(())
    }

    /// Takes the services that have neither instances nor settings off the list of services.
    pub async fn unlist_empty_services(&self) {
        let shards = 0..self.0.layout.shards();
        join_all(shards.map(|shard| self.send(None, shard, Command::UnlistEmptyServices))).await;
    }

    /// Registers an instance that stays until it is deregistered. Health checks decide its health.
    pub async fn register_persistent(
        &self,
        service: ServiceKey,
        instance: Instance,
        by: Author,
    ) -> Result<(), Error> {
        if self.outline(&service).await?.is_some_and(|outline| !outline.takes_persistent()) {
            return Err(Rejection::EphemeralService(service).into());
        }
        self.commit(Write::Register { service, instance }, Some(by)).await
    }

    pub async fn deregister_persistent(
        &self,
        service: ServiceKey,
        address: Address,
        by: Author,
    ) -> Result<(), Error> {
        self.commit(Write::Deregister { service, address }, Some(by)).await
    }

    /// Sets the health of a persistent instance in a cluster that has no checker.
    pub async fn set_health(
        &self,
        service: ServiceKey,
        address: Address,
        cluster: &str,
        healthy: bool,
        by: Author,
    ) -> Result<(), Error> {
        let record = self.outline(&service).await?.and_then(|outline| outline.record);
        // Beats and connections check an ephemeral instance, whatever its cluster's checker.
        if ServiceRecord::cluster(record.as_deref(), cluster).checker != Checker::None
            || record.is_some_and(|record| record.ephemeral)
        {
            return Err(Rejection::StillChecked(service, cluster.into()).into());
        }
        self.commit(Write::SetHealth { service, address, healthy, by_checker: false }, Some(by))
            .await
    }

    pub async fn create_service(
        &self,
        service: ServiceKey,
        ephemeral: bool,
        settings: ServiceSettings,
        by: Author,
    ) -> Result<(), Error> {
        if self.outline(&service).await?.is_some_and(|outline| outline.instances > 0) {
            return Err(Rejection::ServiceExists(service).into());
        }
        self.commit(Write::CreateService { service, ephemeral, settings }, Some(by)).await
    }

    /// Replaces the service's settings. Its clusters, and whether it is ephemeral, stay as they
    /// are.
    pub async fn update_service(
        &self,
        service: ServiceKey,
        settings: ServiceSettings,
        by: Author,
    ) -> Result<(), Error> {
        let ephemeral = self.require(&service).await?.ephemeral;
        self.commit(Write::UpdateService { service, ephemeral, settings }, Some(by)).await
    }

    pub async fn update_cluster(
        &self,
        service: ServiceKey,
        name: ClusterName,
        settings: ClusterSettings,
        by: Author,
    ) -> Result<(), Error> {
        let ephemeral = self.require(&service).await?.ephemeral;
        self.commit(Write::UpdateCluster { service, ephemeral, name, settings }, Some(by)).await
    }

    pub async fn delete_service(&self, service: ServiceKey, by: Author) -> Result<(), Error> {
        if self.require(&service).await?.instances > 0 {
            return Err(Rejection::ServiceNotEmpty(service).into());
        }
        self.commit(Write::DeleteService(service), Some(by)).await
    }

    /// Edits the overlays at `addresses`. The service must exist, but the instances need not: an
    /// overlay waits a minute for its instance.
    pub async fn edit_overlays(
        &self,
        service: ServiceKey,
        addresses: Vec<Address>,
        edit: OverlayEdit,
        by: Author,
    ) -> Result<(), Error> {
        self.require(&service).await?;
        self.commit(Write::EditOverlays { service, addresses, edit }, Some(by)).await
    }

    /// Changes a switch on this node alone, until it restarts or the cluster's switches change.
    pub async fn override_switch(&self, switch: Switch) -> Result<(), Error> {
        let switches = self.durable().switches().with(switch).map_err(Rejection::from)?;
        self.set_switches(switches).await;
        Ok(())
    }

    /// Applies what Raft has committed. Completes when the changes show in every read on this node.
    pub async fn apply(&self, Changes { facts, switches, namespaces, accounts }: Changes) {
        if let Some(accounts) = accounts {
            self.durable().accounts.store(accounts);
        }
        if let Some(namespaces) = namespaces {
            self.durable().namespaces.store(namespaces);
        }
        if let Some(switches) = switches {
            self.set_switches(switches).await;
        }
        let mut facts = facts.into_iter();
        while facts.len() > 0 {
            let mut shares = vec![Vec::new(); self.0.layout.shards()];
            for (service, fact) in facts.by_ref().take(FACTS_PER_COMMAND) {
                shares[self.shard_of(&service)].push((service, fact));
            }
            let shares = shares.into_iter().enumerate().filter(|(_, share)| !share.is_empty());
            join_all(shares.map(|(shard, share)| self.send(None, shard, Command::Facts(share))))
                .await;
        }
    }

    async fn set_switches(&self, switches: Switches) {
        self.durable().switches.store(switches.into());
        let tell = |shard| self.send(None, shard, Command::Switches(switches.into()));
        join_all((0..self.0.layout.shards()).map(tell)).await;
    }

    /// Returns the service's outline, or an error if there is no such service.
    async fn require(&self, service: &ServiceKey) -> Result<Outline, Error> {
        Ok(self.outline(service).await?.ok_or_else(|| Rejection::NoService(service.clone()))?)
    }
}
