//! One client that is pushed to over UDP, for as long as it keeps polling.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hashbrown::HashMap;
use rollcall_core::Session;
use rollcall_core::runtime::NextPush;
use rollcall_model::{Action, ServiceKey};
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Poll;
use super::packer::Packer;
use crate::auth::{Need, permit};
use crate::budget::{Account, Block, Charge};
use crate::listener::Front;
use crate::listener::directory::ClientInfo;

const RESEND_AFTER: Duration = Duration::from_secs(1);
/// A client's subscriptions end when it has missed this many polls.
const POLLS_MISSED_MAX: u32 = 3;
/// A single subscription ends after this many missed polls, even if the client polls for others.
/// The number is high because SDKs poll an empty service only once a minute.
const POLLS_MISSED_MAX_OF_ONE: u32 = 30;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) enum Event {
    Poll(Box<Poll>),
    Ack(u64),
}

struct Subscriber<'a> {
    session: Session,
    socket: &'a UdpSocket,
    packer: &'a Packer,
    account: Account,
    to: SocketAddr,
    /// The number of subscriptions that all subscribers have together.
    subscription_count: &'a AtomicUsize,
    /// The last poll for each service, and when it came.
    polls: HashMap<ServiceKey, (Poll, Instant)>,
    /// The latest push of each service, if it has not been acknowledged. The oldest comes first.
    unacknowledged: VecDeque<Sent>,
}

/// A push that is kept in case it has to be sent again.
struct Sent {
    id: u64,
    service: ServiceKey,
    datagram: Bytes,
    resend_at: Instant,
    _charge: Charge,
}

/// Pushes to one client until it stops polling. If the memory budget evicts the client, its next
/// polls subscribe it again.
pub(super) async fn serve(
    front: &Front,
    subscription_count: &AtomicUsize,
    socket: &UdpSocket,
    packer: &Packer,
    first: Poll,
    events: mpsc::Receiver<Event>,
) {
    let session = front.registry.open_session(first.from.ip());
    let address = first.from;
    let client = ClientInfo {
        id: format!("{}:{}#true", address.ip(), address.port()),
        address,
        is_grpc: false,
        app: first.app.clone(),
        agent: first.agent.clone(),
        since_ms: front.registry.clock().now().epoch_ms(),
    };
    let _listed = front.context.directory.enter(session.id(), client);
    let to = match (address.ip(), socket.local_addr()) {
        (IpAddr::V4(ip), Ok(SocketAddr::V6(_))) => (ip.to_ipv6_mapped(), address.port()).into(),
        _ => address,
    };

    let account = Account::default();
    let mut subscriber = Subscriber {
        session,
        socket,
        packer,
        account: account.clone(),
        to,
        subscription_count,
        polls: HashMap::new(),
        unacknowledged: VecDeque::new(),
    };
    subscriber.renew(first);
    let _ = account.supervise(pin!(subscriber.run(events))).await;
}

impl Subscriber<'_> {
    async fn run(&mut self, mut events: mpsc::Receiver<Event>) {
        let mut sweep_at = Instant::now() + SWEEP_INTERVAL;
        while !self.polls.is_empty() {
            let resend_at = self.unacknowledged.front().map(|sent| sent.resend_at);
            tokio::select! {
                Some(event) = events.recv() => match event {
                    Event::Poll(poll) => self.renew(*poll),
                    Event::Ack(id) => self.handle_ack(id),
                },
                () = poll_fn(|cx| self.session.poll_can_push(cx)) => self.push().await,
                () = sleep_until(resend_at.unwrap_or(sweep_at).min(sweep_at)) => {
                    self.resend().await;
                    if sweep_at <= Instant::now() {
                        sweep_at = Instant::now() + SWEEP_INTERVAL;
                        self.sweep();
                    }
                }
            }
        }
    }

    fn handle_ack(&mut self, id: u64) {
        if let Some(index) = self.unacknowledged.iter().position(|sent| sent.id == id) {
            self.account.note_moved(self.unacknowledged[index].datagram.len());
            self.unacknowledged.remove(index);
        }
    }

    fn renew(&mut self, poll: Poll) {
        let is_known =
            self.polls.get(&poll.service).is_some_and(|(last, _)| last.filter == poll.filter);
        poll.identity.iter().for_each(|user| self.session.set_user(&user.name));
        // The push that follows a subscription covers whatever changed after the HTTP reply.
        if is_known || self.session.subscribe(&poll.service, &poll.filter).is_ok() {
            let last = self.polls.insert(poll.service.clone(), (poll, Instant::now()));
            self.subscription_count.fetch_add(last.is_none().into(), Ordering::Relaxed);
        }
    }

    async fn push(&mut self) {
        let Some(NextPush::List(shared_push)) = self.session.take_push() else { return };
        // A lost datagram must not hold the next one back.
        self.session.handle_ack(shared_push.id);
        let service = shared_push.list.content.service();
        self.unacknowledged.retain(|earlier| earlier.service != *service);
        let Some(datagram) = self.packer.datagram(&shared_push).await else { return };
        if self.send(service, &datagram).await {
            self.unacknowledged.push_back(Sent {
                id: shared_push.id,
                service: service.clone(),
                _charge: self.account.charge_shared(0, Block::of(&datagram)),
                datagram,
                resend_at: Instant::now() + RESEND_AFTER,
            });
        }
    }

    async fn resend(&mut self) {
        while let Some(sent) = self.unacknowledged.pop_front_if(|it| it.resend_at <= Instant::now())
        {
            self.session.registry().meter().failed_pushes.add(1);
            self.send(&sent.service, &sent.datagram).await;
        }
    }

    /// Sends a datagram, if the client is still subscribed and permitted. Returns whether it was
    /// sent.
    async fn send(&self, service: &ServiceKey, datagram: &[u8]) -> bool {
        self.polls.get(service).is_some_and(|(poll, _)| may_read(&self.session, poll))
            && self.socket.send_to(datagram, self.to).await.is_ok()
    }

    fn sweep(&mut self) {
        let cache_ms = self.session.registry().durable().switches().cache_ms;
        let missed =
            |at: &Instant, polls| at.elapsed() >= Duration::from_millis(cache_ms.into()) * polls;
        let is_gone = self.polls.values().all(|(_, at)| missed(at, POLLS_MISSED_MAX));
        let ended = self.polls.extract_if(|_, (poll, at)| {
            is_gone || missed(at, POLLS_MISSED_MAX_OF_ONE) || !may_read(&self.session, poll)
        });
        let count = ended.map(|(service, _)| self.session.unsubscribe(service)).count();
        self.subscription_count.fetch_sub(count, Ordering::Relaxed);
    }
}

impl Drop for Subscriber<'_> {
    fn drop(&mut self) {
        self.subscription_count.fetch_sub(self.polls.len(), Ordering::Relaxed);
    }
}

fn may_read(session: &Session, poll: &Poll) -> bool {
    permit(session.registry(), &poll.identity, Need::To(Action::Read, (&poll.service).into()))
        .is_ok()
}
