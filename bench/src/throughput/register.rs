//! Each connection registers its share of the fleet over and over, or beats for it.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use memchr::memmem;
use rollcall_client::{Client, Params, requests};

use super::{Worker, drive};
use crate::fleet::VERSION_MAX;
use crate::lean::{Grpc, Http};
use crate::{Error, Fleet, Measurement, Options, Target};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    Grpc,
    Persistent,
    Http,
    /// Beats over HTTP, after one registration of each instance.
    Beat,
}

impl Write {
    /// How many connections to use. Each needs at least one instance, and a gRPC connection can
    /// hold only one instance of a service.
    pub(crate) fn connections(self, options: &Options) -> usize {
        let instances = options.shape.instances.get();
        let least = if self == Self::Grpc { instances } else { 1 };
        options.connections.get().clamp(least, options.services.get() * instances)
    }
}

enum Link {
    Grpc(Box<Grpc>),
    Http(Box<Http>),
}

struct Writer {
    write: Write,
    link: Link,
    fleet: Arc<Fleet>,
    /// This connection's instances: each one's service, its index, and the version last
    /// acknowledged, which is 0 at first.
    share: Vec<(usize, usize, u32)>,
    next: usize,
}

impl Worker for Writer {
    async fn step(&mut self) -> Result<(), Error> {
        self.next = (self.next + 1) % self.share.len();
        let (service, index, version) = &mut self.share[self.next];
        let is_beat = self.write == Write::Beat && *version > 0;
        if !is_beat {
            *version = *version % VERSION_MAX + 1;
        }
        let instance = self.fleet.instance(*service, *index, *version)?;
        let service = &self.fleet.services[*service];
        match &mut self.link {
            Link::Grpc(grpc) => grpc.call(&requests::register(service, &instance)).await.map(drop),
            Link::Http(http) if is_beat => {
                let params = Params::of(service).at(instance.address(), instance.cluster());
                let answer = http.call("PUT", "/instance/beat", &params).await?;
                let is_unknown = memmem::find(&answer, b"20404").is_some();
                if is_unknown { Err(Error::unexpected(&answer)) } else { Ok(()) }
            }
            Link::Http(http) => http
                .call("POST", "/instance", &Params::of(service).with_instance(&instance))
                .await
                .map(drop),
        }
    }
}

pub(crate) async fn register(
    write: Write,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let mut fleet = Fleet::new(options.services.get(), &options.shape)?;
    fleet.is_persistent = write == Write::Persistent;
    let fleet = Arc::new(fleet);
    let measured = measure(write, &fleet, target, options).await;
    let removed = if fleet.is_persistent { remove(&fleet, target, options).await } else { Ok(()) };
    measured.and_then(|measurement| removed.map(|()| measurement))
}

async fn measure(
    write: Write,
    fleet: &Arc<Fleet>,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let connections = write.connections(options);
    let writers = (0..connections).map(async |connection| {
        let link = match write {
            Write::Grpc | Write::Persistent => {
                Link::Grpc(Grpc::open(target.writes(), drop).await?.into())
            }
            Write::Http | Write::Beat => Link::Http(Http::open(target.writes()).await?.into()),
        };
        let share = fleet.places().skip(connection).step_by(connections);
        let share = share.map(|(service, index)| (service, index, 0)).collect();
        let mut writer = Writer { write, link, fleet: fleet.clone(), share, next: 0 };
        for _ in 0..writer.share.len() {
            writer.step().await?;
        }
        Ok::<_, Error>(writer)
    });
    let (measurement, mut writers) = drive(try_join_all(writers).await?, target, options).await?;

    writers.sort_by_key(|writer| writer.share[0]);
    let acknowledged = |service: usize, index: usize| {
        let n = service * fleet.instances + index;
        writers[n % connections].share[n / connections].2
    };
    fleet.settle(target, acknowledged).await.map(|()| measurement)
}

/// Deregisters the fleet's persistent instances. Otherwise the server would go on checking their
/// health through all later rounds.
async fn remove(fleet: &Fleet, target: &Target, options: &Options) -> Result<(), Error> {
    let client = Client::connect(target.writes()).await?;
    let removals = stream::iter(fleet.places()).map(async |(service, index)| {
        let instance = fleet.instance(service, index, 1)?;
        Ok(client.deregister_persistent(&fleet.services[service], &instance).await?)
    });
    removals.buffer_unordered(options.connections.get()).try_collect().await
}
