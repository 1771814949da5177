//! Nacos's HTTP API. Each operation is written once; a [`Dialect`] spells it for a version.

mod backup;
mod cluster;
mod health;
mod instances;
mod namespaces;
mod overlays;
mod params;
mod refusal;
mod reply;
mod routes;
mod services;
mod switches;

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rollcall_core::{Registry, Unavailable};
use tokio::net::TcpStream;

pub use routes::{ROUTES, Route};

use crate::front::Front;
use crate::{NodeState, Phase};
use params::Params;
use refusal::Refusal;
use reply::{Dialect, Response};

/// The largest request body: Nacos's limit for forms.
pub const BODY_BYTES_MAX: usize = 2 * 1024 * 1024;
const PARAMS_MAX: usize = 256;
/// How long a connection may take over its next request's head, and then over its body.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// A request as an operation gets it.
struct Call<'a> {
    registry: &'a Registry,
    state: &'a NodeState,
    dialect: Dialect,
    params: Params<'a>,
}

/// Serves Nacos's HTTP API on `socket`.
pub fn serve(socket: TcpStream, front: Front) -> LocalBoxFuture<'static, ()> {
    Box::pin(async move {
        let service = service_fn(|request| answer(&front, request));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .half_close(true)
            .serve_connection(TokioIo::new(socket), service);
        if let Err(error) = connection.await {
            tracing::debug!(%error, "connection ended");
        }
    })
}

async fn answer(front: &Front, request: http::Request<Incoming>) -> Result<Response, Infallible> {
    let (Front { registry, state }, (head, body)) = (front, request.into_parts());
    let path = routes::normalize(head.uri.path());
    let Some((route, path_params)) = routes::find(&head.method, &path) else {
        return Ok(reply::no_such_route(&head.method, &path, registry.clock().now().epoch_ms()));
    };
    let outcome = async {
        let body = read(body).await?;
        if state.phase() == Phase::Starting && !route.needs_no_data() {
            return Err(Unavailable::Starting.into());
        }
        let params = Params::new(&path_params, head.uri.query().unwrap_or(""), &body)?;
        let call = Call { registry, state, dialect: route.dialect, params };
        (route.run)(&call).await
    };
    Ok(outcome.await.unwrap_or_else(|refusal| route.dialect.refuse(&refusal)))
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    match tokio::time::timeout(IDLE_TIMEOUT, Limited::new(body, BODY_BYTES_MAX).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
        _ => Err(Refusal::Truncated),
    }
}
