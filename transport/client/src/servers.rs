//! Where a client finds its servers, and how it makes itself known to them.

use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use rollcall_wire::tls::Socket;
use rollcall_wire::{ContextPath, Endpoint, authority, json};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::login::{Login, LoginAnswer};
use super::pool::{Pool, Request, success};
use super::{Error, Method, SERVER_TIMEOUT};

/// The addresses of a cluster's servers, and the context path, login and TLS settings with which to
/// reach them. It is cheap to clone, and clones share one login.
#[derive(Clone, Default)]
pub struct Servers {
    pub(super) endpoints: Arc<[Endpoint]>,
    context_path: ContextPath,
    /// `None` stands for [`Endpoint::GRPC_OFFSET`].
    grpc_offset: Option<i32>,
    tls: Option<Arc<ClientConfig>>,
    login: Option<Arc<Login>>,
    /// The token that the application gave in place of a login.
    token: Option<Bytes>,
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
    /// Sets the prefix of the servers' HTTP routes, which is `/nacos` by default.
    pub fn with_context_path(self, context_path: ContextPath) -> Self {
        Self { context_path, ..self }
    }

    /// Sets how far each server's gRPC port is from its HTTP port, which is 1000 by default.
    pub fn with_grpc_offset(self, offset: i32) -> Self {
        Self { grpc_offset: Some(offset), ..self }
    }

    /// Connects with TLS. [`tls::client_config`](crate::tls::client_config) makes a `config` from
    /// PEM files.
    pub fn with_tls(self, config: ClientConfig) -> Self {
        Self { tls: Some(config.into()), ..self }
    }

    /// Logs in as `user`. The client logs in again when half of a token's life has passed, and when
    /// a server refuses the token.
    pub fn with_login(self, user: &str, password: &str) -> Self {
        Self { login: Some(Arc::new(Login::new(user, password))), ..self }
    }

    /// Sends `token` with each request instead of logging in. The client cannot renew it.
    pub fn with_token(self, token: &str) -> Self {
        Self { login: None, token: Some(token.to_owned().into()), ..self }
    }

    /// Returns the same settings and login, with `server` as the only server.
    pub fn at(&self, server: &Endpoint) -> Self {
        Self { endpoints: [server.clone()].into(), ..self.clone() }
    }

    /// The first server's address.
    pub fn first(&self) -> Result<&Endpoint, Error> {
        self.endpoints.first().ok_or(Error::NoServers)
    }

    /// The prefix of the servers' HTTP routes.
    pub fn context_path(&self) -> &ContextPath {
        &self.context_path
    }

    /// Connects to the first server's gRPC port.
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

    /// Connects to the first server's HTTP port, with TLS if that is configured.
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

    /// The token to send with a request, if there is a login or a given token. This logs in first
    /// if there is no token yet, or if the token is due for renewal.
    pub async fn token(&self) -> Result<Option<Bytes>, Error> {
        let Some(login) = &self.login else { return Ok(self.token.clone()) };
        match login.fresh_token() {
            Some(token) => Ok(Some(token)),
            None => Box::pin(login.renew(self.log_in(login))).await.map(Some),
        }
    }

    pub(super) fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// The token of the latest login, unless a server has refused it.
    pub(super) fn held_token(&self) -> Option<Bytes> {
        self.login.as_ref()?.held_token()
    }

    /// Runs `attempt` with the token. If a server refuses the token, as `is_refused` tells from the
    /// outcome, the client logs in again and runs `attempt` once more.
    pub(super) async fn with_renewed_login<T, Attempt: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn(Option<Bytes>) -> Attempt,
        is_refused: impl Fn(&Result<T, Error>) -> bool,
    ) -> Result<T, Error> {
        let token = self.token().await?;
        let outcome = attempt(token.clone()).await;
        match (&self.login, token) {
            (Some(login), Some(token)) if is_refused(&outcome) => login.forget(&token),
            _ => return outcome,
        }
        attempt(self.token().await?).await
    }

    /// Sends the login to the route on which all versions of Nacos take it.
    async fn log_in(&self, login: &Login) -> Result<LoginAnswer, Error> {
        let request = Request::to_route(self, Method::POST, "/v1/auth/login", &login.form);
        let pool = Pool::new(self.clone());
        let response = pool.send_with_token(&request, None, SERVER_TIMEOUT).await?;
        Ok(json::parse(&success(response)?)?)
    }
}
