//! The naming operations over gRPC.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use rollcall_model::{Filter, Group, Instance, ServiceKey};
use rollcall_wire::json;

use super::envelope::Envelope;
use super::session::Session;
use super::{
    Error, List, Message, SERVER_TIMEOUT, Servers, ServiceNames, Subscription, requests, within,
};

/// A client that speaks gRPC.
///
/// When its server fails, the client connects to the next, and registers and subscribes again. Its
/// ephemeral instances and its subscriptions end when it is dropped.
///
/// Each operation has 10 s, reconnecting included. A registration that ends in [`Error::Timeout`]
/// is still remembered, and is sent with the others on the next connection.
#[derive(Debug)]
pub struct Client {
    servers: Servers,
    /// Carries all registrations and queries, and the subscriptions of the first namespace.
    main: Arc<Session>,
    /// The session that carries each namespace's subscriptions. A push does not name its namespace,
    /// so two namespaces never share a connection.
    by_namespace: Mutex<HashMap<String, Arc<Session>>>,
}

impl Client {
    /// Connects to the first of `servers` that answers. Call it within a tokio runtime.
    pub async fn connect(servers: impl Into<Servers>) -> Result<Self, Error> {
        let servers = servers.into();
        let main = Arc::new(Session::connect(servers.clone()).await?);
        Ok(Self { servers, main, by_namespace: Mutex::default() })
    }

    /// Registers `instance` in `service`.
    ///
    /// An ephemeral instance replaces all that this client has published in `service`; use
    /// [`register_batch`](Self::register_batch) for several. A persistent instance belongs to no
    /// client: it is added to the service, and stays when the client goes.
    pub async fn register(&self, service: &ServiceKey, instance: Instance) -> Result<(), Error> {
        if instance.is_ephemeral() {
            return self.register_batch(service, vec![instance]).await;
        }
        self.main.call(|| requests::register(service, &instance), ignore_reply).await
    }

    /// Removes the persistent instance at `instance`'s address, whoever registered it.
    pub async fn deregister_persistent(
        &self,
        service: &ServiceKey,
        instance: &Instance,
    ) -> Result<(), Error> {
        let instance = instance.clone().into_persistent();
        self.main.call(|| requests::deregister(service, &instance), ignore_reply).await
    }

    /// Removes all the ephemeral instances that this client has published in `service`.
    pub async fn deregister(&self, service: &ServiceKey) -> Result<(), Error> {
        self.register_batch(service, Vec::new()).await
    }

    /// Replaces all the ephemeral instances that this client has published in `service`.
    pub async fn register_batch(
        &self,
        service: &ServiceKey,
        instances: Vec<Instance>,
    ) -> Result<(), Error> {
        let published = &self.main.wanted.published;
        let replace_wanted = |instances: Vec<Instance>| {
            let before = if instances.is_empty() {
                published.lock().remove(service)
            } else {
                published.lock().insert(service.clone(), instances)
            };
            before.unwrap_or_default()
        };
        let before = replace_wanted(instances.clone());
        // A retry sends what is wanted by then, so that it cannot undo a later call.
        let request = || {
            let published = published.lock();
            let wanted = published.get(service).map_or(&[][..], Vec::as_slice);
            requests::publish(service, wanted, before.first())
        };
        let outcome = self.main.call(request, ignore_reply).await;

        // A refused change must not be taken to the next server.
        let is_refused = outcome.as_ref().is_err_and(|error| !error.is_transient());
        let is_latest =
            || published.lock().get(service).map_or(&[][..], Vec::as_slice) == instances;
        if is_refused && is_latest() {
            replace_wanted(before);
        }
        outcome
    }

    /// Asks the server for the instances of `service` that `filter` selects.
    pub async fn query(&self, service: &ServiceKey, filter: &Filter) -> Result<List, Error> {
        let read = |envelope: Envelope, response: &Message| {
            Ok(envelope.service_info.unwrap_or_default().to_list(service, &response.json))
        };
        self.main.call(|| requests::query(service, filter), read).await
    }

    /// Lists page `number` (from 1) of the services in `group`, with `size` names on each page.
    pub async fn list_services(
        &self,
        group: &Group,
        number: u32,
        size: u32,
    ) -> Result<ServiceNames, Error> {
        let request = || requests::list_services(group, number, size);
        self.main.call(request, |_, response| Ok(json::parse(&response.json)?)).await
    }

    /// Subscribes to the clusters of `filter` in `service`, and ends any earlier subscription to
    /// that service. The lists include unhealthy instances, whatever `filter` says.
    ///
    /// Each namespace after the first takes one more connection, for as long as the client has
    /// subscriptions in it.
    ///
    /// A new password ends a user's subscriptions on the server. A client with a login notices that
    /// within about 10 s, logs in and subscribes again. If that login is refused, the subscription
    /// ends with an [`error`](Subscription::error).
    pub async fn subscribe(
        &self,
        service: &ServiceKey,
        filter: &Filter,
    ) -> Result<Subscription, Error> {
        let (session, subscription) = self.add_subscription(service, filter);
        let read = |envelope: Envelope, response: &Message| {
            session.wanted.receive(&envelope, response);
            Ok(())
        };
        let outcome = session.call(|| requests::subscribe(service, filter, true), read).await;
        if outcome.is_err() {
            self.remove_subscription(service);
        }
        outcome.map(|()| subscription)
    }

    /// Ends the subscription to `service`, if there is one.
    pub async fn unsubscribe(&self, service: &ServiceKey) -> Result<(), Error> {
        let Some((session, filter)) = self.remove_subscription(service) else { return Ok(()) };
        session.call(|| requests::subscribe(service, &filter, false), ignore_reply).await
    }

    /// Whether this client has a subscription to `service`.
    pub fn is_subscribed(&self, service: &ServiceKey) -> bool {
        let sessions = self.by_namespace.lock();
        let Some(session) = sessions.get(service.namespace()) else { return false };
        session.wanted.watched.lock().contains_key(service.grouped_name())
    }

    /// Whether a server passes a health check within a few seconds.
    pub async fn is_server_healthy(&self) -> bool {
        within(SERVER_TIMEOUT, self.main.check_health()).await.is_ok()
    }

    /// Notes a subscription in the session of its namespace, which is started if need be.
    fn add_subscription(
        &self,
        service: &ServiceKey,
        filter: &Filter,
    ) -> (Arc<Session>, Subscription) {
        let mut sessions = self.by_namespace.lock();
        let is_first_namespace = sessions.is_empty();
        let session = sessions.entry(service.namespace().into()).or_insert_with(|| {
            if is_first_namespace {
                self.main.clone()
            } else {
                Arc::new(Session::start(self.servers.clone()))
            }
        });
        (session.clone(), session.wanted.watch(service, filter, self.servers.held_token()))
    }

    /// Forgets a subscription, and returns its session and filter. A further session is let go with
    /// its last subscription. The main one keeps its namespace, as a push may still be on its way.
    fn remove_subscription(&self, service: &ServiceKey) -> Option<(Arc<Session>, Filter)> {
        let mut sessions = self.by_namespace.lock();
        let session = sessions.get(service.namespace())?.clone();
        let removed = session.wanted.watched.lock().remove(service.grouped_name());
        if session.wanted.watched.lock().is_empty() && !Arc::ptr_eq(&session, &self.main) {
            sessions.remove(service.namespace());
        }
        Some((session, removed?.filter))
    }
}

fn ignore_reply(_: Envelope, _: &Message) -> Result<(), Error> {
    Ok(())
}
