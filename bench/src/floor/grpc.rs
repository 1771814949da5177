//! The floor's gRPC. It reads only a request's type, and the service's name in a subscription.
//!
//! Each registration pushes the canned list to all subscribers, with a stamp that is one higher.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use memchr::memmem;
use rollcall_transport::nacos::grpc::Corked;
use rollcall_wire::grpc::STREAM_PATH;
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::Canned;

/// A message's type is within this many bytes of its start.
const HEAD_BYTES: usize = 48;

#[derive(Debug, Default)]
pub(super) struct Subscribers {
    service: RefCell<String>,
    registrations: Cell<u64>,
    connections: RefCell<Vec<mpsc::UnboundedSender<Bytes>>>,
}

struct Call {
    body: RecvStream,
    respond: SendResponse<Bytes>,
    first_frame: Option<Bytes>,
}

pub(super) async fn serve(
    socket: TcpStream,
    canned: Rc<Canned>,
    subscribers: Rc<Subscribers>,
) -> Option<()> {
    let socket = Corked::new(socket);
    let mut http2 = h2::server::handshake(socket.clone()).await.ok()?;
    let (own, mut pushes) = mpsc::unbounded_channel();
    let mut calls = Vec::<Call>::new();
    let mut stream: Option<(RecvStream, SendStream<Bytes>)> = None;
    poll_fn(|cx| {
        loop {
            calls.retain_mut(|call| {
                let is_whole = drain(&mut call.body, cx, &mut call.first_frame);
                if is_whole {
                    let request = call.first_frame.take().unwrap_or_default();
                    // This fails only if the client has gone.
                    let _ = reply(&mut call.respond, subscribers.answer(&request, &canned, &own));
                }
                !is_whole
            });
            if let Some((acknowledgements, writer)) = &mut stream {
                drain(acknowledgements, cx, &mut None);
                while let Poll::Ready(Some(push)) = pushes.poll_recv(cx) {
                    let _ = writer.send_data(push, false);
                }
            }
            match http2.poll_accept(cx) {
                Poll::Ready(Some(Ok((request, mut respond))))
                    if request.uri().path() == STREAM_PATH =>
                {
                    stream = respond
                        .send_response(head(), false)
                        .ok()
                        .map(|writer| (request.into_body(), writer));
                }
                Poll::Ready(Some(Ok((request, respond)))) => {
                    calls.push(Call { body: request.into_body(), respond, first_frame: None });
                }
                Poll::Ready(_) => return Poll::Ready(None),
                Poll::Pending => break,
            }
        }
        match socket.poll_uncork(cx) {
            Poll::Ready(Err(_)) => Poll::Ready(None),
            _ => Poll::Pending,
        }
    })
    .await
}

impl Subscribers {
    fn answer(&self, request: &[u8], canned: &Canned, own: &mpsc::UnboundedSender<Bytes>) -> Bytes {
        let is = |kind: &str| {
            memmem::find(&request[..request.len().min(HEAD_BYTES)], kind.as_bytes()).is_some()
        };
        let list = |kind| canned.stamped(kind, &self.service.borrow(), self.registrations.get());
        if is("InstanceRequest") {
            self.registrations.update(|count| count + 1);
            let mut connections = self.connections.borrow_mut();
            if !connections.is_empty() {
                let push = list("NotifySubscriberRequest");
                connections.retain(|connection| connection.send(push.clone()).is_ok());
            }
        } else if is("ServiceQueryRequest") {
            return canned.grpc_list.clone();
        } else if is("SubscribeServiceRequest") {
            let text = String::from_utf8_lossy(request);
            let name =
                text.split_once(r#""serviceName":""#).and_then(|(_, rest)| rest.split('"').next());
            self.service.replace(name.unwrap_or_default().into());
            self.connections.borrow_mut().push(own.clone());
            return list("SubscribeServiceResponse");
        }
        canned.done.clone()
    }
}

/// Reads all that has come, and keeps the first frame. Returns whether the stream has ended.
fn drain(body: &mut RecvStream, cx: &mut Context, first_frame: &mut Option<Bytes>) -> bool {
    while let Poll::Ready(frame) = body.poll_data(cx) {
        let Some(Ok(frame)) = frame else { return true };
        let _ = body.flow_control().release_capacity(frame.len());
        first_frame.get_or_insert(frame);
    }
    false
}

fn head() -> hyper::Response<()> {
    let mut head = hyper::Response::new(());
    head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    head
}

fn reply(respond: &mut SendResponse<Bytes>, message: Bytes) -> Result<(), h2::Error> {
    const OK: (HeaderName, HeaderValue) =
        (HeaderName::from_static("grpc-status"), HeaderValue::from_static("0"));
    let mut stream = respond.send_response(head(), false)?;
    stream.send_data(message, false)?;
    stream.send_trailers(HeaderMap::from_iter([OK]))
}
