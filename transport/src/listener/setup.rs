//! How a transport plugs into a node: it asks for ports and threads, and the node starts them.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::{fmt, io};

use futures_util::future::LocalBoxFuture;
use rollcall_core::runtime::{Builder, Connector};

use super::{Front, Fronts, Listener, NodeContext, Protocol, spawn};

/// A way for clients to reach the registry. The value holds the transport's own settings.
pub trait Transport: fmt::Debug + Send + Sync {
    /// Binds the transport's ports and asks for its threads. The node calls this once, before it
    /// opens its data. Nothing is served until the node has started.
    fn set_up(self: Arc<Self>, setup: &mut Setup) -> Result<(), SetupError>;
}

/// A port to bind, with the words for the error if that fails.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    /// The port's number.
    pub number: u16,
    /// What the port is for, such as `HTTP`.
    pub purpose: &'static str,
    /// The flag that sets the port, such as `--port`.
    pub flag: &'static str,
}

/// Why a transport cannot run.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// A port cannot be bound.
    #[error("cannot listen for {} on {address}: {source}; see --bind and {}", port.purpose, port.flag)]
    Listen {
        /// The port that was asked for.
        port: Port,
        /// The address that could not be bound.
        address: SocketAddr,
        /// The operating system's reason.
        source: io::Error,
    },
    /// The transport's settings are wrong, and its own error says how.
    #[error(transparent)]
    Settings(Box<dyn std::error::Error + Send + Sync>),
    /// Some other call to the operating system has failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Collects the ports and threads of all of a node's transports.
#[derive(Debug)]
pub struct Setup {
    ip: IpAddr,
    is_auth_on: bool,
    /// The ports whose connections go to the front threads.
    listeners: Vec<Listener>,
    tcp_port_count: usize,
    threads: Vec<OwnThread>,
}

/// A thread that one transport has to itself.
struct OwnThread {
    name: &'static str,
    work: Box<dyn FnOnce(Front) -> LocalBoxFuture<'static, io::Result<()>> + Send>,
}

impl fmt::Debug for OwnThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Setup {
    /// Starts with no ports and no threads. All ports will be bound on `ip`.
    pub fn new(ip: IpAddr, is_auth_on: bool) -> Self {
        Self { ip, is_auth_on, listeners: Vec::new(), tcp_port_count: 0, threads: Vec::new() }
    }

    /// The address that the node listens on.
    pub fn ip(&self) -> IpAddr {
        self.ip
    }

    /// Whether clients must log in. A transport without logins has to refuse to start, or else
    /// limit what it shows.
    pub fn is_auth_on(&self) -> bool {
        self.is_auth_on
    }

    /// Has the front threads serve the connections to a TCP port with `protocol`.
    pub fn listen(&mut self, port: Port, protocol: Arc<dyn Protocol>) -> Result<(), SetupError> {
        let listener = self.bind_tcp(port, protocol)?;
        self.listeners.push(listener);
        Ok(())
    }

    /// Binds a TCP port for a thread of the transport's own: see [`Listener::serve_here`].
    pub fn bind_tcp(
        &mut self,
        port: Port,
        protocol: Arc<dyn Protocol>,
    ) -> Result<Listener, SetupError> {
        self.tcp_port_count += 1;
        self.bind(port, |address| Listener::bind(address, protocol))
    }

    /// Calls `bind` with the address of `port`, and names that address if it fails.
    pub fn bind<T>(
        &self,
        port: Port,
        bind: impl FnOnce(SocketAddr) -> io::Result<T>,
    ) -> Result<T, SetupError> {
        let address = SocketAddr::new(self.ip, port.number);
        bind(address).map_err(|source| SetupError::Listen { port, address, source })
    }

    /// Runs `work` on a thread of its own, so that it can hold up no other transport's pushes.
    /// If it returns an error, the node stops.
    pub fn spawn(
        &mut self,
        name: &'static str,
        work: impl AsyncFnOnce(Front) -> io::Result<()> + Send + 'static,
    ) {
        self.threads.push(OwnThread { name, work: Box::new(|front| Box::pin(work(front))) });
    }

    /// How many TCP ports have been bound. The node shares its open files out among them.
    pub fn tcp_port_count(&self) -> usize {
        self.tcp_port_count
    }

    /// Connects each thread to the shards, which must happen before those start.
    pub fn connect(self, front_threads: NonZeroU16, shards: &mut Builder) -> ConnectedSetup {
        ConnectedSetup {
            listeners: self.listeners,
            fronts: (0..front_threads.get()).map(|_| shards.connector()).collect(),
            threads: self.threads.into_iter().map(|thread| (thread, shards.connector())).collect(),
        }
    }
}

/// The transports' ports and threads, ready to start.
#[derive(Debug)]
pub struct ConnectedSetup {
    listeners: Vec<Listener>,
    fronts: Vec<Connector>,
    threads: Vec<(OwnThread, Connector)>,
}

impl ConnectedSetup {
    /// Starts to serve clients. A thread that dies calls `on_death`.
    pub fn start(
        self,
        context: &Arc<NodeContext>,
        on_death: impl FnOnce() + Clone + Send + 'static,
    ) -> io::Result<Fronts> {
        let mut fronts = Fronts::start(self.fronts, self.listeners, context, on_death.clone())?;
        for (OwnThread { name, work }, connector) in self.threads {
            let work = async move |front| work(front).await;
            fronts.adopt(spawn(name, connector, context.clone(), on_death.clone(), work)?);
        }
        Ok(fronts)
    }
}
