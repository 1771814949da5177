//! Requests that many tests make of a server.

use std::net::Ipv4Addr;

use rollcall_client::{Client, HttpClient, Servers};
use rollcall_model::{Filter, Instance, ServiceKey};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{ADMIN_PASSWORD, PORT, Server, eventually, service, soon};

impl Server {
    pub(crate) async fn client(&self) -> Client {
        Client::connect(self.servers.clone()).await.unwrap()
    }

    /// Sends `METHOD /path?query`, where the path follows `/nacos`. Returns the status and body.
    pub(crate) async fn http(&self, request: &str, form: &str) -> (u16, String) {
        send(self.servers.clone(), request, form).await
    }

    /// The same with `token` for a login.
    pub(crate) async fn http_as(&self, token: &str, request: &str) -> (u16, String) {
        send(self.servers.clone().with_token(token), request, "").await
    }

    /// Sends `bytes` to the HTTP port, and returns all that comes back.
    pub(crate) async fn raw(&self, bytes: &[u8]) -> String {
        let mut socket = TcpStream::connect((self.ip, PORT)).await.unwrap();
        let mut answer = String::new();
        socket.write_all(bytes).await.unwrap();
        soon(socket.read_to_string(&mut answer)).await.unwrap();
        answer
    }

    /// Adds a user whose password is `NAME's`, with a role of the same name.
    pub(crate) async fn add_user(&self, name: &str, permissions: &[(&str, &str)]) {
        self.ok("POST /v1/auth/users", &format!("username={name}&password={name}'s")).await;
        self.ok("POST /v1/auth/roles", &format!("username={name}&role={name}")).await;
        for (resource, action) in permissions {
            self.ok(
                "POST /v1/auth/permissions",
                &format!("role={name}&resource={resource}&action={action}"),
            )
            .await;
        }
    }

    pub(crate) async fn token_of(&self, name: &str) -> String {
        let password = if name == "nacos" { ADMIN_PASSWORD.into() } else { format!("{name}'s") };
        let login =
            self.json("POST /v1/auth/login", &format!("username={name}&password={password}")).await;
        login["accessToken"].as_str().unwrap().into()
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
        let list = HttpClient::new(self.servers.clone()).query(service, &Filter::default()).await;
        list.unwrap().instances().unwrap()
    }

    pub(crate) async fn is_ready(&self) -> bool {
        self.http_as("", "GET /v1/console/health/readiness").await.0 == 200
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
        let client = HttpClient::new(self.servers.clone());
        let filter = Filter::new("", true).unwrap();
        eventually(async || {
            let list = client.query(&service(name), &filter).await.unwrap();
            list.instances().unwrap().len() == usize::from(healthy)
        })
        .await;
    }
}

async fn send(servers: Servers, request: &str, form: &str) -> (u16, String) {
    let (method, target) = request.split_once(' ').unwrap();
    let client = HttpClient::new(servers);
    let target = format!("/nacos{target}");
    let (status, body) = client.request(method.parse().unwrap(), &target, form).await.unwrap();
    (status.as_u16(), String::from_utf8(body.into()).unwrap())
}
