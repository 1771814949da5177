//! The front threads. Each runs one event loop and serves its connections from start to end.

use std::io;
use std::net::{self, SocketAddr};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use rollcall_core::Registry;
use rollcall_core::runtime::{Connector, Leaving, Relocation};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{spawn_local, yield_now};

use super::admission::ConnectionPermit;
use super::{Front, NodeContext, Protocol, acceptor};
use crate::worker::Worker;

/// Connections that the kernel queues: a whole fleet may reconnect at once.
const BACKLOG: u32 = 8192;
/// Accepted connections that wait for one thread. When all threads are full, accepting waits too.
const ORDERS_MAX: usize = 1024;
/// The wait after a failed accept, which usually means that the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How often a thread checks whether the accounts have changed, and if so has its idle connections
/// review their permissions. A connection with a push to send reviews them before it sends.
const ACCOUNTS_POLL: Duration = Duration::from_secs(1);

/// How often a thread gives back the memory of tables that were once much fuller.
pub const SHRINK_INTERVAL: Duration = Duration::from_secs(10);

/// A bound port, and the transport that answers on it.
#[derive(Debug)]
pub struct Listener {
    socket: net::TcpListener,
    protocol: Arc<dyn Protocol>,
}

impl Listener {
    /// Binds the port. Call it within a tokio runtime.
    pub(super) fn bind(address: SocketAddr, protocol: Arc<dyn Protocol>) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit these.
        socket.set_nodelay(true)?;
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_user_timeout(protocol.stall_timeout())?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(BACKLOG)?.into_std()?, protocol })
    }

    /// Serves every connection on the calling thread, for as long as the future is polled.
    pub fn serve_here(self, front: &Front) -> io::Result<impl Future + use<>> {
        let (orders, inbox) = flume::bounded(ORDERS_MAX);
        let front = front.clone();
        let accepting = self.distribute(vec![orders], front.context.clone())?;
        Ok(async move { tokio::join!(accepting, follow_orders(inbox, &front)) })
    }

    fn distribute(
        self,
        to: Vec<flume::Sender<Order>>,
        context: Arc<NodeContext>,
    ) -> io::Result<impl Future> {
        Ok(accept(TcpListener::from_std(self.socket)?, self.protocol, to, context))
    }
}

/// Work that another thread hands to a front thread.
enum Order {
    Serve(net::TcpStream, Arc<dyn Protocol>, ConnectionPermit),
    Relocate(Relocation),
}

/// The running front threads. Dropping it closes every connection and waits for the threads.
#[derive(Debug)]
pub struct Fronts {
    orders: Vec<flume::Sender<Order>>,
    workers: Vec<Worker>,
}

impl Fronts {
    /// Starts a thread for each connector. The first thread also accepts all connections, and deals
    /// them out in turn. A thread that dies calls `on_death`.
    pub(super) fn start(
        connectors: Vec<Connector>,
        mut listeners: Vec<Listener>,
        context: &Arc<NodeContext>,
        on_death: impl FnOnce() + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (orders, inboxes): (Vec<_>, Vec<_>) =
            connectors.iter().map(|_| flume::bounded(ORDERS_MAX)).unzip();
        let start = |(index, (connector, inbox)): (usize, (Connector, _))| {
            let listeners = std::mem::take(&mut listeners);
            let orders = orders.clone();
            spawn(
                &format!("front-{index}"),
                connector,
                context.clone(),
                on_death.clone(),
                async move |front| {
                    for listener in listeners {
                        spawn_local(listener.distribute(orders.clone(), front.context.clone())?);
                    }
                    tokio::join!(follow_orders(inbox, &front), follow_accounts(&front));
                    Ok(())
                },
            )
        };
        let workers =
            connectors.into_iter().zip(inboxes).enumerate().map(start).collect::<Result<_, _>>()?;
        Ok(Self { orders, workers })
    }

    /// Has a transport's own thread stop together with the front threads.
    pub(super) fn adopt(&mut self, worker: Worker) {
        self.workers.push(worker);
    }

    /// Asks clients to move to other nodes. If `order` names a number of clients, each thread gets
    /// an equal share of it. A thread whose queue is full of new connections misses its share.
    pub fn relocate(&self, order: &Relocation) {
        let threads = self.orders.len();
        let first = fastrand::usize(..self.orders.len());
        for (index, front) in self.orders.iter().cycle().skip(first).take(threads).enumerate() {
            let mut share = order.clone();
            if let Leaving::Some { count, .. } = &mut share.who {
                *count = *count / threads + usize::from(index < *count % threads);
            }
            let _ = front.try_send(Order::Relocate(share));
        }
    }
}

/// Runs `work` on a new thread that can call the registry, until the thread is told to stop.
pub fn spawn(
    name: &str,
    connector: Connector,
    context: Arc<NodeContext>,
    on_death: impl FnOnce() + Send + 'static,
    work: impl AsyncFnOnce(Front) -> io::Result<()> + Send + 'static,
) -> io::Result<Worker> {
    Worker::spawn(name, on_death, async move |stopped| {
        let (registry, driver) = connector.attach(wake_after_io);
        spawn_local(keep_shrinking(registry.clone()));
        // The driver runs as a task, so it is polled after the connections that are ready, and
        // sends their calls to the shards in one batch.
        tokio::select! {
            _ = stopped => Ok(()),
            died = spawn_local(driver) => Ok(died?),
            failed = spawn_local(work(Front { registry, context })) => failed?,
        }
    })
}

async fn keep_shrinking(registry: Registry) {
    loop {
        tokio::time::sleep(SHRINK_INTERVAL).await;
        registry.shrink();
    }
}

/// Schedules the current task to run again, but only after all other ready tasks have run and the
/// sockets have been polled. That is how tokio treats a task that yields.
pub fn wake_after_io(cx: &mut Context) {
    let _ = pin!(yield_now()).poll(cx);
}

async fn accept(
    listener: TcpListener,
    protocol: Arc<dyn Protocol>,
    fronts: Vec<flume::Sender<Order>>,
    context: Arc<NodeContext>,
) {
    let mut admission = context.acceptor.admission();
    let mut turns = fronts.iter().cycle();
    loop {
        match listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => {
                let Some(permit) = admission.issue_permit().await else { return };
                // A thread that is swamped loses its turn, so that it holds up no other.
                let with_room = turns.by_ref().take(fronts.len()).find(|front| !front.is_full());
                let Some(front) = with_room.or_else(|| turns.next()) else { return };
                // This fails only if the node is stopping.
                let _ = front.send_async(Order::Serve(socket, protocol.clone(), permit)).await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                context.serving.note_shedding();
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn follow_orders(orders: flume::Receiver<Order>, front: &Front) {
    let handshakes = Rc::new(Semaphore::new(acceptor::HANDSHAKES_PER_TURN));
    while let Ok(order) = orders.recv_async().await {
        match order {
            Order::Serve(socket, protocol, permit) => match TcpStream::from_std(socket) {
                Ok(socket) => {
                    let handshakes = handshakes.clone();
                    let front = front.clone();
                    spawn_local(acceptor::admit(socket, protocol, permit, handshakes, front));
                }
                Err(error) => tracing::warn!(%error, "cannot serve a connection"),
            },
            Order::Relocate(order) => front.registry.relocate(&order),
        }
    }
}

/// Wakes this thread's sessions when the accounts change, so that they review their permissions.
async fn follow_accounts(Front { registry, context }: &Front) {
    let mut known = registry.durable().accounts().clone();
    while context.authenticator.is_on() {
        tokio::time::sleep(ACCOUNTS_POLL).await;
        let before = std::mem::replace(&mut known, registry.durable().accounts().clone());
        if !Arc::ptr_eq(&before, &known) {
            registry.wake_sessions();
        }
    }
}
