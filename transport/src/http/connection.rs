//! Reads requests off a connection, and takes each to its operation.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures_util::future::LocalBoxFuture;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rollcall_core::Unavailable;
use rollcall_core::runtime::{Protocol, Purpose};

use super::reply::{self, Response};
use super::routes::{self, Audience};
use super::{BODY_BYTES_MAX, Dialect, Refusal, run};
use crate::auth::{Denied, Visitor};
use crate::budget::Share;
use crate::front::{Front, Transport};
use crate::lazy_timeout::lazy_timeout;
use crate::tls::Socket;

/// How long a connection may take over its next request's head, over that request's body, and
/// over reading any of the response.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Room for the longest URL, of 64 KiB, and its headers.
const HEAD_BYTES_MAX: usize = 96 * 1024;
/// A body that is too large is read and dropped within these bounds. Most clients read the refusal
/// only once they have sent it all.
const DISCARD_BYTES_MAX: u64 = 16 * BODY_BYTES_MAX as u64;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);

/// Nacos's HTTP API.
pub static TRANSPORT: Transport = Transport {
    serve,
    refuse,
    alpn: Some(b"http/1.1"),
    carries_beats: true,
    stall_timeout: Some(IDLE_TIMEOUT),
};

fn serve(socket: Socket, peer: SocketAddr, front: Front) -> LocalBoxFuture<'static, ()> {
    Box::pin(async move {
        let visitor = Visitor::default();
        let service = service_fn(|request| answer(&front, &visitor, peer.ip(), request));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(HEAD_BYTES_MAX)
            .half_close(true)
            .serve_connection(TokioIo::new(socket), service);
        if let Err(error) = connection.await {
            tracing::debug!(%error, "connection ended");
        }
    })
}

fn refuse(socket: Socket) -> LocalBoxFuture<'static, ()> {
    let busy = service_fn(async |_| {
        Ok::<_, Infallible>(Dialect::V1.refuse(&Unavailable::Overloaded.into()))
    });
    let connection =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), busy);
    Box::pin(async { connection.await.unwrap_or_default() })
}

async fn answer(
    front: &Front,
    visitor: &Visitor,
    peer: IpAddr,
    request: http::Request<Incoming>,
) -> Result<Response, Infallible> {
    let (started, (head, body)) = (Instant::now(), request.into_parts());
    let now_ms = || front.registry.clock().now().epoch_ms();
    let context = &front.site.context_path;
    let Some((route, audience, purpose)) = routes::find(context, &head.method, head.uri.path())
    else {
        return Ok(reply::no_such_route(
            context,
            &head.method,
            &routes::normalize(head.uri.path()),
            now_ms(),
        ));
    };
    let outcome = async {
        let (body, share) = read(body).await?;
        if matches!(audience, Audience::Clients | Audience::Operators) {
            front.site.state.check_serving()?;
        }
        match audience {
            Audience::Probes | Audience::Clients => {
                run(front, visitor, peer, route, &head, &body).await
            }
            Audience::Operators | Audience::Monitors => {
                let head = head.clone();
                let job = async move |front: Front| {
                    let _share = share;
                    run(&front, &Visitor::default(), peer, route, &head, &body).await
                };
                Box::pin(front.site.office.run(job)).await?
            }
        }
    };
    let outcome = outcome.await;
    front
        .registry
        .meter()
        .requests(Protocol::Http, purpose)
        .record(started.elapsed(), outcome.is_err());
    // v3 beats with a registration, and any version renews a lease by one.
    if let Err(Refusal::Unavailable(Unavailable::Overloaded) | Refusal::Denied(Denied::LockedOut)) =
        outcome
        && matches!(purpose, Purpose::Beat | Purpose::Register)
    {
        front.site.state.note_shedding();
    }
    Ok(outcome.unwrap_or_else(|refusal| match refusal {
        Refusal::Denied(_) => {
            reply::filtered(refusal.code().0, &refusal.to_string(), head.uri.path(), now_ms())
        }
        _ => route.dialect.refuse(&refusal),
    }))
}

async fn read(mut body: Incoming) -> Result<(Bytes, Share), Refusal> {
    let mut share = Share::default();
    if body.is_end_stream() {
        return Ok((Bytes::new(), share));
    }
    let reading = async {
        let mut all = BytesMut::new();
        while all.len() + body.size_hint().lower().min(BODY_BYTES_MAX as u64 + 1) as usize
            <= BODY_BYTES_MAX
        {
            let Some(frame) = body.frame().await else { return Ok(all.freeze()) };
            let data = frame.map_err(|_| Refusal::Truncated)?.into_data().unwrap_or_default();
            if !share.grow_to(all.len() + data.len()) {
                return Err(Unavailable::Overloaded.into());
            }
            if all.is_empty() && body.is_end_stream() {
                return Ok(data);
            }
            all.extend_from_slice(&data);
        }
        if body.size_hint().lower() <= DISCARD_BYTES_MAX {
            let discarding = async { while let Some(Ok(_)) = body.frame().await {} };
            let _ = Box::pin(tokio::time::timeout(DISCARD_TIMEOUT, discarding)).await;
        }
        Err(Refusal::TooLarge)
    };
    // hyper hands over a body that came with its head at the second poll.
    let body = lazy_timeout(2, IDLE_TIMEOUT, reading).await.unwrap_or(Err(Refusal::Truncated))?;
    Ok((body, share))
}
