//! A whole transport: lines of text over TCP.
//!
//! ```text
//! > register pay 127.0.0.2:80     listed until this connection closes or registers in `pay` again
//! < ok
//! > watch pay
//! < ok
//! < pay 127.0.0.2:80              the healthy instances, soon after `watch` and at each change
//! < ping                          another client has registered the same address
//! > pong                          this one is still there, so its registration counts too
//! < ok
//! ```

use std::error::Error;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use rollcall_core::Session;
use rollcall_core::metrics::Purpose;
use rollcall_core::push::ListContent;
use rollcall_core::runtime::{NextPush, Notice};
use rollcall_core::shard::Instances;
use rollcall_model::{Filter, Instance, InstanceSpec, ServiceKey};
use rollcall_transport::listener::{Front, Port, Protocol, Setup, SetupError, Socket, Transport};
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{Framed, LinesCodec};

const LINE_BYTES_MAX: usize = 1024;

/// The transport's settings, which are also its flags.
#[derive(Debug, clap::Args)]
pub(crate) struct Lines {
    /// The port for lines of text
    #[arg(long, value_name = "PORT", default_value_t = 7000)]
    pub(crate) lines_port: u16,
}

impl Transport for Lines {
    fn set_up(self: Arc<Self>, setup: &mut Setup) -> Result<(), SetupError> {
        if setup.is_auth_on() {
            return Err(SetupError::Settings("lines of text have no login: use --auth off".into()));
        }
        setup.listen(Port { number: self.lines_port, purpose: "lines", flag: "--lines-port" }, self)
    }
}

impl Protocol for Lines {
    fn serve(
        self: Arc<Self>,
        socket: Socket,
        peer: SocketAddr,
        front: Front,
    ) -> LocalBoxFuture<'static, ()> {
        Box::pin(async move {
            // Dropping the session ends its instances and its subscriptions.
            let session = front.registry.open_session(peer.ip());
            let mut lines = Framed::new(socket, LinesCodec::new_with_max_length(LINE_BYTES_MAX));
            loop {
                let output = tokio::select! {
                    line = lines.next() => match line {
                        Some(Ok(line)) => answer(&front, &session, &line).await,
                        _ => return,
                    },
                    news = poll_fn(|cx| poll_news(&session, cx)) => match news {
                        Some(bytes) => bytes,
                        None => return,
                    },
                };
                if lines.get_mut().write_all(&output).await.is_err() {
                    return;
                }
            }
        })
    }
}

/// Runs one command, and counts it in the node's metrics under the protocol `lines`.
async fn answer(front: &Front, session: &Session, line: &str) -> Bytes {
    let started = Instant::now();
    let (purpose, outcome) = match Vec::from_iter(line.split_whitespace())[..] {
        ["register", name, address] => {
            (Purpose::Register, register(front, session, name, address).await)
        }
        ["watch", name] => (Purpose::Subscribe, watch(front, session, name)),
        ["pong"] => {
            session.confirm_alive();
            (Purpose::Beat, Ok(()))
        }
        _ => (Purpose::Other, Err("say `register NAME IP:PORT` or `watch NAME`".into())),
    };
    front.registry.meter().requests("lines", purpose).record(started.elapsed(), outcome.is_err());
    match outcome {
        Ok(()) => "ok\n".into(),
        Err(error) => format!("error: {error}\n").into(),
    }
}

async fn register(
    front: &Front,
    session: &Session,
    name: &str,
    address: &str,
) -> Result<(), Box<dyn Error>> {
    front.context.serving.check_serving()?;
    let instances = Instances::from_iter([InstanceSpec::at(address.parse()?).validate()?]);
    Ok(session.publish(ServiceKey::new("", "", name)?, instances).await?)
}

fn watch(front: &Front, session: &Session, name: &str) -> Result<(), Box<dyn Error>> {
    front.context.serving.check_serving()?;
    // The future would give the current list, but each new subscriber is soon pushed it anyway.
    drop(session.subscribe(&ServiceKey::new("", "", name)?, &Filter::default())?);
    Ok(())
}

/// What the node has to tell the client, or `None` if the connection is to close.
fn poll_news(session: &Session, cx: &Context) -> Poll<Option<Bytes>> {
    while let Some(notice) = session.take_notice() {
        match notice {
            Notice::CheckAlive => return Poll::Ready(Some("ping\n".into())),
            // The node has fallen behind, and its clients must not keep old lists.
            Notice::Close => return Poll::Ready(None),
            // Only a session that has called `allow_moves` is asked to move.
            Notice::Move(_) => {}
        }
    }
    session.poll_can_push(cx).map(|()| Some(next_push(session)))
}

fn next_push(session: &Session) -> Bytes {
    let Some(NextPush::List(push)) = session.take_push() else { return Bytes::new() };
    // TCP delivers the line or ends the connection, so the client need not acknowledge it.
    session.handle_ack(push.id);
    // The first subscriber on this thread encodes the list, and the others share its bytes.
    push.encoded::<Lines>(|| encode(&push.list.content))
}

fn encode(list: &ListContent) -> Bytes {
    let mut line = list.service().name().to_owned();
    for address in list.instances().iter().filter(|one| one.is_healthy()).map(Instance::address) {
        line += &format!(" {}:{}", address.ip(), address.port());
    }
    (line + "\n").into()
}
