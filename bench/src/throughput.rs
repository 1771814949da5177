//! The register and query workloads: each connection sends a request as soon as the last returns.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use rollcall_core::model::{Filter, Instance, ServiceKey};
use rollcall_transport::client::{self, Client, HttpClient, List, Method, Params, Servers};
use tokio::time::sleep_until;

use crate::fleet::{Fleet, VERSION_MAX};
use crate::measure::{Latencies, Measurement, Meter};
use crate::{Error, Options, Target};

/// One reply in this many is parsed and checked. Checking all would measure the load generator.
const CHECK_EVERY: u32 = 64;

/// What the two clients have in common.
pub(crate) trait Protocol: Sized + Send + Sync + 'static {
    fn open(server: Servers) -> impl Future<Output = Result<Self, client::Error>>;
    fn put(
        &self,
        service: &ServiceKey,
        instance: Instance,
    ) -> impl Future<Output = Result<(), client::Error>> + Send;
    fn get(
        &self,
        service: &ServiceKey,
        filter: &Filter,
    ) -> impl Future<Output = Result<List, client::Error>> + Send;

    /// As [`get`](Self::get), but it reads no more of the answer than shows a success.
    fn skim(&self, service: &ServiceKey) -> impl Future<Output = Result<(), client::Error>> + Send {
        async { self.get(service, &Filter::default()).await.map(drop) }
    }
}

impl Protocol for Client {
    async fn open(server: Servers) -> Result<Self, client::Error> {
        Self::connect(server).await
    }

    async fn put(&self, service: &ServiceKey, instance: Instance) -> Result<(), client::Error> {
        self.register(service, instance).await
    }

    async fn get(&self, service: &ServiceKey, filter: &Filter) -> Result<List, client::Error> {
        self.query(service, filter).await
    }
}

impl Protocol for HttpClient {
    async fn open(server: Servers) -> Result<Self, client::Error> {
        Ok(Self::new(server))
    }

    async fn put(&self, service: &ServiceKey, instance: Instance) -> Result<(), client::Error> {
        self.register(service, instance).await
    }

    async fn get(&self, service: &ServiceKey, filter: &Filter) -> Result<List, client::Error> {
        self.query(service, filter).await
    }

    async fn skim(&self, service: &ServiceKey) -> Result<(), client::Error> {
        self.call(Method::GET, "/v1/ns/instance/list", &Params::of(service)).await.map(drop)
    }
}

/// One connection's part in a workload.
trait Worker: Send + 'static {
    fn step(&mut self) -> impl Future<Output = Result<(), Error>> + Send;
}

/// Registers its share of the fleet over and over, each time at the next version.
struct Writer<P> {
    client: P,
    fleet: Arc<Fleet>,
    /// Service, index and the version last acknowledged.
    share: Vec<(usize, usize, u32)>,
    next: usize,
}

impl<P: Protocol> Worker for Writer<P> {
    async fn step(&mut self) -> Result<(), Error> {
        self.next = (self.next + 1) % self.share.len();
        let (service, index, version) = &mut self.share[self.next];
        *version = *version % VERSION_MAX + 1;
        let instance = self.fleet.instance(*service, *index, *version)?;
        Ok(self.client.put(&self.fleet.services[*service], instance).await?)
    }
}

pub(crate) async fn register<P: Protocol>(
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    register_fleet::<P>(Fleet::new(options.services.get(), &options.shape)?.into(), target, options)
        .await
}

/// The instances are removed afterwards, or their probes would load all later rounds.
pub(crate) async fn register_persistent(
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let mut fleet = Fleet::new(options.services.get(), &options.shape)?;
    fleet.is_persistent = true;
    let (fleet, client) = (Arc::new(fleet), Client::open(target.writes()).await?);
    let measured = register_fleet::<Client>(fleet.clone(), target, options).await;
    let remove = async |n: usize| {
        let (service, index) = (n / fleet.instances, n % fleet.instances);
        let instance = fleet.instance(service, index, 1)?;
        Ok::<_, Error>(client.deregister_persistent(&fleet.services[service], &instance).await?)
    };
    let removals = stream::iter(0..fleet.services.len() * fleet.instances).map(remove);
    let removed = removals.buffer_unordered(options.connections.get()).try_collect::<()>().await;
    measured.and_then(|measurement| removed.map(|()| measurement))
}

async fn register_fleet<P: Protocol>(
    fleet: Arc<Fleet>,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let total = fleet.services.len() * fleet.instances;
    // A gRPC connection holds one instance per service, so there are at least as many as instances.
    let connections = options.connections.get().clamp(fleet.instances, total);
    let writers = (0..connections).map(async |connection| {
        let share = (connection..total).step_by(connections);
        let share = share.map(|n| (n / fleet.instances, n % fleet.instances, 0)).collect();
        let mut writer = Writer {
            client: P::open(target.writes()).await?,
            fleet: fleet.clone(),
            share,
            next: 0,
        };
        for _ in 0..writer.share.len() {
            writer.step().await?;
        }
        Ok::<_, Error>(writer)
    });
    let (measurement, writers) = drive(try_join_all(writers).await?, target, options).await?;

    let acknowledged = |service: usize, index: usize| {
        let n = service * fleet.instances + index;
        writers[n % connections].share[n / connections].2
    };
    fleet.settle(target, acknowledged).await?;
    Ok(measurement)
}

/// Queries the fleet's services at random.
struct Reader<P> {
    client: P,
    fleet: Arc<Fleet>,
    random: fastrand::Rng,
    is_floor: bool,
}

impl<P: Protocol> Worker for Reader<P> {
    async fn step(&mut self) -> Result<(), Error> {
        let service = self.random.usize(..self.fleet.services.len());
        if self.random.u32(..CHECK_EVERY) > 0 {
            return Ok(self.client.skim(&self.fleet.services[service]).await?);
        }
        let list = self.client.get(&self.fleet.services[service], &Filter::default()).await?;
        // The floor has one list for all services. Checking it keeps the load the same.
        self.fleet.versions(if self.is_floor { 0 } else { service }, &list).map(drop)
    }
}

pub(crate) async fn query<P: Protocol>(
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let fleet = Arc::new(Fleet::new(options.services.get(), &options.shape)?);
    let publisher = Client::connect(target.writes()).await?;
    for service in 0..fleet.services.len() {
        fleet.register(&publisher, service, 0..fleet.instances).await?;
    }
    fleet.settle(target, |_, _| 1).await?;

    let readers = (0..options.connections.get() as u64).map(async |connection| {
        let random = fastrand::Rng::with_seed(options.seed ^ connection << 32);
        Ok::<_, Error>(Reader {
            client: P::open(target.reads()).await?,
            fleet: fleet.clone(),
            random,
            is_floor: target.is_floor,
        })
    });
    Ok(drive(try_join_all(readers).await?, target, options).await?.0)
}

/// Steps every worker through the warm-up and the measured time, and hands them back.
async fn drive<W: Worker>(
    workers: Vec<W>,
    target: &Target,
    options: &Options,
) -> Result<(Measurement, Vec<W>), Error> {
    let start = Instant::now() + options.warm_up();
    let end = start + options.seconds;
    let run = |mut worker: W| async move {
        let (mut latencies, mut now) = (Latencies::new()?, Instant::now());
        while now < end {
            worker.step().await?;
            let sent_at = std::mem::replace(&mut now, Instant::now());
            if (start..end).contains(&now) {
                latencies.record(now - sent_at);
            }
        }
        Ok::<_, Error>((latencies, worker))
    };
    let tasks: Vec<_> = workers.into_iter().map(run).map(tokio::spawn).collect();

    sleep_until(start.into()).await;
    let meter = Meter::start(target);
    sleep_until(end.into()).await;
    let usage = meter.stop();

    let (mut latencies, mut workers) = (Latencies::new()?, Vec::new());
    for task in tasks {
        let (own, worker) = task.await??;
        latencies = latencies.merge(&own);
        workers.push(worker);
    }
    Ok((Measurement { latencies, usage }, workers))
}
