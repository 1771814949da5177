//! Starts a node's threads, and stops them.

use std::net::SocketAddr;

use rollcall_core::runtime::{Config, Executor, Shards};
use rollcall_transport::front::{Fronts, Listener};
use rollcall_transport::{Endpoint, encode_hosts, grpc, http};

use crate::{Error, Settings};

/// A running node. Dropping it closes its connections and waits for its threads.
#[derive(Debug)]
pub struct Node {
    // Shards stop first. Connections that closed before them would take their instances along,
    // and subscribers that are still connected would be told.
    _shards: Shards,
    _fronts: Fronts,
    deaths: flume::Receiver<()>,
}

impl Node {
    /// Call it within a tokio runtime.
    pub fn start(settings: &Settings) -> Result<Self, Error> {
        settings.check()?;
        let listen = |protocol, offset, serve| {
            let address = SocketAddr::new(settings.bind, settings.port + offset);
            Listener::bind(address, serve).map_err(|source| Error::Listen {
                protocol,
                address,
                source,
            })
        };
        let listeners = vec![
            listen("HTTP", 0, http::serve)?,
            listen("gRPC", Endpoint::GRPC_OFFSET, grpc::serve)?,
        ];

        let (died, deaths) = flume::bounded(1);
        let on_death = move || died.try_send(()).unwrap_or_default();
        let config = Config {
            shards: settings.shards(),
            fronts: settings.front_threads(),
            executor: Executor::best(),
            encoder: encode_hosts,
        };
        let (shards, plugs) = Shards::start(config, on_death.clone())?;
        let fronts = Fronts::start(plugs, listeners, on_death)?;
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            http = %SocketAddr::new(settings.bind, settings.port),
            grpc_port = settings.port + Endpoint::GRPC_OFFSET,
            shards = config.shards,
            front_threads = config.fronts,
            executor = ?config.executor,
            "listening"
        );
        Ok(Self { _shards: shards, _fronts: fronts, deaths })
    }

    /// Completes only if the node can no longer serve.
    pub async fn failure(&self) -> Error {
        let _ = self.deaths.recv_async().await;
        Error::ThreadDied
    }
}
