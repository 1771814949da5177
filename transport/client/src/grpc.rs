//! The naming operations over gRPC.

use std::sync::Arc;

use rollcall_model::{Filter, Group, Instance, ServiceKey};
use rollcall_wire::json;
use tokio::sync::watch;

use super::envelope::Envelope;
use super::requests;
use super::supervisor::{Supervisor, Wanted, Watched};
use super::{
    Connection, Error, List, Message, RETRY_WAIT, SERVER_TIMEOUT, Servers, ServiceNames, TIMEOUT,
    Task, within,
};

/// A gRPC client. Its instances and subscriptions follow it from server to server, and end when
/// it is dropped. An instance that timed out on its way to a server is sent with the rest to the next.
#[derive(Debug)]
pub struct Client {
    wanted: Arc<Wanted>,
    current: watch::Receiver<Option<Arc<Connection>>>,
    _supervisor: Task,
}

/// The lists of one service. A slow reader skips to the latest.
#[derive(Debug)]
pub struct Subscription(watch::Receiver<Option<List>>);

impl Subscription {
    /// The current list at first, and then each newer one. `None` once the subscription has ended.
    pub async fn next(&mut self) -> Option<List> {
        self.0.changed().await.ok()?;
        self.0.borrow_and_update().clone()
    }
}

impl Client {
    /// Connects to the first of `servers` that answers.
    pub async fn connect(servers: impl Into<Servers>) -> Result<Self, Error> {
        let (sender, current) = watch::channel(None);
        let wanted = Arc::<Wanted>::default();
        let mut supervisor = Supervisor {
            servers: servers.into(),
            next_server: 0,
            wanted: wanted.clone(),
            current: sender,
        };
        let opened = supervisor.connect().await?;
        Ok(Self { wanted, current, _supervisor: Task::spawn(supervisor.run(opened)) })
    }

    /// Makes `instance` the one that this client publishes in `service`. A persistent instance
    /// belongs to no client: it is added, and stays.
    pub async fn register(&self, service: &ServiceKey, instance: Instance) -> Result<(), Error> {
        if instance.is_ephemeral() {
            return self.register_batch(service, vec![instance]).await;
        }
        self.call(|| requests::register(service, &instance), |_, _| Ok(())).await
    }

    pub async fn deregister_persistent(
        &self,
        service: &ServiceKey,
        instance: &Instance,
    ) -> Result<(), Error> {
        let instance = instance.clone().into_persistent();
        self.call(|| requests::deregister(service, &instance), |_, _| Ok(())).await
    }

    /// Removes all that this client publishes in `service`.
    pub async fn deregister(&self, service: &ServiceKey) -> Result<(), Error> {
        self.register_batch(service, Vec::new()).await
    }

    /// Replaces all that this client publishes in `service`.
    pub async fn register_batch(
        &self,
        service: &ServiceKey,
        instances: Vec<Instance>,
    ) -> Result<(), Error> {
        let want = |instances: Vec<Instance>| {
            let mut published = self.wanted.published.lock();
            let before = if instances.is_empty() {
                published.remove(service)
            } else {
                published.insert(service.clone(), instances)
            };
            before.unwrap_or_default()
        };
        let before = want(instances.clone());
        // A retry sends what is wanted by then, so that it cannot undo a later call.
        let request = || {
            let published = self.wanted.published.lock();
            requests::publish(
                service,
                published.get(service).map_or(&[], Vec::as_slice),
                before.first(),
            )
        };
        let outcome = self.call(request, |_, _| Ok(())).await;
        let is_latest = || {
            self.wanted.published.lock().get(service).map_or(&[][..], Vec::as_slice) == instances
        };
        if outcome.as_ref().is_err_and(|error| !error.is_transient()) && is_latest() {
            want(before);
        }
        outcome
    }

    pub async fn query(&self, service: &ServiceKey, filter: &Filter) -> Result<List, Error> {
        self.call(
            || requests::query(service, filter),
            |envelope, response| {
                Ok(envelope.service_info.unwrap_or_default().to_list(service, &response.json))
            },
        )
        .await
    }

    /// Page `number` (from 1) of the services in `group`.
    pub async fn list_services(
        &self,
        group: &Group,
        number: u32,
        size: u32,
    ) -> Result<ServiceNames, Error> {
        let request = || requests::list_services(group, number, size);
        self.call(request, |_, response| Ok(json::parse(&response.json)?)).await
    }

    /// Subscribes to the clusters of `filter`, ending any earlier subscription to `service`.
    pub async fn subscribe(
        &self,
        service: &ServiceKey,
        filter: &Filter,
    ) -> Result<Subscription, Error> {
        let name = service.grouped_name();
        let (latest, subscription) = watch::channel(None);
        {
            let mut watched = self.wanted.watched.lock();
            if watched.get(name).is_some_and(|other| other.service != *service) {
                return Err(Error::Ambiguous(name.into()));
            }
            watched.insert(
                name.into(),
                Watched { service: service.clone(), filter: filter.clone(), stamp_ms: 0, latest },
            );
        }
        let subscribed = self.call(
            || requests::subscribe(service, filter, true),
            |envelope, response| {
                self.wanted.receive(&envelope, response);
                Ok(Subscription(subscription.clone()))
            },
        );
        subscribed.await.inspect_err(|_| drop(self.wanted.watched.lock().remove(name)))
    }

    pub async fn unsubscribe(&self, service: &ServiceKey) -> Result<(), Error> {
        if !self.is_subscribed(service) {
            return Ok(());
        }
        let ended = self.wanted.watched.lock().remove(service.grouped_name());
        let filter = ended.map(|ended| ended.filter).unwrap_or_default();
        self.call(|| requests::subscribe(service, &filter, false), |_, _| Ok(())).await
    }

    pub fn is_subscribed(&self, service: &ServiceKey) -> bool {
        let watched = self.wanted.watched.lock();
        watched.get(service.grouped_name()).is_some_and(|watched| watched.service == *service)
    }

    /// Whether a server passes a health check within a few seconds.
    pub async fn is_server_healthy(&self) -> bool {
        within(SERVER_TIMEOUT, async {
            wait_for_connection(&mut self.current.clone()).await?.check_health().await
        })
        .await
        .is_ok()
    }

    /// Sends `request` until a server answers it for good, and reads a success with `read`.
    async fn call<T>(
        &self,
        request: impl Fn() -> Message,
        read: impl Fn(Envelope, &Message) -> Result<T, Error>,
    ) -> Result<T, Error> {
        within(TIMEOUT, async {
            loop {
                let mut changes = self.current.clone();
                let connection = wait_for_connection(&mut changes).await?;
                let request = request();
                let outcome = tokio::select! {
                    biased;
                    response = connection.send(&request) => {
                        response.and_then(|response| read(Envelope::of_success(&response)?, &response))
                    }
                    _ = changes.changed() => continue,
                };
                if !outcome.as_ref().is_err_and(Error::is_transient) {
                    return outcome;
                }
                drop(connection);
                tokio::time::sleep(RETRY_WAIT).await;
            }
        })
        .await
    }
}

async fn wait_for_connection(
    current: &mut watch::Receiver<Option<Arc<Connection>>>,
) -> Result<Arc<Connection>, Error> {
    let connection = current.wait_for(Option::is_some).await.ok().and_then(|some| some.clone());
    connection.ok_or_else(|| Error::connection("the client has stopped"))
}
