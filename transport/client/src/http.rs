//! Calls over HTTP. The naming operations use v1, which every Nacos-compatible server has.

use std::sync::Arc;
use std::time::Duration;

use super::beats::{Beats, INSTANCE_PATH};
use super::list::ListJson;
use super::pool::{Pool, Request, success};
use super::{Error, Hosts, List, Params, SentEvents, Servers, ServiceNames, Task};
use bytes::Bytes;
use http::{Method, StatusCode};
use rollcall_model::{Address, Filter, Group, Instance, ServiceKey};
use rollcall_wire::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

const BACKUP: &str = "/rollcall/backup";
/// How long a server has for a request that may be of any size.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);
/// A client that speaks HTTP. It sends beats for its ephemeral instances until it is dropped.
///
/// Calls may overlap. Each takes a connection from a pool, so a slow call delays neither the other
/// calls nor the beats. A call moves on to the next server if one fails or answers with a 5xx.
#[derive(Debug)]
pub struct HttpClient {
    pool: Arc<Pool>,
    beats: Arc<Beats>,
    _beating: Task,
}

impl HttpClient {
    /// Makes a client, which connects when it is first used. Call it within a tokio runtime.
    pub fn new(servers: impl Into<Servers>) -> Self {
        let pool = Arc::new(Pool::new(servers.into()));
        let beats = Arc::new(Beats::new(pool.clone()));
        let beating = Task::spawn(beats.clone().run());
        Self { pool, beats, _beating: beating }
    }

    /// Adds `instance` to `service`, or replaces the instance at its address. If the instance is
    /// ephemeral, the client sends beats for it from now on.
    pub async fn register(&self, service: &ServiceKey, instance: Instance) -> Result<(), Error> {
        self.beats.register(service, instance).await
    }

    /// Removes the persistent instance with `instance`'s address and cluster.
    pub async fn deregister_persistent(
        &self,
        service: &ServiceKey,
        instance: &Instance,
    ) -> Result<(), Error> {
        let params = Params::of(service).at(instance.address(), instance.cluster());
        let params = params.with("ephemeral", "false");
        self.pool.call(Method::DELETE, INSTANCE_PATH, &params).await.map(drop)
    }

    /// Removes the ephemeral instance at `address`, and stops its beats.
    pub async fn deregister(&self, service: &ServiceKey, address: &Address) -> Result<(), Error> {
        self.beats.deregister(service, address).await
    }

    /// Asks the server for the instances of `service` that `filter` selects.
    pub async fn query(&self, service: &ServiceKey, filter: &Filter) -> Result<List, Error> {
        let params = (Params::of(service).with("clusters", filter.clusters()))
            .with_plain("healthyOnly", filter.is_healthy_only());
        let body = self.pool.call(Method::GET, "/v1/ns/instance/list", &params).await?;
        Ok(json::parse::<ListJson>(&body)?.to_list(service, &body))
    }

    /// Lists page `number` (from 1) of the services in `group`, with `size` names on each page.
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

    /// Lists all of a service's instances, disabled ones included. Each has its true health, which
    /// the service's protection threshold can hide from a query.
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
        self.pool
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
        let request = Request::to_route(self.pool.servers(), method, path, params);
        success(self.pool.send(&request, LONG_TIMEOUT).await?)
    }

    /// Makes a [`call`](Self::call), and reads the answer as JSON.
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
        let request = Request::to_route(self.pool.servers(), Method::GET, path, params);
        self.pool.follow(&request).await
    }

    /// Sends any request, and returns the response whatever its status. `target` is the whole path,
    /// context path included, and the query. `form` is the body.
    pub async fn request(
        &self,
        method: Method,
        target: &str,
        form: &str,
    ) -> Result<(StatusCode, Bytes), Error> {
        self.pool.send(&Request::with_form(method, target.into(), form), LONG_TIMEOUT).await
    }

    /// Sends a [`request`](Self::request) whose body is JSON, as a few of Nacos's routes require.
    pub async fn request_with_json(
        &self,
        method: Method,
        target: &str,
        json: &str,
    ) -> Result<(StatusCode, Bytes), Error> {
        let request = Request {
            method,
            target: target.into(),
            content_type: "application/json",
            body: json.to_owned().into(),
        };
        self.pool.send(&request, LONG_TIMEOUT).await
    }
}
