//! Calls over HTTP. The naming operations use v1, which every Nacos-compatible server has.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hashbrown::HashMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use http::{Method, Request, StatusCode};
use http_body_util::Full;
use parking_lot::Mutex;
use rollcall_model::{Address, Filter, Group, Instance, ServiceKey};
use rollcall_wire::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::link::{Link, success};
use super::list::ListJson;
use super::{Error, Hosts, List, Params, SERVER_TIMEOUT, SentEvents, Servers, ServiceNames, Task};

const INSTANCE: &str = "/v1/ns/instance";
const BACKUP: &str = "/rollcall/backup";
/// How long a server has for a request that may be of any size.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);
/// How often the client looks for beats that are due.
const BEAT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// An HTTP client on one connection. It beats for its instances until it is dropped.
#[derive(Debug)]
pub struct HttpClient {
    shared: Arc<Shared>,
    _beats: Task,
}

#[derive(Debug)]
struct Shared {
    servers: Servers,
    link: tokio::sync::Mutex<Link>,
    /// Each instance, and when its next beat is due.
    leases: Mutex<HashMap<(ServiceKey, Address), (Instance, Instant)>>,
    /// Held over a beat, so that it cannot register again what is being changed.
    beating: tokio::sync::Mutex<()>,
}

impl HttpClient {
    /// Connects when it is first used. Call it within a tokio runtime.
    pub fn new(servers: impl Into<Servers>) -> Self {
        let (link, leases, beating) = Default::default();
        let shared = Arc::new(Shared { servers: servers.into(), link, leases, beating });
        Self { shared: shared.clone(), _beats: Task::spawn(shared.beat_forever()) }
    }

    pub async fn register(&self, service: &ServiceKey, instance: Instance) -> Result<(), Error> {
        let _no_beat = self.shared.beating.lock().await;
        self.shared.register(service, &instance).await?;
        if instance.is_ephemeral() {
            let due = Instant::now() + instance.metadata().beat_timing().interval;
            self.shared
                .leases
                .lock()
                .insert((service.clone(), instance.address().clone()), (instance, due));
        }
        Ok(())
    }

    pub async fn deregister_persistent(
        &self,
        service: &ServiceKey,
        instance: &Instance,
    ) -> Result<(), Error> {
        let params = Params::of(service).at(instance.address(), instance.cluster());
        self.shared
            .call(Method::DELETE, INSTANCE, &params.with("ephemeral", "false"))
            .await
            .map(drop)
    }

    pub async fn deregister(&self, service: &ServiceKey, address: &Address) -> Result<(), Error> {
        let _no_beat = self.shared.beating.lock().await;
        let held = self.shared.leases.lock().remove(&(service.clone(), address.clone()));
        let cluster = held.as_ref().map_or("", |(instance, _)| instance.cluster());
        let params = Params::of(service).at(address, cluster).with("ephemeral", "true");
        self.shared.call(Method::DELETE, INSTANCE, &params).await.map(drop)
    }

    pub async fn query(&self, service: &ServiceKey, filter: &Filter) -> Result<List, Error> {
        let params = (Params::of(service).with("clusters", filter.clusters()))
            .with_plain("healthyOnly", filter.is_healthy_only());
        let body = self.shared.call(Method::GET, "/v1/ns/instance/list", &params).await?;
        Ok(json::parse::<ListJson>(&body)?.to_list(service, &body))
    }

    /// Page `number` (from 1) of the services in `group`.
    pub async fn list_services(
        &self,
        group: &Group,
        number: u32,
        size: u32,
    ) -> Result<ServiceNames, Error> {
        let params = (Params::default().with("namespaceId", group.namespace()))
            .with("groupName", group.name())
            .page(number as usize, size as usize);
        self.json(Method::GET, "/v1/ns/service/list", &params).await
    }

    /// All of a service's instances, disabled ones included, each with its true health.
    pub async fn catalog(&self, service: &ServiceKey) -> Result<Hosts, Error> {
        #[derive(Deserialize)]
        struct Answer {
            data: Page,
        }
        #[derive(Deserialize)]
        struct Page {
            instances: Box<RawValue>,
        }
        let params = Params::of(service).unpaged();
        let answer: Answer = self.json(Method::GET, "/v2/ns/catalog/instances", &params).await?;
        Hosts::read(answer.data.instances.get().as_bytes(), service)
    }

    /// Whether any of the servers reports that it is ready.
    pub async fn is_server_healthy(&self) -> bool {
        self.shared
            .call(Method::GET, "/v1/console/health/readiness", &Params::default())
            .await
            .is_ok()
    }

    /// All of a Rollcall cluster's durable data, as lines of JSON.
    pub async fn backup(&self) -> Result<Bytes, Error> {
        self.call(Method::GET, BACKUP, &Params::default()).await
    }

    /// Adds some of a backup's lines to a Rollcall cluster's durable data.
    pub async fn restore(&self, rows: &str) -> Result<(), Error> {
        self.call(Method::POST, BACKUP, &Params::default().with("rows", rows)).await.map(drop)
    }

    /// Calls the route at `path`, which follows the context path. Only a 200 is a success.
    pub async fn call(&self, method: Method, path: &str, params: &Params) -> Result<Bytes, Error> {
        let request = self.shared.to_route(method, path, params).await?;
        success(self.shared.send(&request, LONG_TIMEOUT).await?)
    }

    /// The same for a route that answers with JSON.
    pub async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        params: &Params,
    ) -> Result<T, Error> {
        Ok(json::parse(&self.call(method, path, params).await?)?)
    }

    /// Follows the server-sent events of a route, on a connection of their own.
    pub async fn events(&self, path: &str, params: &Params) -> Result<SentEvents, Error> {
        let request = self.shared.to_route(Method::GET, path, params).await?;
        Link::default().follow(&self.shared.servers, &request).await
    }

    /// Sends any request, with `form` as its body, and returns the response whatever its status.
    pub async fn request(
        &self,
        method: Method,
        target: &str,
        form: &str,
    ) -> Result<(StatusCode, Bytes), Error> {
        self.shared.send(&self.shared.to_target(method, target, form).await?, LONG_TIMEOUT).await
    }

    /// As [`request`](Self::request), for the few routes of Nacos whose body is JSON.
    pub async fn request_with_json(
        &self,
        method: Method,
        target: &str,
        json: &str,
    ) -> Result<(StatusCode, Bytes), Error> {
        let mut request = self.shared.to_target(method, target, json).await?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.shared.send(&request, LONG_TIMEOUT).await
    }
}

impl Shared {
    async fn register(&self, service: &ServiceKey, instance: &Instance) -> Result<(), Error> {
        let params = Params::of(service).with_instance(instance);
        self.call(Method::POST, INSTANCE, &params).await.map(drop)
    }

    async fn beat_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(BEAT_CHECK_INTERVAL).await;
            let now = Instant::now();
            let due: Vec<_> = (self.leases.lock().iter())
                .filter(|(_, (_, due))| *due <= now)
                .map(|(key, _)| key.clone())
                .collect();
            for key in due {
                if let Err(error) = self.beat(&key).await {
                    tracing::warn!(error = error.to_string(), service = ?key.0, address = ?key.1, "a beat failed");
                }
            }
        }
    }

    async fn beat(&self, key: &(ServiceKey, Address)) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Answer {
            code: u32,
        }

        let _beating = self.beating.lock().await;
        let held = self.leases.lock().get_mut(key).map(|(instance, due)| {
            *due = Instant::now() + instance.metadata().beat_timing().interval;
            instance.clone()
        });
        let Some(instance) = held else { return Ok(()) };
        let params = Params::of(&key.0).at(&key.1, instance.cluster());
        let body = self.call(Method::PUT, "/v1/ns/instance/beat", &params).await?;
        // r-nacos answers a bare `ok`.
        if json::parse::<Answer>(&body).is_ok_and(|answer| answer.code == 20404) {
            self.register(&key.0, &instance).await?;
        }
        Ok(())
    }

    /// For a call that any working server answers at once.
    async fn call(&self, method: Method, path: &str, params: &Params) -> Result<Bytes, Error> {
        success(self.send(&self.to_route(method, path, params).await?, SERVER_TIMEOUT).await?)
    }

    async fn send(
        &self,
        request: &Request<Full<Bytes>>,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        self.link.lock().await.send(&self.servers, request, timeout).await
    }

    /// `params` are the body of a POST, or else the query.
    async fn to_route(
        &self,
        method: Method,
        path: &str,
        params: &Params,
    ) -> Result<Request<Full<Bytes>>, Error> {
        let context = self.servers.context_path().prefix();
        match method {
            Method::POST => self.to_target(method, &[context, path].concat(), &params.0).await,
            _ => self.to_target(method, &[context, path, "?", &params.0].concat(), "").await,
        }
    }

    async fn to_target(
        &self,
        method: Method,
        target: &str,
        form: &str,
    ) -> Result<Request<Full<Bytes>>, Error> {
        let mut request = Request::new(Full::from(form.to_owned()));
        (*request.method_mut(), *request.uri_mut()) =
            (method, target.parse().map_err(Error::connection)?);
        if let Some(token) = self.servers.token().await? {
            let bearer = [b"Bearer ", &*token].concat().try_into().map_err(Error::connection)?;
            request.headers_mut().insert(AUTHORIZATION, bearer);
        }
        Ok(request)
    }
}

/// Sends `form` to the route on which all versions of Nacos take a login.
pub(super) async fn log_in(servers: &Servers, form: &str) -> Result<Bytes, Error> {
    let target = format!("{}/v1/auth/login", servers.context_path().prefix());
    let request = Request::post(target).body(Full::from(form.to_owned()));
    success(
        Link::default().send(servers, &request.map_err(Error::connection)?, SERVER_TIMEOUT).await?,
    )
}
