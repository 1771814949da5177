//! Each connection asks for the fleet's services at random.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use rollcall_client::{Client, Message, Params, requests};
use rollcall_core::runtime::INSTANCES_MAX;
use rollcall_model::{Filter, ServiceKey};

use super::dns::Resolver;
use super::{Worker, drive};
use crate::fleet::AT_ONCE;
use crate::lean::{self, Grpc, Http};
use crate::{Error, Fleet, Measurement, Options, Target};

/// One answer in this many is parsed and checked. Checking more would show in the rate and in p99.
const CHECK_EVERY: u32 = 256;

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Grpc,
    Http,
    Dns,
}

/// One connection that asks for lists over one [`Protocol`].
pub(super) trait Asker: Sized + Send + 'static {
    type Question: Send + Sync;

    async fn open(target: &Target, options: &Options) -> Result<Self, Error>;

    fn question(service: &ServiceKey) -> Result<Self::Question, Error>;

    /// Returns the answer, or fails if the answer does not report a success.
    fn ask(
        &mut self,
        question: &Self::Question,
    ) -> impl Future<Output = Result<Bytes, Error>> + Send;

    fn check(answer: &Bytes, fleet: &Fleet, service: usize) -> Result<(), Error> {
        fleet.versions(service, &lean::hosts(answer)?).map(drop)
    }
}

impl Asker for Grpc {
    type Question = Message;

    async fn open(target: &Target, _: &Options) -> Result<Self, Error> {
        Self::open(target.reads(), drop).await
    }

    fn question(service: &ServiceKey) -> Result<Message, Error> {
        Ok(requests::query(service, &Filter::default()))
    }

    async fn ask(&mut self, question: &Message) -> Result<Bytes, Error> {
        self.call(question).await
    }
}

impl Asker for Http {
    type Question = Params;

    async fn open(target: &Target, _: &Options) -> Result<Self, Error> {
        Self::open(target.reads()).await
    }

    fn question(service: &ServiceKey) -> Result<Params, Error> {
        Ok(Params::of(service))
    }

    async fn ask(&mut self, question: &Params) -> Result<Bytes, Error> {
        self.call("GET", "/instance/list", question).await
    }
}

struct Reader<A: Asker> {
    asker: A,
    fleet: Arc<Fleet>,
    /// The encoded question for each service.
    questions: Arc<[A::Question]>,
    random: fastrand::Rng,
    is_floor: bool,
}

impl<A: Asker> Worker for Reader<A> {
    async fn step(&mut self) -> Result<(), Error> {
        let service = self.random.usize(..self.questions.len());
        let answer = self.asker.ask(&self.questions[service]).await?;
        if self.random.u32(..CHECK_EVERY) > 0 {
            return Ok(());
        }
        // The floor has one list for all services. Checking it keeps the load the same.
        A::check(&answer, &self.fleet, if self.is_floor { 0 } else { service })
    }
}

pub(crate) async fn query(
    protocol: Protocol,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let fleet = Arc::new(Fleet::new(options.services.get(), &options.shape)?);
    let connections = (2 * fleet.len()).div_ceil(INSTANCES_MAX);
    let publishers =
        try_join_all((0..connections).map(|_| Client::connect(target.writes()))).await?;
    let registering = stream::iter((0..fleet.services.len()).zip(publishers.iter().cycle()))
        .map(|(service, client)| fleet.register(client, service, 0..fleet.instances));
    registering.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    fleet.settle(target, |_, _| 1).await?;
    match protocol {
        Protocol::Grpc => measure::<Grpc>(fleet, target, options).await,
        Protocol::Http => measure::<Http>(fleet, target, options).await,
        Protocol::Dns => measure::<Resolver>(fleet, target, options).await,
    }
}

async fn measure<A: Asker>(
    fleet: Arc<Fleet>,
    target: &Target,
    options: &Options,
) -> Result<Measurement, Error> {
    let questions: Arc<[_]> = fleet.services.iter().map(A::question).collect::<Result<_, _>>()?;
    let readers = (0..options.connections.get() as u64).map(async |connection| {
        Ok::<_, Error>(Reader {
            asker: A::open(target, options).await?,
            fleet: fleet.clone(),
            questions: questions.clone(),
            random: fastrand::Rng::with_seed(options.seed ^ connection << 32),
            is_floor: target.is_floor,
        })
    });
    Ok(drive(try_join_all(readers).await?, target, options).await?.0)
}
