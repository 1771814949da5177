//! Nacos's HTTP API. Each operation is written once; a [`Dialect`] spells it for v1 or v2.

mod cluster;
mod instances;
mod params;
mod reply;
mod routes;
mod services;

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;

use crate::front::Front;
use params::Params;
use reply::{Dialect, Refusal, Response};

/// The largest request body: Nacos's limit for forms.
pub const BODY_BYTES_MAX: usize = 2 * 1024 * 1024;
const PARAMS_MAX: usize = 256;
/// How long a connection may take over its next request's head, and then over its body.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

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
    let (head, body) = request.into_parts();
    let Some((dialect, route)) = routes::find(&head.method, head.uri.path()) else {
        let now_ms = front.registry.clock().now().epoch_ms();
        return Ok(reply::no_such_route(&head.method, head.uri.path(), now_ms));
    };
    let outcome = async {
        let body = read(body).await?;
        route.run(front, dialect, &Params::new(head.uri.query().unwrap_or(""), &body)?).await
    };
    Ok(outcome.await.unwrap_or_else(|refusal| dialect.refuse(&refusal)))
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    match tokio::time::timeout(IDLE_TIMEOUT, Limited::new(body, BODY_BYTES_MAX).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
        _ => Err(Refusal::Truncated),
    }
}
