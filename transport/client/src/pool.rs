//! Sends HTTP requests over pooled connections, to whichever server answers.

use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use http::{Method, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rollcall_wire::Endpoint;
use serde_json::Value;

use super::connector::Connector;
use super::{Error, Params, SERVER_TIMEOUT, SentEvents, Servers, within};

/// A request that can be sent to any server, and more than once.
#[derive(Debug)]
pub(super) struct Request {
    pub(super) method: Method,
    /// The whole path, and the query.
    pub(super) target: String,
    pub(super) content_type: &'static str,
    pub(super) body: Bytes,
}

impl Request {
    pub(super) fn with_form(method: Method, target: String, form: &str) -> Self {
        let content_type = "application/x-www-form-urlencoded";
        Self { method, target, content_type, body: form.to_owned().into() }
    }

    /// A request for the route at `path`, which follows the context path. `params` become the body
    /// of a POST, and the query of any other method.
    pub(super) fn to_route(servers: &Servers, method: Method, path: &str, params: &Params) -> Self {
        let context = servers.context_path().prefix();
        let params = params.as_str();
        match method {
            Method::POST => Self::with_form(method, format!("{context}{path}"), params),
            _ => Self::with_form(method, format!("{context}{path}?{params}"), ""),
        }
    }
}

/// Requests that overlap each get a connection, so a slow one delays no other.
#[derive(Debug)]
pub(super) struct Pool {
    servers: Servers,
    client: legacy::Client<Connector, Full<Bytes>>,
    /// The index of the server that answered the latest request, if any did.
    last_answered: Mutex<Option<usize>>,
}

impl Pool {
    pub(super) fn new(servers: Servers) -> Self {
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(Connector(servers.clone()));
        Self { servers, client, last_answered: Mutex::new(None) }
    }

    pub(super) fn servers(&self) -> &Servers {
        &self.servers
    }

    /// Makes a call that any working server answers at once. Only a 200 is a success.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        params: &Params,
    ) -> Result<Bytes, Error> {
        let request = Request::to_route(&self.servers, method, path, params);
        success(self.send(&request, SERVER_TIMEOUT).await?)
    }

    /// Sends `request` with the client's token. Each server that is tried has `timeout` to answer.
    pub(super) async fn send(
        &self,
        request: &Request,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let attempt = |token| self.send_with_token(request, token, timeout);
        let is_refused = |outcome: &Result<_, _>| matches!(outcome, Ok(response @ (StatusCode::FORBIDDEN, _)) if refusal(response).is_token_refusal());
        self.servers.with_renewed_login(attempt, is_refused).await
    }

    /// Tries the servers in turn, until one answers with a status below 500.
    pub(super) async fn send_with_token(
        &self,
        request: &Request,
        token: Option<Bytes>,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let token = token.as_ref();
        let endpoints = &self.servers.endpoints;
        let last_answered = *self.last_answered.lock();
        let first = last_answered.unwrap_or(0);
        let one_round = (first..endpoints.len()).chain(0..first);
        let mut outcome = Err(Error::NoServers);
        // The server that last answered is tried twice, because the first try may go to a pooled
        // connection that the server has just closed.
        for index in last_answered.into_iter().chain(one_round) {
            let exchange =
                async { collect(self.start(&endpoints[index], request, token).await?).await };
            outcome = within(timeout, exchange).await;
            if outcome.as_ref().is_ok_and(|(status, _)| !status.is_server_error()) {
                *self.last_answered.lock() = Some(index);
                return outcome;
            }
        }
        *self.last_answered.lock() = None;
        outcome
    }

    /// Opens a stream of server-sent events, at the first server that answers.
    pub(super) async fn follow(&self, request: &Request) -> Result<SentEvents, Error> {
        let attempt = |token| self.follow_with_token(request, token);
        let is_refused =
            |outcome: &Result<_, _>| outcome.as_ref().is_err_and(Error::is_token_refusal);
        self.servers.with_renewed_login(attempt, is_refused).await
    }

    async fn follow_with_token(
        &self,
        request: &Request,
        token: Option<Bytes>,
    ) -> Result<SentEvents, Error> {
        let mut outcome = Err(Error::NoServers);
        for server in self.servers.endpoints.iter() {
            let opening = async {
                let response = self.start(server, request, token.as_ref()).await?;
                if response.status() != StatusCode::OK {
                    return Err(refusal(&collect(response).await?));
                }
                Ok(SentEvents::new(response.into_body()))
            };
            outcome = within(SERVER_TIMEOUT, opening).await;
            if !outcome.as_ref().is_err_and(Error::is_transient) {
                break;
            }
        }
        outcome
    }

    /// Sends `request` to `server`, and waits for the head of the response.
    async fn start(
        &self,
        server: &Endpoint,
        request: &Request,
        token: Option<&Bytes>,
    ) -> Result<http::Response<Incoming>, Error> {
        let authority = server.to_string();
        let uri = Uri::builder()
            .scheme(self.servers.scheme())
            .authority(authority.as_str())
            .path_and_query(request.target.as_str())
            .build();
        let mut head = http::Request::builder()
            .method(request.method.clone())
            .uri(uri.map_err(Error::connection)?)
            .header(HOST, authority)
            .header(CONTENT_TYPE, HeaderValue::from_static(request.content_type));
        if let Some(token) = token {
            head = head.header(AUTHORIZATION, [b"Bearer ", &token[..]].concat());
        }
        let request = head.body(Full::new(request.body.clone())).map_err(Error::connection)?;
        self.client.request(request).await.map_err(|error| failure(&error))
    }
}

/// The pool's error says only which step failed, so this reports its cause.
fn failure(error: &legacy::Error) -> Error {
    let cause = error.source().unwrap_or(error);
    match cause.downcast_ref() {
        Some(Error::Connection(from_connector)) => Error::connection(from_connector.to_string()),
        _ => Error::connection(cause.to_string()),
    }
}

async fn collect(response: http::Response<Incoming>) -> Result<(StatusCode, Bytes), Error> {
    let status = response.status();
    let body = response.collect().await.map_err(Error::connection)?;
    Ok((status, body.to_bytes()))
}

/// Returns the body of a response with status 200, and turns any other response into an error.
pub(super) fn success(response: (StatusCode, Bytes)) -> Result<Bytes, Error> {
    if response.0 == StatusCode::OK { Ok(response.1) } else { Err(refusal(&response)) }
}

/// The error's message is the `data` or `message` field of a JSON body, or else the whole body.
fn refusal((status, body): &(StatusCode, Bytes)) -> Error {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let field = json["data"].as_str().or(json["message"].as_str());
    let message = field.map_or_else(|| String::from_utf8_lossy(body).into(), String::from);
    Error::Refused { code: status.as_u16().into(), message }
}
