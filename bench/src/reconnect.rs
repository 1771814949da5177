//! A fleet's clients all lose their connections, and come back at once.
//!
//! Each client has one instance, and subscribes to that instance's service. A client counts as back
//! when it holds a list with the new version of every instance in that service.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use memchr::memmem;
use rollcall_client::{Message, RETRY_WAIT, Servers, requests};
use rollcall_model::Filter;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::fleet::SETTLE_TIMEOUT;
use crate::lean::Grpc;
use crate::measure::{Latencies, Measurement, Meter};
use crate::{Error, Fleet, Options, Target};

pub(crate) async fn run(target: &Target, options: &Options) -> Result<Measurement, Error> {
    let fleet = Arc::new(Fleet::new(options.services.get(), &options.shape)?);
    let (_, clients) = wave(&fleet, 1, target).await?;
    let meter = Meter::start(target);
    drop(clients);
    let (latencies, _clients) = wave(&fleet, 2, target).await?;
    let usage = meter.stop();
    fleet.settle(target, |_, _| 2).await.map(|()| Measurement { latencies, usage })
}

async fn wave(
    fleet: &Arc<Fleet>,
    version: u32,
    target: &Target,
) -> Result<(Latencies, Vec<Grpc>), Error> {
    let start = Instant::now();
    let mut latencies = Latencies::new()?;
    let mut clients = Vec::new();
    let joining = fleet.places().map(|place| join(fleet.clone(), place, version, target.writes()));
    let mut tasks = JoinSet::from_iter(joining);
    while let Some(joined) = timeout(SETTLE_TIMEOUT, tasks.join_next()).await? {
        let (client, at) = joined??;
        latencies.record(at - start);
        clients.push(client);
    }
    Ok((latencies, clients))
}

async fn join(
    fleet: Arc<Fleet>,
    (service, index): (usize, usize),
    version: u32,
    server: Servers,
) -> Result<(Grpc, Instant), Error> {
    let instance = fleet.instance(service, index, version)?;
    let service = &fleet.services[service];
    let weight = format!(r#""weight":{}"#, instance.weight());
    let instances = fleet.instances;
    let complete = Arc::new(Notify::new());
    let look = {
        let complete = complete.clone();
        move |list: &Bytes| {
            if memmem::find_iter(list, &weight).count() == instances {
                complete.notify_one();
            }
        }
    };
    let grpc = loop {
        let look = look.clone();
        // Like an SDK, the client tries again if the server is too busy to set it up.
        match Grpc::open(server.clone(), move |push: Message| look(&push.json)).await {
            Err(Error::Client(error)) if error.is_transient() => sleep(RETRY_WAIT).await,
            opened => break opened?,
        }
    };
    grpc.call(&requests::register(service, &instance)).await?;
    look(&grpc.call(&requests::subscribe(service, &Filter::default(), true)).await?);
    complete.notified().await;
    Ok((grpc, Instant::now()))
}
