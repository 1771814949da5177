//! Requests that many tests make of a server.

use std::net::Ipv4Addr;

use http::Method;
use rollcall_core::model::{Filter, Instance, ServiceKey};
use rollcall_transport::client::{Client, HttpClient};
use serde_json::{Value, json};

use super::{PORT, Server, eventually, service};

impl Server {
    pub(crate) async fn client(&self) -> Client {
        Client::connect(vec![self.endpoint()]).await.unwrap()
    }

    /// Sends `METHOD /path?query`, where the path follows `/nacos`. Returns the status and body.
    pub(crate) async fn http(&self, request: &str, form: &str) -> (u16, String) {
        let (method, target) = request.split_once(' ').unwrap();
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let client = HttpClient::new(vec![self.endpoint()]);
        let (status, body) =
            client.request(method, &format!("/nacos{target}"), form).await.unwrap();
        (status.as_u16(), String::from_utf8(body.into()).unwrap())
    }

    pub(crate) async fn json(&self, request: &str, form: &str) -> Value {
        let (status, body) = self.http(request, form).await;
        assert_eq!(status, 200, "{request}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    pub(crate) async fn ok(&self, request: &str, form: &str) {
        let (status, body) = self.http(request, form).await;
        assert_eq!(status, 200, "{request}: {body}");
    }

    pub(crate) async fn list(&self, service: &ServiceKey) -> Vec<Instance> {
        let list = HttpClient::new(vec![self.endpoint()]).query(service, &Filter::default()).await;
        list.unwrap().instances().unwrap()
    }

    /// Its part in the group for durable data.
    pub(crate) async fn role(&self) -> Value {
        self.json("GET /v1/core/cluster/self", "").await["data"]["extendInfo"]["raftRole"].take()
    }

    /// Creates a persistent service whose instances are not probed.
    pub(crate) async fn unchecked(&self, name: &str) {
        self.ok("POST /v1/ns/service", &format!("serviceName={name}")).await;
        self.set_checker(name, &json!({ "type": "NONE" })).await;
    }

    pub(crate) async fn set_checker(&self, name: &str, checker: &Value) {
        let checker =
            String::from_iter(form_urlencoded::byte_serialize(checker.to_string().as_bytes()));
        let form = "clusterName=DEFAULT&checkPort=80&useInstancePort4Check=true";
        self.ok(
            "PUT /v1/ns/cluster",
            &format!("serviceName={name}&{form}&healthChecker={checker}"),
        )
        .await;
    }

    /// Registers a persistent instance on `ip`, at the port that tests use.
    pub(crate) async fn register_probed(&self, name: &str, ip: Ipv4Addr) {
        self.ok(
            "POST /v1/ns/instance",
            &format!("serviceName={name}&ip={ip}&port={PORT}&ephemeral=false"),
        )
        .await;
    }

    /// Waits for the true health of a service's one instance, which no threshold hides.
    pub(crate) async fn health_becomes(&self, name: &str, healthy: bool) {
        let (client, filter) =
            (HttpClient::new(vec![self.endpoint()]), Filter::new("", true).unwrap());
        eventually(async || {
            let list = client.query(&service(name), &filter).await.unwrap();
            list.instances().unwrap().len() == usize::from(healthy)
        })
        .await;
    }
}
