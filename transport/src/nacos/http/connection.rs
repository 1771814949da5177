//! Reads requests off a connection, and takes each to its operation.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rollcall_core::Unavailable;
use rollcall_core::metrics::Purpose;
use rollcall_wire::tls::Socket;

use super::body::Sending;
use super::call::run;
use super::refusal::Code;
use super::reply::{self, Outcome, Response};
use super::tracked_socket::{TrackedSocket, refuse_and_close};
use super::{Audience, BODY_BYTES_MAX, HEAD_BYTES_MAX, Http, Policy, Refusal, router};
use crate::auth::{Denied, TokenCache};
use crate::budget::Evicted;
use crate::listener::{Front, TurnedAway};

/// How long a connection may take over its next request's head, over that request's body, and
/// over reading any of the response.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest URL that the `http` crate can hold.
const URL_BYTES_MAX: usize = 65_534;
/// hyper's default limit on headers. Setting another would cost each request an allocation.
const HEADERS_MAX: usize = 100;
/// A body that is too large is read and dropped within these bounds. Most clients read the refusal
/// only once they have sent it all.
const DISCARD_BYTES_MAX: u64 = 16 * BODY_BYTES_MAX as u64;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);

/// What the requests of one connection share.
struct Client {
    http: Arc<Http>,
    front: Front,
    socket: Rc<TrackedSocket>,
    token_cache: TokenCache,
    peer: IpAddr,
    /// If this is set, the connection gets one answer, which is usually a refusal.
    turned_away: Option<TurnedAway>,
}

pub(super) async fn serve(
    http: Arc<Http>,
    socket: Socket,
    peer: SocketAddr,
    front: Front,
    turned_away: Option<TurnedAway>,
) {
    let socket = TrackedSocket::new(socket);
    let client = Client {
        http,
        front,
        socket,
        token_cache: TokenCache::default(),
        peer: peer.ip(),
        turned_away,
    };
    let ending = {
        let service = service_fn(|request| {
            let exchange = client.socket.open_exchange();
            answer(&client, request).map(|response| {
                client.socket.release_request();
                Ok::<_, Infallible>(response.map(|body| Sending { body, exchange }))
            })
        });
        let connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(HEAD_BYTES_MAX)
                .half_close(true)
                .keep_alive(turned_away.is_none())
                .serve_connection(TokioIo::new(&*client.socket), service)
        );
        client.socket.account.supervise(connection).await
    };
    if let Some((status, reason)) = last_words(ending, &client.socket)
        && let Some(socket) = client.socket.into_socket()
    {
        Box::pin(refuse_and_close(socket, status, &reason)).await;
    }
}

/// What to tell a client whose connection has ended before its request could be answered.
fn last_words(
    ending: Result<hyper::Result<()>, Evicted>,
    socket: &TrackedSocket,
) -> Option<(StatusCode, String)> {
    let error = match ending {
        Ok(outcome) => outcome.err()?,
        Err(evicted) => {
            return socket
                .owes_response()
                .then(|| (StatusCode::SERVICE_UNAVAILABLE, evicted.to_string()));
        }
    };
    tracing::debug!(%error, "connection ended");
    Some(match socket.withheld_status() {
        Some(status) if error.is_parse_too_large() => (
            status,
            format!(
                "a request may have {URL_BYTES_MAX} bytes of URL, {HEADERS_MAX} headers, \
                 {HEAD_BYTES_MAX} bytes of both together, and {BODY_BYTES_MAX} bytes of body"
            ),
        ),
        Some(status) => (status, format!("this port takes HTTP/1.0 and HTTP/1.1: {error}")),
        None if error.is_parse_version_h2() => (
            StatusCode::HTTP_VERSION_NOT_SUPPORTED,
            "this port takes HTTP/1.0 and HTTP/1.1; gRPC has a port of its own".into(),
        ),
        None if error.is_timeout() && socket.owes_response() => (
            StatusCode::REQUEST_TIMEOUT,
            format!("the request's head did not arrive whole within {IDLE_TIMEOUT:?}"),
        ),
        None => return None,
    })
}

async fn answer(client: &Client, request: http::Request<Incoming>) -> Response {
    let Client { http, front, token_cache, peer, .. } = client;
    let peer = *peer;
    let started = Instant::now();
    let (head, body) = request.into_parts();
    let now_ms = || front.registry.clock().now().epoch_ms();
    let context_path = &http.context_path;
    let found = http
        .router
        .get()
        .and_then(|router| router.find(context_path, &head.method, head.uri.path()));
    let Some(entry) = found else {
        return reply::no_such_route(
            context_path,
            &head.method,
            &router::normalize(head.uri.path()),
            now_ms(),
        );
    };
    let Policy { audience, purpose, .. } = entry.policy;
    let outcome = async {
        let body = read(body).await?;
        check_admission(client.turned_away, entry.policy)?;
        if matches!(audience, Audience::Clients | Audience::Operators) {
            front.context.serving.check_serving()?;
        }
        match audience {
            Audience::Clients | Audience::Probes | Audience::LivenessProbes => {
                run(front, context_path, token_cache, peer, entry, &head, &body).await
            }
            Audience::Operators | Audience::Monitors => {
                let writes = !head.method.is_safe();
                let head = head.clone();
                let http = http.clone();
                let entry = entry.clone();
                let job = async move |front: Front| {
                    let token_cache = TokenCache::default();
                    run(&front, &http.context_path, &token_cache, peer, &entry, &head, &body).await
                };
                Box::pin(ask_admin_worker(client, writes, job)).await
            }
        }
    };
    let outcome = outcome.await;
    front.registry.meter().requests("http", purpose).record(started.elapsed(), outcome.is_err());
    // A refused registration may have been meant to keep an instance alive: v3 sends its beats as
    // registrations, and in every version a registration renews the lease.
    if let Err(Refusal::Unavailable(Unavailable::Overloaded) | Refusal::Denied(Denied::LockedOut)) =
        outcome
        && matches!(purpose, Purpose::Beat | Purpose::Register)
    {
        front.context.serving.note_shedding();
    }
    outcome.unwrap_or_else(|refusal| match refusal {
        Refusal::Denied(_) => {
            reply::filtered(refusal.code().0, &refusal.to_string(), head.uri.path(), now_ms())
        }
        _ => entry.route.dialect.refuse(&refusal),
    })
}

/// Refuses the request of a connection that is turned away. A full node still answers liveness
/// probes, so that it is not restarted, and deregistrations, so that stopped instances are
/// unlisted.
fn check_admission(
    turned_away: Option<TurnedAway>,
    Policy { audience, purpose, .. }: Policy,
) -> Result<(), Refusal> {
    let Some(reason) = turned_away else { return Ok(()) };
    let status = match reason {
        TurnedAway::Full(_)
            if audience == Audience::LivenessProbes || purpose == Purpose::Deregister =>
        {
            return Ok(());
        }
        TurnedAway::Full(_) => StatusCode::SERVICE_UNAVAILABLE,
        TurnedAway::Unencrypted => StatusCode::BAD_REQUEST,
    };
    Err(Code::other(status).saying(reason.to_string()))
}

/// Has the admin thread run `job`. A job that only reads stops if its client hangs up.
async fn ask_admin_worker(
    client: &Client,
    writes: bool,
    job: impl AsyncFnOnce(Front) -> Outcome + Send + 'static,
) -> Outcome {
    tokio::select! {
        biased;
        outcome = client.http.admin_queue.run(writes, job) => outcome?,
        () = client.socket.hung_up(), if !writes => {
            let reason = "this answer takes a while: keep the connection open both ways for it";
            Err(Code::other(StatusCode::SERVICE_UNAVAILABLE).saying(reason))
        }
    }
}

async fn read(mut body: Incoming) -> Result<Bytes, Refusal> {
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    let reading = async {
        let mut all = BytesMut::new();
        while all.len() + body.size_hint().lower().min(BODY_BYTES_MAX as u64 + 1) as usize
            <= BODY_BYTES_MAX
        {
            let Some(frame) = body.frame().await else { return Ok(all.freeze()) };
            let data = frame.map_err(|_| Refusal::Truncated)?.into_data().unwrap_or_default();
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
    tokio::time::timeout(IDLE_TIMEOUT, reading).await.unwrap_or(Err(Refusal::Truncated))
}
