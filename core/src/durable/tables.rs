//! All durable data, and the rules by which writes change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rollcall_model::{
    Address, Checker, ClusterName, ClusterSettings, DEFAULT_NAMESPACE, Instance, Namespace,
    Overlay, OverlayEdit, ServiceKey, ServiceRecord, Switches,
};

use super::write::check_room;
use super::{AccountEdit, Accounts, Rejection, Row, Verdict, Write};

// These collections are bounded because a write copies the whole one that it changes. In return,
// readers need no lock.
const NAMESPACES_MAX: usize = 10_000;
const CLUSTERS_MAX: usize = 1_000;

/// The namespaces by id. The default namespace is not among them.
pub type Namespaces = BTreeMap<String, Arc<Namespace>>;

/// The new value of one part of a service's durable data. `None` means that the part is removed.
#[derive(Clone, Debug)]
pub enum Fact {
    /// The service's settings. `None` also takes a service without instances off the list of
    /// services.
    Record(Option<Arc<ServiceRecord>>),
    Overlay(Address, Option<Arc<Overlay>>),
    Instance(Address, Option<Instance>),
}

/// What has changed in the [`Tables`] since the rest of the node was last told. A field that is
/// `None` has not changed.
#[derive(Debug, Default)]
pub struct Changes {
    /// The changes to services, in the order in which they were made.
    pub facts: Vec<(ServiceKey, Fact)>,
    pub switches: Option<Switches>,
    pub namespaces: Option<Arc<Namespaces>>,
    pub accounts: Option<Arc<Accounts>>,
}

/// All durable data of a node. The outcome of a write depends on nothing but the writes before it,
/// so nodes that apply the same log have the same tables.
#[derive(Debug, Default)]
pub struct Tables {
    services: BTreeMap<ServiceKey, Service>,
    namespaces: Arc<Namespaces>,
    accounts: Arc<Accounts>,
    switches: Switches,
    facts: Vec<(ServiceKey, Fact)>,
    has_new_namespaces: bool,
    has_new_accounts: bool,
    has_new_switches: bool,
    version: u64,
}

#[derive(Debug, Default)]
struct Service {
    record: Option<Arc<ServiceRecord>>,
    overlays: BTreeMap<Address, Arc<Overlay>>,
    instances: BTreeMap<Address, Instance>,
}

impl Tables {
    /// A counter that grows whenever a write is applied or the tables are replaced. It cannot be
    /// compared between nodes.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn apply(&mut self, write: Write) -> Verdict {
        self.version += 1;
        match write {
            Write::Put(rows) => rows.into_iter().try_for_each(|row| self.put(row))?,
            Write::Register { service, instance } => {
                if self.record(&service).is_some_and(|record| record.ephemeral) {
                    return Err(Rejection::EphemeralService(service));
                }
                self.put(Row::Instance { service, instance })?;
            }
            Write::Deregister { service, address } => {
                self.set(service, Fact::Instance(address, None));
            }
            Write::SetHealth { service, address, healthy, by_checker } => {
                self.set_health(service, address, healthy, by_checker)?;
            }
            Write::CreateService { service, ephemeral, settings } => {
                if self.record(&service).is_some() || self.has_instances(&service) {
                    return Err(Rejection::ServiceExists(service));
                }
                self.put(Row::Service { service, ephemeral, settings })?;
            }
            Write::UpdateService { service, ephemeral, settings } => {
                let record = ServiceRecord { settings, ..self.record_or_new(&service, ephemeral) };
                self.set(service, Fact::Record(Some(record.into())));
            }
            Write::UpdateCluster { service, ephemeral, name, settings } => {
                self.set_cluster(service, ephemeral, name, settings)?;
            }
            Write::DeleteService(service) if self.has_instances(&service) => {
                return Err(Rejection::ServiceNotEmpty(service));
            }
            Write::DeleteService(service) => self.set(service, Fact::Record(None)),
            Write::EditOverlays { service, addresses, edit } => {
                self.edit_overlays(&service, addresses, &edit)?;
            }
            Write::CreateNamespace(new) if self.has_namespace(new.id()) => {
                return Err(Rejection::NamespaceExists(new.id().into()));
            }
            Write::UpdateNamespace(changed) if !self.has_namespace(changed.id()) => {
                return Err(Rejection::NoNamespace(changed.id().into()));
            }
            Write::CreateNamespace(namespace) | Write::UpdateNamespace(namespace) => {
                self.put(Row::Namespace(namespace))?;
            }
            Write::DeleteNamespace(id) => drop(self.namespaces_to_change(&id)?.remove(&id)),
            Write::Account(edit) => self.accounts_to_change().apply(edit)?,
            Write::Switch(switch) => self.put(Row::Switches(self.switches.with(switch)?))?,
        }
        Ok(())
    }

    /// Returns all data as rows, in an order in which [`put`](Self::put) accepts them.
    pub fn rows(&self) -> Vec<Row> {
        let switches = Some(self.switches).filter(|switches| *switches != Switches::default());
        let namespaces = self.namespaces.values().map(|one| Row::Namespace(Namespace::clone(one)));
        let mut rows = Vec::from_iter(switches.map(Row::Switches).into_iter().chain(namespaces));
        rows.extend(self.accounts.rows());
        for (key, Service { record, overlays, instances }) in &self.services {
            if let Some(ServiceRecord { ephemeral, settings, clusters }) = record.as_deref() {
                rows.push(Row::Service {
                    service: key.clone(),
                    ephemeral: *ephemeral,
                    settings: settings.clone(),
                });
                rows.extend(clusters.iter().map(|(name, settings)| Row::Cluster {
                    service: key.clone(),
                    name: name.clone(),
                    settings: ClusterSettings::clone(settings),
                }));
            }
            // Overlays go before instances. Otherwise an instance that an operator has disabled
            // would be listed for a moment during a restore.
            rows.extend(overlays.iter().map(|(address, overlay)| Row::Overlay {
                service: key.clone(),
                address: address.clone(),
                overlay: Overlay::clone(overlay),
            }));
            rows.extend(instances.values().map(|instance| Row::Instance {
                service: key.clone(),
                instance: instance.clone(),
            }));
        }
        rows
    }

    /// Replaces all data with `new`, as when a snapshot is installed.
    ///
    /// The changes of `new` must not have been taken yet. They announce all that `new` holds, and
    /// this method adds a removal for everything that only the old tables held.
    pub fn replace(&mut self, new: Self) {
        let old = std::mem::replace(self, new);
        self.version = old.version + 1;
        self.has_new_namespaces = true;
        self.has_new_accounts = true;
        self.has_new_switches = true;
        let nothing = Service::default();
        for (key, Service { record, overlays, instances }) in old.services {
            let new = self.services.get(&key).unwrap_or(&nothing);
            let instances = instances.into_keys().filter(|at| !new.instances.contains_key(at));
            let overlays = overlays.into_keys().filter(|at| !new.overlays.contains_key(at));
            let gone = (instances.map(|address| Fact::Instance(address, None)))
                .chain(overlays.map(|address| Fact::Overlay(address, None)))
                .chain((record.is_some() && new.record.is_none()).then_some(Fact::Record(None)));
            self.facts.extend(gone.map(|fact| (key.clone(), fact)));
        }
    }

    pub fn take_changes(&mut self) -> Changes {
        use std::mem::take;
        Changes {
            facts: take(&mut self.facts),
            switches: take(&mut self.has_new_switches).then_some(self.switches),
            namespaces: take(&mut self.has_new_namespaces).then(|| self.namespaces.clone()),
            accounts: take(&mut self.has_new_accounts).then(|| self.accounts.clone()),
        }
    }

    /// Stores `row`, over whatever was in its place.
    pub fn put(&mut self, row: Row) -> Verdict {
        match row {
            Row::Switches(switches) => {
                self.switches = switches.checked()?;
                self.has_new_switches = true;
            }
            Row::Namespace(namespace) => {
                let id = namespace.id().to_owned();
                check_room(
                    self.namespaces.len(),
                    self.has_namespace(&id),
                    "namespaces",
                    NAMESPACES_MAX,
                )?;
                self.namespaces_to_change(&id)?.insert(id, namespace.into());
            }
            Row::User(user) => self.accounts_to_change().put_user(user)?,
            Row::Role { role, user } => {
                self.accounts_to_change().apply(AccountEdit::AddRole { role, user })?
            }
            Row::Permission(permission) => {
                self.accounts_to_change().apply(AccountEdit::AddPermission(permission))?
            }
            Row::Service { service, ephemeral, settings } => {
                let clusters = self.record_or_new(&service, ephemeral).clusters;
                let record = ServiceRecord { ephemeral, settings, clusters };
                self.set(service, Fact::Record(Some(record.into())));
            }
            Row::Cluster { service, name, settings } => {
                self.set_cluster(service, false, name, settings)?;
            }
            Row::Overlay { service, address, overlay } => {
                self.set_overlay(service, address, overlay)
            }
            Row::Instance { service, instance } => {
                let address = instance.address().clone();
                self.set(service, Fact::Instance(address, Some(instance.into_persistent())));
            }
        }
        Ok(())
    }

    /// Sets an instance's health. In a cluster with a checker, an operator may not. In a cluster
    /// without one, a check that was still under way is ignored.
    fn set_health(
        &mut self,
        service: ServiceKey,
        address: Address,
        healthy: bool,
        by_checker: bool,
    ) -> Verdict {
        let Some(instance) =
            self.services.get(&service).and_then(|one| one.instances.get(&address))
        else {
            return Ok(());
        };
        let cluster = ServiceRecord::cluster(self.record(&service), instance.cluster());
        match (by_checker, cluster.checker != Checker::None) {
            (false, true) => {
                return Err(Rejection::StillChecked(service, instance.cluster().into()));
            }
            (true, false) => {}
            _ => self.set(service, Fact::Instance(address, Some(instance.with_health(healthy)))),
        }
        Ok(())
    }

    fn set_cluster(
        &mut self,
        service: ServiceKey,
        ephemeral: bool,
        name: ClusterName,
        settings: ClusterSettings,
    ) -> Verdict {
        settings.checker.check_size()?;
        let mut record = self.record_or_new(&service, ephemeral);
        let count = record.clusters.len();
        let is_known = record.clusters.contains_key(&name);
        check_room(count, is_known, "configured clusters in a service", CLUSTERS_MAX)?;
        record.clusters.insert(name, settings.into());
        self.set(service, Fact::Record(Some(record.into())));
        Ok(())
    }

    fn edit_overlays(
        &mut self,
        service: &ServiceKey,
        addresses: Vec<Address>,
        edit: &OverlayEdit,
    ) -> Verdict {
        let overlays = self.services.get(service).map(|service| &service.overlays);
        let edited = addresses.iter().map(|address| {
            let before = overlays.and_then(|overlays| overlays.get(address));
            before.map(|overlay| Overlay::clone(overlay)).unwrap_or_default().edited(edit)
        });
        let edited = edited.collect::<Result<Vec<_>, _>>()?;
        for (address, overlay) in addresses.into_iter().zip(edited) {
            self.set_overlay(service.clone(), address, overlay);
        }
        Ok(())
    }

    fn set_overlay(&mut self, service: ServiceKey, address: Address, overlay: Overlay) {
        let overlay = (overlay != Overlay::default()).then(|| overlay.into());
        self.set(service, Fact::Overlay(address, overlay));
    }

    /// Applies `fact` to the service, and queues it for [`take_changes`](Self::take_changes).
    fn set(&mut self, key: ServiceKey, fact: Fact) {
        fn assign<T>(table: &mut BTreeMap<Address, T>, address: Address, value: Option<T>) {
            match value {
                Some(value) => table.insert(address, value),
                None => table.remove(&address),
            };
        }

        let service = self.services.entry(key.clone()).or_default();
        match fact.clone() {
            Fact::Record(record) => service.record = record,
            Fact::Overlay(address, overlay) => assign(&mut service.overlays, address, overlay),
            Fact::Instance(address, instance) => assign(&mut service.instances, address, instance),
        }
        if service.record.is_none() && service.overlays.is_empty() && service.instances.is_empty() {
            self.services.remove(&key);
        }
        self.facts.push((key, fact));
    }

    fn record(&self, service: &ServiceKey) -> Option<&ServiceRecord> {
        self.services.get(service)?.record.as_deref()
    }

    fn record_or_new(&self, service: &ServiceKey, ephemeral: bool) -> ServiceRecord {
        let new = || ServiceRecord::new(ephemeral && !self.has_instances(service));
        self.record(service).cloned().unwrap_or_else(new)
    }

    fn has_instances(&self, service: &ServiceKey) -> bool {
        self.services.get(service).is_some_and(|service| !service.instances.is_empty())
    }

    fn has_namespace(&self, id: &str) -> bool {
        id == DEFAULT_NAMESPACE || self.namespaces.contains_key(id)
    }

    fn accounts_to_change(&mut self) -> &mut Accounts {
        self.has_new_accounts = true;
        Arc::make_mut(&mut self.accounts)
    }

    fn namespaces_to_change(&mut self, id: &str) -> Result<&mut Namespaces, Rejection> {
        if id == DEFAULT_NAMESPACE {
            return Err(Rejection::PublicNamespace);
        }
        self.has_new_namespaces = true;
        Ok(Arc::make_mut(&mut self.namespaces))
    }
}
