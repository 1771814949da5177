//! The front threads. Each runs one event loop and serves its connections from start to end.

use std::io;
use std::net::{self, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use rollcall_core::Registry;
use rollcall_core::runtime::{Plug, Relocation};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{spawn_local, yield_now};

use crate::{NodeState, Worker};

/// Connections that the kernel queues: a whole fleet may reconnect at once.
const BACKLOG: u32 = 8192;
/// Accepted connections that wait for their thread. When it is full, accepting waits too.
const ORDERS_MAX: usize = 1024;
/// The wait after a failed accept, which usually means that the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// What a transport has to work with.
#[derive(Clone, Debug)]
pub struct Front {
    pub registry: Registry,
    pub state: Arc<NodeState>,
}

/// A transport: serves one connection until it ends.
pub type Serve = fn(TcpStream, Front) -> LocalBoxFuture<'static, ()>;

/// A bound port, and the transport that answers on it.
#[derive(Debug)]
pub struct Listener {
    socket: net::TcpListener,
    serve: Serve,
}

impl Listener {
    /// Binds the port. Call it within a tokio runtime.
    pub fn bind(address: SocketAddr, serve: Serve) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit this.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(BACKLOG)?.into_std()?, serve })
    }
}

enum Order {
    Serve(net::TcpStream, Serve),
    Relocate(Relocation),
}

/// The running front threads. Dropping it closes every connection and waits for the threads.
#[derive(Debug)]
pub struct Fronts {
    orders: Vec<flume::Sender<Order>>,
    _workers: Vec<Worker>,
}

impl Fronts {
    /// Starts a thread per plug. The first accepts connections and deals them out in turn. A
    /// thread that dies calls `on_death`.
    pub fn start(
        plugs: Vec<Plug>,
        mut listeners: Vec<Listener>,
        state: &Arc<NodeState>,
        on_death: impl FnOnce() + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (orders, inboxes): (Vec<_>, Vec<_>) =
            plugs.iter().map(|_| flume::bounded(ORDERS_MAX)).unzip();
        let start = |(index, (plug, inbox)): (usize, (Plug, _))| {
            let (listeners, orders, state) =
                (std::mem::take(&mut listeners), orders.clone(), state.clone());
            Worker::spawn(&format!("front-{index}"), on_death.clone(), async move |stopped| {
                let (registry, pump) = plug.attach(wake_after_io);
                for Listener { socket, serve } in listeners {
                    spawn_local(accept(TcpListener::from_std(socket)?, serve, orders.clone()));
                }
                spawn_local(obey(inbox, Front { registry, state }));
                // As a task, the pump takes its turn behind the connections, and so batches their calls.
                tokio::select! {
                    _ = stopped => Ok(()),
                    died = spawn_local(pump) => died.map_err(io::Error::other),
                }
            })
        };
        let workers =
            plugs.into_iter().zip(inboxes).enumerate().map(start).collect::<Result<_, _>>()?;
        Ok(Self { orders, _workers: workers })
    }

    /// Shares `order` out among the threads. One that is swamped with new connections misses it.
    pub fn relocate(&self, order: &Relocation) {
        let (threads, first) = (self.orders.len(), fastrand::usize(..self.orders.len()));
        for (index, front) in self.orders.iter().cycle().skip(first).take(threads).enumerate() {
            let count = order.count / threads + usize::from(index < order.count % threads);
            let _ = front.try_send(Order::Relocate(Relocation { count, ..order.clone() }));
        }
    }
}

/// tokio wakes a task that yields only once it has run all others and polled the sockets.
pub fn wake_after_io(cx: &mut Context) {
    let _ = pin!(yield_now()).poll(cx);
}

async fn accept(listener: TcpListener, serve: Serve, fronts: Vec<flume::Sender<Order>>) {
    for front in fronts.iter().cycle() {
        match listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => drop(front.send_async(Order::Serve(socket, serve)).await),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn obey(orders: flume::Receiver<Order>, front: Front) {
    while let Ok(order) = orders.recv_async().await {
        match order {
            Order::Serve(socket, serve) => match TcpStream::from_std(socket) {
                Ok(socket) => drop(spawn_local(serve(socket, front.clone()))),
                Err(error) => tracing::warn!(%error, "cannot serve a connection"),
            },
            Order::Relocate(order) => front.registry.relocate(&order),
        }
    }
}
