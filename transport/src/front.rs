//! The front threads. Each runs one event loop and serves its connections from start to end.

use std::io;
use std::net::{self, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use rollcall_core::Registry;
use rollcall_core::runtime::Plug;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::LocalRuntime;

/// Connections that the kernel queues: a whole fleet may reconnect at once.
const BACKLOG: u32 = 8192;
/// Accepted connections that wait for their thread. When it is full, accepting waits too.
const HANDOVERS_MAX: usize = 1024;
/// The wait after a failed accept, which usually means that the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A transport: serves one connection until it ends.
pub type Serve = fn(TcpStream, Registry) -> LocalBoxFuture<'static, ()>;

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

type Handover = (net::TcpStream, Serve);

/// The running front threads. Dropping it closes every connection and waits for the threads.
#[derive(Debug)]
pub struct Fronts {
    stop: Option<flume::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Fronts {
    /// Starts a thread per plug. The first accepts connections and deals them out in turn. A
    /// thread that dies calls `on_death`.
    pub fn start(
        plugs: Vec<Plug>,
        mut listeners: Vec<Listener>,
        on_death: impl Fn() + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (stop, stopped) = flume::bounded(0);
        let (handovers, arrivals): (Vec<_>, Vec<_>) =
            plugs.iter().map(|_| flume::bounded(HANDOVERS_MAX)).unzip();
        let mut fronts = Self { stop: Some(stop), threads: Vec::new() };
        for (index, (plug, arrivals)) in plugs.into_iter().zip(arrivals).enumerate() {
            let front = Front {
                plug,
                listeners: std::mem::take(&mut listeners),
                handovers: handovers.clone(),
                arrivals,
                stopped: stopped.clone(),
            };
            let on_death = on_death.clone();
            let run = move || match catch_unwind(AssertUnwindSafe(|| front.run())) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    tracing::error!(%error, "a front thread could not start");
                    on_death();
                }
                Err(_) => on_death(),
            };
            fronts.threads.push(thread::Builder::new().name(format!("front-{index}")).spawn(run)?);
        }
        Ok(fronts)
    }
}

impl Drop for Fronts {
    fn drop(&mut self) {
        self.stop = None;
        for thread in self.threads.drain(..) {
            // A panic has been reported through `on_death`.
            let _ = thread.join();
        }
    }
}

struct Front {
    plug: Plug,
    listeners: Vec<Listener>,
    handovers: Vec<flume::Sender<Handover>>,
    arrivals: flume::Receiver<Handover>,
    stopped: flume::Receiver<()>,
}

impl Front {
    fn run(self) -> io::Result<()> {
        LocalRuntime::new()?.block_on(async {
            let (registry, pump) = self.plug.attach();
            for Listener { socket, serve } in self.listeners {
                let listener = TcpListener::from_std(socket)?;
                tokio::task::spawn_local(accept(listener, serve, self.handovers.clone()));
            }
            tokio::task::spawn_local(serve_arrivals(self.arrivals, registry));
            // As a task, the pump takes its turn behind the connections, and so batches their calls.
            let pump = tokio::task::spawn_local(pump);
            tokio::select! {
                _ = self.stopped.recv_async() => Ok(()),
                died = pump => died.map_err(io::Error::other),
            }
        })
    }
}

async fn accept(listener: TcpListener, serve: Serve, fronts: Vec<flume::Sender<Handover>>) {
    for front in fronts.iter().cycle() {
        match listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => drop(front.send_async((socket, serve)).await),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn serve_arrivals(arrivals: flume::Receiver<Handover>, registry: Registry) {
    while let Ok((socket, serve)) = arrivals.recv_async().await {
        match TcpStream::from_std(socket) {
            Ok(socket) => drop(tokio::task::spawn_local(serve(socket, registry.clone()))),
            Err(error) => tracing::warn!(%error, "cannot serve a connection"),
        }
    }
}
