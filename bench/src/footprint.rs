//! Measures a server's CPU at rest, and its memory for each connection and instance.
//!
//! The server should be newly started, because it would reuse memory that it has freed, which hides
//! growth.

use futures_util::stream::{self, StreamExt, TryStreamExt};
use rollcall_client::Client;
use serde::Serialize;
use tokio::time::sleep;

use crate::fleet::{AT_ONCE, Fleet};
use crate::measure::{Meter, resident_bytes};
use crate::{Error, Options, Target};

#[derive(Debug, Serialize)]
pub(crate) struct Footprint {
    pub(crate) server: String,
    /// The CPU that the server uses with no client connected.
    pub(crate) idle_cores: f64,
    pub(crate) bytes_per_connection: f64,
    pub(crate) bytes_per_instance: f64,
}

pub(crate) async fn run(target: &Target, options: &Options) -> Result<Footprint, Error> {
    let no_process = || Error::NoProcess(target.name.clone());
    let resident = async || {
        sleep(options.warm_up()).await;
        target.pid.and_then(resident_bytes).map(|bytes| bytes as f64).ok_or_else(no_process)
    };
    let at_start = resident().await?;
    let meter = Meter::start(target);
    sleep(options.seconds).await;
    let usage = meter.stop();

    let connecting = stream::iter(0..options.idle_connections.max(options.shape.instances).get())
        .map(|_| Client::connect(target.writes()));
    let clients: Vec<_> = connecting.buffer_unordered(AT_ONCE).try_collect().await?;
    let connected = resident().await?;

    let fleet = Fleet::new(options.held_services.get(), &options.shape)?;
    // As with SDKs, no connection has two instances of one service.
    let registering = stream::iter(fleet.places().zip(clients.iter().cycle()))
        .map(|((service, index), client)| fleet.register(client, service, index..index + 1));
    registering.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    let filled = resident().await?;
    fleet.settle(target, |_, _| 1).await?;
    Ok(Footprint {
        server: target.name.clone(),
        idle_cores: usage.server_cpu.ok_or_else(no_process)?.div_duration_f64(usage.elapsed),
        bytes_per_connection: (connected - at_start) / clients.len() as f64,
        bytes_per_instance: (filled - connected) / fleet.len() as f64,
    })
}
