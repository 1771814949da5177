//! Pushes over UDP, which 1.x SDKs ask for by naming a port when they list a service over HTTP.
//!
//! A push goes only to the address that the request came from. A push that is not acknowledged is
//! sent once more. If that is lost too, the client gets the list with its next poll.

mod packer;
mod packet;
mod subscriber;

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::HashMap;
use packer::Packer;
use rollcall_model::{Filter, ServiceKey};
use subscriber::Event;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use crate::auth::Identity;
use crate::listener::{Front, Setup, SetupError, Transport};

/// Clients beyond this number get no pushes, and learn of changes by polling.
const SUBSCRIBERS_MAX: usize = 100_000;
/// How many polls may wait for the UDP thread. More are dropped.
const POLLS_MAX: usize = 16 * 1024;
/// How many polls and acknowledgements may wait for one subscriber's task. More are dropped.
const EVENTS_MAX: usize = 4 * 1024;
/// Room for the acknowledgements of one push to thousands, where the system allows so much.
const SOCKET_BUFFER_BYTES: usize = 4 * 1024 * 1024;
const ACK_BYTES_MAX: usize = 1024;

/// A list call that starts or renews a subscription.
#[derive(Debug)]
pub(crate) struct Poll {
    pub(crate) from: SocketAddr,
    pub(crate) service: ServiceKey,
    pub(crate) filter: Filter,
    pub(crate) identity: Identity,
    pub(crate) app: Box<str>,
    pub(crate) agent: Box<str>,
}

/// The UDP transport. The HTTP transport hands it each request for pushes.
#[derive(Debug)]
pub struct Udp {
    poll_sender: flume::Sender<Poll>,
    polls: flume::Receiver<Poll>,
    subscriptions: AtomicUsize,
}

impl Default for Udp {
    fn default() -> Self {
        let (poll_sender, polls) = flume::bounded(POLLS_MAX);
        Self { poll_sender, polls, subscriptions: AtomicUsize::new(0) }
    }
}

impl Transport for Udp {
    /// Pushes leave from a port of the system's choice. They are compressed, which takes time, so
    /// the transport has a thread of its own.
    fn set_up(self: Arc<Self>, setup: &mut Setup) -> Result<(), SetupError> {
        let socket = std::net::UdpSocket::bind((setup.ip(), 0))?;
        socket.set_nonblocking(true)?;
        socket2::SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
        setup
            .spawn("udp", async move |front| self.serve(UdpSocket::from_std(socket)?, front).await);
        Ok(())
    }
}

impl Udp {
    /// How many subscriptions are pushed to over UDP.
    pub fn subscriptions(&self) -> usize {
        self.subscriptions.load(Ordering::Relaxed)
    }

    pub(crate) fn send(&self, poll: Poll) {
        // If the queue is full, the client polls again in a few seconds.
        let _ = self.poll_sender.try_send(poll);
    }

    /// Passes each poll and each acknowledgement to the task of its subscriber.
    async fn serve(self: Arc<Self>, socket: UdpSocket, front: Front) -> io::Result<()> {
        let socket = Rc::new(socket);
        let mut buffer = [0; ACK_BYTES_MAX];
        let subscribers = Rc::new(RefCell::new(HashMap::<SocketAddr, mpsc::Sender<Event>>::new()));
        let packer = Packer::new(front.registry.clone());
        loop {
            let (from, event) = tokio::select! {
                Ok(poll) = self.polls.recv_async() => (poll.from, Event::Poll(poll.into())),
                received = socket.recv_from(&mut buffer) => {
                    let Ok((bytes, from)) = received else { continue };
                    let Some(id) = packet::acknowledged(&buffer[..bytes]) else { continue };
                    ((from.ip().to_canonical(), from.port()).into(), Event::Ack(id))
                }
            };
            let mut known = subscribers.borrow_mut();
            match (known.get(&from), event) {
                (Some(events), event) => drop(events.try_send(event)),
                (None, Event::Poll(first)) if known.len() < SUBSCRIBERS_MAX => {
                    let (sender, events) = mpsc::channel(EVENTS_MAX);
                    known.insert(from, sender);
                    let front = front.clone();
                    let udp = self.clone();
                    let socket = socket.clone();
                    let packer = packer.clone();
                    let subscribers = subscribers.clone();
                    spawn_local(async move {
                        subscriber::serve(
                            &front,
                            &udp.subscriptions,
                            &socket,
                            &packer,
                            *first,
                            events,
                        )
                        .await;
                        subscribers.borrow_mut().remove(&from);
                    });
                }
                (None, _) => {}
            }
        }
    }
}
