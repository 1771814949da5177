//! One client's connection, from the handshake to its end.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::StatusCode;
use rollcall_core::liveness::{Liveness, Verdict};
use rollcall_core::runtime::Notice;
use rollcall_core::time::Moment;
use rollcall_wire::grpc::{CALL_PATH, STREAM_PATH};
use rollcall_wire::tls::Socket;
use tokio::time::{Sleep, sleep_until, timeout};

use super::call::{Caller, reject};
use super::calls::RunningCalls;
use super::cork::Corked;
use super::push_stream::{Heard, PushStream};
use super::status::StreamError;
use super::wake_filter::WakeFilter;
use super::{MESSAGE_BYTES_MAX, response};
use crate::budget::Charge;
use crate::budget::outgoing::Charged;
use crate::listener::{Front, Phase, TurnedAway};
use crate::nacos::http::refuse_and_close;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many calls one connection may have open. gRPC libraries queue any more on their side.
const CALLS_MAX: u32 = 1024;
/// With this much waiting on a stream, no further push is taken for it.
const PUSH_BYTES_BUFFERED_MAX: usize = 64 * 1024;
const HEADER_BYTES_MAX: u32 = 64 * 1024;
/// A stream's window must hold a whole message, and the connection's holds a few.
const STREAM_WINDOW: u32 = MESSAGE_BYTES_MAX as u32 + 1024;
const CONNECTION_WINDOW: u32 = 3 * STREAM_WINDOW;

/// Fails the client's first call with the reason, which sends an SDK on to its next server.
pub(super) fn refuse(socket: Socket, reason: TurnedAway) -> LocalBoxFuture<'static, ()> {
    Box::pin(async move {
        let mut builder = h2::server::Builder::new();
        let handshake = builder.max_header_list_size(HEADER_BYTES_MAX).handshake(socket);
        let Ok(mut http2) = handshake.await else { return };
        while let Some(Ok((_, respond))) = http2.accept().await {
            reject(respond, &reason.into());
            http2.graceful_shutdown();
        }
    })
}

pub(super) fn serve(socket: Socket, peer: SocketAddr, front: Front) -> LocalBoxFuture<'static, ()> {
    Box::pin(async move {
        let socket = Corked::new(socket);
        let handshake = h2::server::Builder::new()
            .max_concurrent_streams(CALLS_MAX)
            // With h2's default, a few cancelled calls would close the connection, and the client
            // would lose its instances.
            .max_pending_accept_reset_streams(CALLS_MAX as usize)
            .max_send_buffer_size(PUSH_BYTES_BUFFERED_MAX)
            .max_header_list_size(HEADER_BYTES_MAX)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(socket.clone());
        let handshake = Box::pin(timeout(HANDSHAKE_TIMEOUT, handshake)).await;
        let http2 = match handshake {
            Ok(Ok(http2)) => http2,
            Ok(Err(error)) if error.reason() == Some(Reason::PROTOCOL_ERROR) => {
                if let Some(socket) = socket.into_socket() {
                    let reason = "this port takes only gRPC; the HTTP API has a port of its own";
                    Box::pin(refuse_and_close(socket, StatusCode::BAD_REQUEST, reason)).await;
                }
                return;
            }
            _ => return,
        };

        let Front { registry, context } = front.clone();
        if context.serving.phase() != Phase::Ready {
            return;
        }
        let _counted = context.serving.count_connection();
        let now = registry.clock().now();
        let caller = Caller::new(front, peer);
        let timer = pin!(sleep_until(registry.clock().instant(now.moment).into()));
        let first_call = pin!(None);
        let mut connection = Connection {
            http2,
            wake_filter: WakeFilter::new().await,
            socket,
            caller: &caller,
            start_call: |body, respond| caller.answer(body, respond),
            calls: RunningCalls::new(first_call),
            stream: None,
            is_evicted: false,
            buffers: caller.account.charge(0),
            unparsed_bytes: 0,
            liveness: Liveness::new(now.moment),
            timer,
            timer_at: now.moment,
        };
        let ending = poll_fn(|cx| connection.poll(cx)).await;
        tracing::debug!(connection = caller.connection_id(), ?ending, "connection ended");
    })
}

#[derive(Debug)]
enum Ending {
    Closed,
    Silent,
    Evicted,
}

struct Connection<'a, Start, Call> {
    http2: h2::server::Connection<Corked, Charged>,
    wake_filter: WakeFilter,
    socket: Corked,
    caller: &'a Caller,
    /// Makes the future of one call. Calls run within the connection's task, because spawning a
    /// task would cost more than most calls do.
    start_call: Start,
    calls: RunningCalls<'a, Call>,
    stream: Option<PushStream>,
    /// Whether the node wants the client gone, whatever its SDK.
    is_evicted: bool,
    /// The charge for memory outside messages: gathered writes, unparsed input and fuzzy watches'
    /// news.
    buffers: Charge,
    /// The bytes read since any request or reply last made progress. h2 may be holding them as an
    /// unfinished block of headers.
    unparsed_bytes: usize,
    liveness: Liveness,
    timer: Pin<&'a mut Sleep>,
    timer_at: Moment,
}

impl<Start, Call> Connection<'_, Start, Call>
where
    Start: Fn(RecvStream, SendResponse<Charged>) -> Call,
    Call: Future<Output = ()>,
{
    fn poll(&mut self, cx: &mut Context) -> Poll<Ending> {
        let moved_before = self.caller.account.moved_bytes();
        let mut heard = Heard::Nothing;
        let mut is_stream_due = true;
        loop {
            self.wake_filter.shut();
            self.calls.poll(cx);
            // If more arrives on the stream in this turn, h2 wakes the task for it.
            if std::mem::take(&mut is_stream_due) {
                heard = heard.max(self.drive_stream(cx));
            }
            // Polling h2 writes what the calls and the stream have produced, and reads what has
            // arrived.
            match self.http2.poll_accept(&mut self.wake_filter.open()) {
                Poll::Ready(Some(Ok((request, respond)))) => {
                    is_stream_due = self.accept(request, respond)
                }
                Poll::Ready(_) => return Poll::Ready(Ending::Closed),
                Poll::Pending => break,
            }
            heard = heard.max(Heard::Something);
        }
        if heard != Heard::Nothing
            && self.liveness.handle_activity(heard == Heard::PingAnswer, self.now())
        {
            self.caller.session.confirm_alive();
        }
        if self.is_evicted {
            self.say_goodbye(cx, &StreamError::Closing);
            return Poll::Ready(Ending::Evicted);
        }
        if self.poll_timers(cx).is_ready() {
            self.caller.session.mark_silent();
            self.say_goodbye(cx, &StreamError::Closing);
            return Poll::Ready(Ending::Silent);
        }
        if let Poll::Ready(Err(_)) = self.socket.poll_uncork(cx) {
            return Poll::Ready(Ending::Closed);
        }
        self.charge_buffers(self.caller.account.moved_bytes() > moved_before);
        let evicted = ready!(self.caller.account.poll_evicted(cx));
        if self.fail_unfinished_calls(cx) {
            // The client keeps its connection, and with it its instances.
            self.caller.account.reopen();
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.say_goodbye(cx, &evicted.into());
        Poll::Ready(Ending::Evicted)
    }

    /// Fails the calls whose requests are still arriving. Returns whether there were any.
    fn fail_unfinished_calls(&mut self, cx: &mut Context) -> bool {
        let calls_before = self.calls.len();
        self.caller.eviction.notify_waiters();
        self.calls.poll(cx);
        self.calls.len() < calls_before
    }

    fn charge_buffers(&mut self, has_moved: bool) {
        let unparsed_bytes = self.unparsed_bytes + self.socket.take_read_bytes();
        self.unparsed_bytes =
            if has_moved { 0 } else { unparsed_bytes.min(HEADER_BYTES_MAX as usize) };
        let news_bytes = self.caller.session.unsent_news_bytes();
        self.buffers.resize(self.socket.buffer_bytes() + self.unparsed_bytes + news_bytes);
    }

    /// Tries once to tell the client why the connection ends. The socket is closed whether or not
    /// the client reads that.
    fn say_goodbye(&mut self, cx: &mut Context, reason: &StreamError) {
        self.close_stream(reason);
        let _ = self.http2.poll_closed(cx);
        let _ = self.socket.poll_uncork(cx);
    }

    /// Returns whether the request opened a new stream for pushes.
    fn accept(
        &mut self,
        request: http::Request<RecvStream>,
        mut respond: SendResponse<Charged>,
    ) -> bool {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            // A cancelled call still runs here, though HTTP/2 no longer counts it.
            CALL_PATH if self.calls.len() >= CALLS_MAX as usize => {
                respond.send_reset(Reason::REFUSED_STREAM);
            }
            CALL_PATH => self.calls.push((self.start_call)(body, respond)),
            STREAM_PATH => {
                self.close_stream(&StreamError::Closing);
                self.stream = PushStream::open(body, respond, &self.caller.account);
                return true;
            }
            _ => reject(respond, &StreamError::Method),
        }
        false
    }

    fn drive_stream(&mut self, cx: &mut Context) -> Heard {
        let Some(stream) = &mut self.stream else { return Heard::Nothing };
        let session = &self.caller.session;
        while let Some(notice) = session.take_notice() {
            match notice {
                Notice::Move(to) => stream.request(response::reset(to.as_ref())),
                Notice::CheckAlive => {
                    let now = session.registry().clock().now().moment;
                    if self.liveness.handle_check_request(now) {
                        stream.request(response::detection());
                    }
                }
                Notice::Close => self.is_evicted = true,
            }
        }
        let driven = stream.receive(cx, self.caller).and_then(|heard| {
            match stream.poll_send(cx, self.caller) {
                Poll::Ready(error) => Err(error),
                Poll::Pending => Ok(heard),
            }
        });
        driven.inspect_err(|error| self.close_stream(error)).unwrap_or(Heard::Nothing)
    }

    /// Ends the push stream. As in Nacos, the session lasts as long as the socket. Further calls
    /// are refused as unregistered, which makes an SDK reconnect.
    fn close_stream(&mut self, error: &StreamError) {
        if let Some(stream) = self.stream.take() {
            stream.close(error);
            self.caller.is_set_up.send_replace(false);
        }
    }

    /// Handles overdue acknowledgements, and pings a silent client. Returns `Ready` when the client
    /// has been silent for so long that it counts as dead.
    fn poll_timers(&mut self, cx: &mut Context) -> Poll<()> {
        let fired = self.timer.as_mut().poll(cx).is_ready();
        if fired {
            let now = self.now();
            self.caller.session.handle_timeout(now);
            match (self.liveness.handle_timeout(now), &mut self.stream) {
                (Verdict::Dead, _) => return Poll::Ready(()),
                (Verdict::Ping, Some(stream)) => stream.request(response::detection()),
                _ => {}
            }
        }
        // Every request moves the deadline later. To save resetting the timer each time, it is
        // reset only when it has fired or the deadline has moved earlier.
        let silence_at = self.liveness.timeout_at();
        let due =
            self.caller.session.timeout_at().map_or(silence_at, |ack_at| ack_at.min(silence_at));
        if fired || due < self.timer_at {
            self.timer_at = due;
            self.timer.as_mut().reset(self.caller.session.registry().clock().instant(due).into());
            // Another turn registers the timer, and sends what its firing released.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn now(&self) -> Moment {
        self.caller.session.registry().clock().now().moment
    }
}
