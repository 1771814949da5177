//! One client that is pushed to over UDP, for as long as it keeps polling.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hashbrown::HashMap;
use rollcall_core::Session;
use rollcall_core::client::Parcel;
use rollcall_core::model::{Action, ServiceKey};
use rollcall_core::runtime::Outbound;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::{Poll, packet};
use crate::auth::{Need, permit};
use crate::directory::ClientInfo;
use crate::front::Front;

const RESEND_AFTER: Duration = Duration::from_secs(1);
/// A client's subscriptions end when it has missed this many polls.
const POLLS_MISSED_MAX: u32 = 3;
/// One ends by itself after this many. SDKs poll an empty service only once a minute.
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
    to: SocketAddr,
    /// The subscriptions of all subscribers.
    all: &'a AtomicUsize,
    /// The last poll for each service, and when it came.
    polls: HashMap<ServiceKey, (Poll, Instant)>,
    /// The latest push of each service, with when to send it again. Oldest first.
    unacknowledged: VecDeque<(Instant, Rc<Parcel>)>,
}

pub(super) async fn serve(
    front: &Front,
    socket: &UdpSocket,
    first: Poll,
    mut events: mpsc::Receiver<Event>,
) {
    let (session, address) = (front.registry.open_session(first.from.ip()), first.from);
    let client = ClientInfo {
        id: format!("{}:{}#true", address.ip(), address.port()),
        address,
        is_grpc: false,
        app: first.app.clone(),
        agent: first.agent.clone(),
        since_ms: front.registry.clock().now().epoch_ms(),
    };
    let _listed = front.site.directory.enter(session.id(), client);
    let to = match (address.ip(), socket.local_addr()) {
        (IpAddr::V4(ip), Ok(SocketAddr::V6(_))) => (ip.to_ipv6_mapped(), address.port()).into(),
        _ => address,
    };
    let all = &front.site.polls.subscriptions;
    let mut subscriber = Subscriber {
        session,
        socket,
        to,
        all,
        polls: HashMap::new(),
        unacknowledged: VecDeque::new(),
    };
    subscriber.renew(first);

    let mut sweep_at = Instant::now() + SWEEP_INTERVAL;
    while !subscriber.polls.is_empty() {
        let resend_at = subscriber.unacknowledged.front().map(|(due, _)| *due);
        tokio::select! {
            Some(event) = events.recv() => match event {
                Event::Poll(poll) => subscriber.renew(*poll),
                Event::Ack(id) => subscriber.unacknowledged.retain(|(_, parcel)| parcel.id != id),
            },
            () = poll_fn(|cx| subscriber.session.poll_can_push(cx)) => subscriber.push().await,
            () = sleep_until(resend_at.unwrap_or(sweep_at).min(sweep_at)) => {
                subscriber.resend().await;
                if sweep_at <= Instant::now() {
                    sweep_at = Instant::now() + SWEEP_INTERVAL;
                    subscriber.sweep();
                }
            }
        }
    }
}

impl Subscriber<'_> {
    fn renew(&mut self, poll: Poll) {
        let is_known =
            self.polls.get(&poll.service).is_some_and(|(last, _)| last.filter == poll.filter);
        poll.identity.iter().for_each(|user| self.session.set_user(&user.name));
        // The push that follows a subscription covers whatever changed after the HTTP reply.
        if is_known || self.session.subscribe(&poll.service, &poll.filter).is_ok() {
            let last = self.polls.insert(poll.service.clone(), (poll, Instant::now()));
            self.all.fetch_add(last.is_none().into(), Ordering::Relaxed);
        }
    }

    async fn push(&mut self) {
        let Some(Outbound::List(parcel)) = self.session.take_push() else { return };
        // A lost datagram must not hold the next one back.
        self.session.handle_ack(parcel.id);
        let service = parcel.list.listing.service();
        self.unacknowledged.retain(|(_, earlier)| earlier.list.listing.service() != service);
        if self.send(&parcel).await {
            self.unacknowledged.push_back((Instant::now() + RESEND_AFTER, parcel));
        }
    }

    async fn resend(&mut self) {
        while let Some((_, parcel)) =
            self.unacknowledged.pop_front_if(|(due, _)| *due <= Instant::now())
        {
            self.session.registry().meter().failed_pushes.add(1);
            self.send(&parcel).await;
        }
    }

    /// Returns whether it went out.
    async fn send(&self, parcel: &Parcel) -> bool {
        let poll = self.polls.get(parcel.list.listing.service());
        poll.is_some_and(|(poll, _)| may_read(&self.session, poll))
            && !packet::push(parcel).is_empty()
            && self.socket.send_to(packet::push(parcel), self.to).await.is_ok()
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
        self.all.fetch_sub(count, Ordering::Relaxed);
    }
}

fn may_read(session: &Session, poll: &Poll) -> bool {
    permit(session.registry(), &poll.identity, Need::To(Action::Read, (&poll.service).into()))
        .is_ok()
}
