//! The naming operations over HTTP, in v1, which every Nacos-compatible server has.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use hashbrown::HashMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rollcall_core::model::{Address, Filter, Group, Instance, ServiceKey};
use serde::Deserialize;
use tokio::time::Instant;

use super::list::ListJson;
use super::{Error, List, SERVER_TIMEOUT, Servers, ServiceNames, Task, lock, within};
use crate::{Endpoint, json};

const INSTANCE: &str = "/nacos/v1/ns/instance";
const BACKUP: &str = "/nacos/rollcall/backup";
/// How long a server has for a request that may be of any size.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);
const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");
/// How often the client looks for beats that are due.
const BEAT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

type Form = form_urlencoded::Serializer<'static, String>;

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

#[derive(Debug, Default)]
struct Link {
    server: usize,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    sender: http1::SendRequest<Full<Bytes>>,
    host: HeaderValue,
    _driver: Task,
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
            lock(&self.shared.leases)
                .insert((service.clone(), instance.address().clone()), (instance, due));
        }
        Ok(())
    }

    pub async fn deregister_persistent(
        &self,
        service: &ServiceKey,
        instance: &Instance,
    ) -> Result<(), Error> {
        let form = at(service, instance.address(), instance.cluster())
            .append_pair("ephemeral", "false")
            .finish();
        self.shared.call(Method::DELETE, INSTANCE, form).await.map(drop)
    }

    pub async fn deregister(&self, service: &ServiceKey, address: &Address) -> Result<(), Error> {
        let _no_beat = self.shared.beating.lock().await;
        let held = lock(&self.shared.leases).remove(&(service.clone(), address.clone()));
        let cluster = held.as_ref().map_or("", |(instance, _)| instance.cluster());
        let form = at(service, address, cluster).append_pair("ephemeral", "true").finish();
        self.shared.call(Method::DELETE, INSTANCE, form).await.map(drop)
    }

    pub async fn query(&self, service: &ServiceKey, filter: &Filter) -> Result<List, Error> {
        let form = (about(service).append_pair("clusters", filter.clusters()))
            .append_pair("healthyOnly", flag(filter.is_healthy_only()))
            .finish();
        let body = self.shared.call(Method::GET, "/nacos/v1/ns/instance/list", form).await?;
        Ok(json::parse::<ListJson>(&body)?.to_list(service, &body))
    }

    /// Page `number` (from 1) of the services in `group`.
    pub async fn list_services(
        &self,
        group: &Group,
        number: u32,
        size: u32,
    ) -> Result<ServiceNames, Error> {
        let form = Form::new(String::new())
            .extend_pairs([("namespaceId", group.namespace()), ("groupName", group.name())])
            .extend_pairs([("pageNo", number.to_string()), ("pageSize", size.to_string())])
            .finish();
        Ok(json::parse(&self.shared.call(Method::GET, "/nacos/v1/ns/service/list", form).await?)?)
    }

    /// Whether any of the servers reports that it is ready.
    pub async fn is_server_healthy(&self) -> bool {
        let path = "/nacos/v1/console/health/readiness";
        self.shared.call(Method::GET, path, String::new()).await.is_ok()
    }

    /// All of a Rollcall cluster's durable data, as lines of JSON.
    pub async fn backup(&self) -> Result<Bytes, Error> {
        success(self.request(Method::GET, BACKUP, "").await?)
    }

    /// Adds some of a backup's lines to a Rollcall cluster's durable data.
    pub async fn restore(&self, rows: &str) -> Result<(), Error> {
        let form = Form::new(String::new()).append_pair("rows", rows).finish();
        success(self.request(Method::POST, BACKUP, &form).await?).map(drop)
    }

    /// Sends any request, with `form` as its body, and returns the response whatever its status.
    pub async fn request(
        &self,
        method: Method,
        target: &str,
        form: &str,
    ) -> Result<(StatusCode, Bytes), Error> {
        self.shared.request(method, target, form.to_owned().into(), LONG_TIMEOUT).await
    }
}

impl Shared {
    async fn register(&self, service: &ServiceKey, instance: &Instance) -> Result<(), Error> {
        let form = at(service, instance.address(), instance.cluster())
            .append_pair("weight", &instance.weight().to_string())
            .append_pair("healthy", flag(instance.is_healthy()))
            .append_pair("enabled", flag(instance.is_enabled()))
            .append_pair("ephemeral", flag(instance.is_ephemeral()))
            .append_pair("metadata", instance.metadata().as_json())
            .finish();
        self.call(Method::POST, INSTANCE, form).await.map(drop)
    }

    async fn beat_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(BEAT_CHECK_INTERVAL).await;
            let now = Instant::now();
            let due: Vec<_> = (lock(&self.leases).iter())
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
        let held = lock(&self.leases).get_mut(key).map(|(instance, due)| {
            *due = Instant::now() + instance.metadata().beat_timing().interval;
            instance.clone()
        });
        let Some(instance) = held else { return Ok(()) };
        let form = at(&key.0, &key.1, instance.cluster()).finish();
        let body = self.call(Method::PUT, "/nacos/v1/ns/instance/beat", form).await?;
        // r-nacos answers a bare `ok`.
        if json::parse::<Answer>(&body).is_ok_and(|answer| answer.code == 20404) {
            self.register(&key.0, &instance).await?;
        }
        Ok(())
    }

    /// Sends `form` as the body of a POST, or else as the query. Only a 200 is a success.
    async fn call(&self, method: Method, path: &str, form: String) -> Result<Bytes, Error> {
        success(match method {
            Method::POST => self.request(method, path, form.into(), SERVER_TIMEOUT).await?,
            _ => {
                self.request(method, &format!("{path}?{form}"), Bytes::new(), SERVER_TIMEOUT)
                    .await?
            }
        })
    }

    async fn request(
        &self,
        method: Method,
        target: &str,
        body: Bytes,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) =
            (method, target.parse().map_err(Error::connection)?);
        if let Some(token) = self.servers.token().await? {
            let bearer = [b"Bearer ", &*token].concat().try_into().map_err(Error::connection)?;
            request.headers_mut().insert(AUTHORIZATION, bearer);
        }
        self.link.lock().await.send(&self.servers, &request, timeout).await
    }
}

/// Sends `form` to the route on which all versions of Nacos take a login.
pub(super) async fn log_in(servers: &Servers, form: &str) -> Result<Bytes, Error> {
    let request = Request::post("/nacos/v1/auth/login").body(Full::from(form.to_owned()));
    success(
        Link::default().send(servers, &request.map_err(Error::connection)?, SERVER_TIMEOUT).await?,
    )
}

impl Link {
    /// Tries the servers in turn, from the one that last answered.
    async fn send(
        &mut self,
        servers: &Servers,
        request: &Request<Full<Bytes>>,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let mut outcome = Err(Error::NoServers);
        // A kept connection may have been closed meanwhile, which earns its server a second try.
        let tries = servers.endpoints.len() + usize::from(self.open.is_some());
        for (index, server) in
            servers.endpoints.iter().enumerate().cycle().skip(self.server).take(tries)
        {
            self.server = index;
            outcome = within(timeout, self.exchange(servers, server, request.clone())).await;
            if outcome.as_ref().is_ok_and(|(status, _)| !status.is_server_error()) {
                break;
            }
            self.open = None;
        }
        outcome
    }

    async fn exchange(
        &mut self,
        servers: &Servers,
        server: &Endpoint,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), Error> {
        // Taken, so that an exchange that is cancelled halfway closes the connection.
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let socket = TokioIo::new(servers.dial(server.http(), b"http/1.1").await?);
                let (sender, driver) = http1::handshake(socket).await.map_err(Error::connection)?;
                let host = server.to_string().try_into().map_err(Error::connection)?;
                Open { sender, host, _driver: Task::spawn(driver) }
            }
        };
        request.headers_mut().extend([(HOST, open.host.clone()), (CONTENT_TYPE, FORM)]);
        open.sender.ready().await.map_err(Error::connection)?;
        let (head, body) =
            open.sender.send_request(request).await.map_err(Error::connection)?.into_parts();
        let body = body.collect().await.map_err(Error::connection)?.to_bytes();
        self.open = Some(open);
        Ok((head.status, body))
    }
}

fn success((status, body): (StatusCode, Bytes)) -> Result<Bytes, Error> {
    if status == StatusCode::OK {
        return Ok(body);
    }
    Err(Error::Refused {
        code: status.as_u16().into(),
        message: String::from_utf8_lossy(&body).into(),
    })
}

fn about(service: &ServiceKey) -> Form {
    let mut form = Form::new(String::with_capacity(256));
    form.append_pair("namespaceId", service.namespace());
    form.append_pair("groupName", service.group()).append_pair("serviceName", service.name());
    form
}

fn at(service: &ServiceKey, address: &Address, cluster: &str) -> Form {
    let mut form = about(service);
    form.append_pair("ip", address.ip()).append_pair("clusterName", cluster);
    form.append_pair("port", itoa::Buffer::new().format(address.port()));
    form
}

fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
