//! One HTTP connection, to whichever server answers.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_TYPE, HOST, HeaderValue};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rollcall_wire::Endpoint;
use serde_json::Value;

use super::{Error, SERVER_TIMEOUT, SentEvents, Servers, Task, within};

const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");

#[derive(Debug, Default)]
pub(super) struct Link {
    server: usize,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    sender: http1::SendRequest<Full<Bytes>>,
    host: HeaderValue,
    driver: Task,
}

impl Link {
    /// Tries the servers in turn, from the one that last answered.
    pub(super) async fn send(
        &mut self,
        servers: &Servers,
        request: &Request<Full<Bytes>>,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let mut outcome = Err(Error::NoServers);
        // A kept connection may have been closed meanwhile, which earns its server a second try.
        let first =
            servers.endpoints.iter().enumerate().skip(self.server).take(self.open.iter().len());
        let all = servers.endpoints.iter().enumerate().cycle().skip(self.server);
        for (index, server) in first.chain(all.take(servers.endpoints.len())) {
            self.server = index;
            let exchange = async {
                let (open, response) = self.start(servers, server, request.clone()).await?;
                let whole = collect(response).await?;
                self.open = Some(open);
                Ok(whole)
            };
            outcome = within(timeout, exchange).await;
            if outcome.as_ref().is_ok_and(|(status, _)| !status.is_server_error()) {
                break;
            }
            self.open = None;
        }
        outcome
    }

    /// Gives the connection to a response that does not end.
    pub(super) async fn follow(
        mut self,
        servers: &Servers,
        request: &Request<Full<Bytes>>,
    ) -> Result<SentEvents, Error> {
        let mut outcome = Err(Error::NoServers);
        for server in servers.endpoints.iter() {
            let opening = async {
                match self.start(servers, server, request.clone()).await? {
                    (Open { driver, .. }, response) if response.status() == StatusCode::OK => {
                        Ok(SentEvents {
                            body: response.into_body(),
                            unread: BytesMut::new(),
                            _driver: driver,
                        })
                    }
                    (_open, response) => Err(refusal(collect(response).await?)),
                }
            };
            outcome = within(SERVER_TIMEOUT, opening).await;
            if !outcome.as_ref().is_err_and(Error::is_transient) {
                break;
            }
        }
        outcome
    }

    /// It takes the connection, so an exchange that is cancelled halfway closes it.
    async fn start(
        &mut self,
        servers: &Servers,
        server: &Endpoint,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(Open, Response<Incoming>), Error> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let socket = TokioIo::new(servers.at(server).dial_http().await?);
                let (sender, driver) = http1::handshake(socket).await.map_err(Error::connection)?;
                let host = server.to_string().try_into().map_err(Error::connection)?;
                Open { sender, host, driver: Task::spawn(driver) }
            }
        };
        request.headers_mut().insert(HOST, open.host.clone());
        request.headers_mut().entry(CONTENT_TYPE).or_insert(FORM);
        open.sender.ready().await.map_err(Error::connection)?;
        let response = open.sender.send_request(request).await.map_err(Error::connection)?;
        Ok((open, response))
    }
}

async fn collect(response: Response<Incoming>) -> Result<(StatusCode, Bytes), Error> {
    Ok((response.status(), response.collect().await.map_err(Error::connection)?.to_bytes()))
}

pub(super) fn success(response: (StatusCode, Bytes)) -> Result<Bytes, Error> {
    if response.0 == StatusCode::OK { Ok(response.1) } else { Err(refusal(response)) }
}

/// The cause is the body, or a field of it where that is JSON.
fn refusal((status, body): (StatusCode, Bytes)) -> Error {
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let field = json["data"].as_str().or(json["message"].as_str());
    let message = field.map_or_else(|| String::from_utf8_lossy(&body).into(), String::from);
    Error::Refused { code: status.as_u16().into(), message }
}
