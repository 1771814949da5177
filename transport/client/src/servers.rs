//! Where a client finds its servers, and how it makes itself known to them.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use parking_lot::Mutex;
use rollcall_wire::tls::Socket;
use rollcall_wire::{ContextPath, Endpoint, authority, json};
use rustls::ClientConfig;
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::pool::{Pool, Request, success};
use super::{Error, Method, Params, SERVER_TIMEOUT};

/// Cheap to clone. Clones share one login.
#[derive(Clone, Default)]
pub struct Servers {
    pub(super) endpoints: Arc<[Endpoint]>,
    context_path: ContextPath,
    /// `None` is the default.
    grpc_offset: Option<i32>,
    tls: Option<Arc<ClientConfig>>,
    login: Option<Arc<Login>>,
    token: Option<Bytes>,
}

struct Login {
    form: Params,
    /// With the time at which to get the next.
    token: Mutex<Option<(Bytes, Instant)>>,
    logging_in: tokio::sync::Mutex<()>,
}

/// Passwords and tokens stay out of logs.
impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoints.fmt(f)
    }
}

impl From<Vec<Endpoint>> for Servers {
    fn from(endpoints: Vec<Endpoint>) -> Self {
        Self { endpoints: endpoints.into(), ..Self::default() }
    }
}

impl From<&Endpoint> for Servers {
    fn from(endpoint: &Endpoint) -> Self {
        vec![endpoint.clone()].into()
    }
}

impl Servers {
    pub fn with_context_path(self, context_path: ContextPath) -> Self {
        Self { context_path, ..self }
    }

    /// Sets how far each server's gRPC port is from its HTTP port.
    pub fn with_grpc_offset(self, offset: i32) -> Self {
        Self { grpc_offset: Some(offset), ..self }
    }

    pub fn with_tls(self, config: ClientConfig) -> Self {
        Self { tls: Some(config.into()), ..self }
    }

    pub fn with_login(self, user: &str, password: &str) -> Self {
        let form = Params::default().with("username", user).with("password", password);
        let (token, logging_in) = Default::default();
        Self { login: Some(Arc::new(Login { form, token, logging_in })), ..self }
    }

    /// Shows `token` instead of logging in.
    pub fn with_token(self, token: &str) -> Self {
        Self { login: None, token: Some(token.to_owned().into()), ..self }
    }

    /// The same way in, at one server.
    pub fn at(&self, server: &Endpoint) -> Self {
        Self { endpoints: [server.clone()].into(), ..self.clone() }
    }

    pub fn first(&self) -> Result<&Endpoint, Error> {
        self.endpoints.first().ok_or(Error::NoServers)
    }

    pub fn context_path(&self) -> &ContextPath {
        &self.context_path
    }

    /// Connects to the first one's gRPC port.
    pub(super) async fn dial_grpc(&self) -> Result<Socket, Error> {
        let (host, http_port) = self.first()?.http();
        let offset = self.grpc_offset.unwrap_or(Endpoint::GRPC_OFFSET.into());
        let port = Endpoint::grpc_port(http_port, offset).ok_or(Error::GrpcOffset(offset))?;
        self.dial((host, port), b"h2").await.map_err(|cause| {
            let address = authority((host, port));
            Error::connection(format!(
                "cannot reach {address} for gRPC (the HTTP port {http_port} plus the offset \
                 {offset}): {cause}"
            ))
        })
    }

    /// Connects to the first one's HTTP port.
    pub async fn dial_http(&self) -> Result<Socket, Error> {
        let server = self.first()?;
        let socket = self.dial(server.http(), b"http/1.1").await;
        socket.map_err(|cause| Error::connection(format!("cannot reach {server}: {cause}")))
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    async fn dial(&self, (host, port): (&str, u16), alpn: &[u8]) -> io::Result<Socket> {
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        let Some(config) = &self.tls else { return Ok(Either::Left(socket)) };
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        let connector = TlsConnector::from(config.clone());
        let stream = Box::pin(connector.with_alpn(vec![alpn.into()]).connect(name, socket)).await?;
        Ok(Either::Right(Box::new(stream.into())))
    }

    /// Logs in when it has to.
    pub async fn token(&self) -> Result<Option<Bytes>, Error> {
        let Some(login) = &self.login else { return Ok(self.token.clone()) };
        match login.fresh_token() {
            Some(token) => Ok(Some(token)),
            None => Box::pin(self.log_in(login)).await.map(Some),
        }
    }

    async fn log_in(&self, login: &Login) -> Result<Bytes, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            access_token: String,
            token_ttl: u32,
        }

        let _one_at_a_time = login.logging_in.lock().await;
        if let Some(token) = login.fresh_token() {
            return Ok(token);
        }
        let request = Request::to_route(self, Method::POST, "/v1/auth/login", &login.form);
        let response =
            Pool::new(self.clone()).send_with_token(&request, None, SERVER_TIMEOUT).await?;
        let answer: Answer = json::parse(&success(response)?)?;
        let renew_at = Instant::now() + Duration::from_secs(answer.token_ttl.into()) / 2;
        Ok(login.token.lock().insert((answer.access_token.into(), renew_at)).0.clone())
    }
}

impl Login {
    fn fresh_token(&self) -> Option<Bytes> {
        self.token
            .lock()
            .clone()
            .filter(|(_, renew_at)| Instant::now() < *renew_at)
            .map(|(token, _)| token)
    }
}
