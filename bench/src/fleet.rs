//! The services and instances that workloads register, and the check of what comes back.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use clap::Args;
use compact_str::ToCompactString;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use rollcall_client::{Client, Hosts, requests};
use rollcall_model::{
    Address, Filter, FuzzyPattern, Instance, InstanceSpec, Metadata, ServiceKey, WEIGHT_MAX,
};

use crate::lean::{self, Grpc};
use crate::{Error, Target};

/// Each change gives an instance a new version, which is encoded in its weight, in steps that a
/// 32-bit float holds exactly. Metadata cannot carry it, because r-nacos ignores new metadata for
/// an address that it knows.
const VERSIONS_PER_WEIGHT: f64 = 16.0;
/// Versions start at 1, so every weight is above this. r-nacos ignores a change to a weight of 1.
const WEIGHT_BASE: f64 = 1.0;
pub(crate) const VERSION_MAX: u32 = ((WEIGHT_MAX - WEIGHT_BASE) * VERSIONS_PER_WEIGHT) as u32;

/// Each instance has an IP address of its own, in the range of [`IPS`] addresses that starts here.
const FIRST_IP: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 0);
const IPS: usize = 0xfe_0000;

/// How many connects or requests run at once while a workload is set up or checked.
pub(crate) const AT_ONCE: usize = 32;
/// How long a server may take to show a write.
pub(crate) const SETTLE_TIMEOUT: Duration = Duration::from_secs(15);

/// What each service looks like.
#[derive(Debug, Args)]
pub(crate) struct Shape {
    /// Instances in each service
    #[arg(long, default_value = "10")]
    pub(crate) instances: NonZeroUsize,

    /// Bytes of metadata on each instance, beyond two short keys
    #[arg(long, default_value = "0")]
    metadata_bytes: usize,
}

/// Services that no earlier run has used, each with the same number of instances.
#[derive(Debug)]
pub(crate) struct Fleet {
    pub(crate) services: Vec<ServiceKey>,
    pub(crate) instances: usize,
    pub(crate) is_persistent: bool,
    /// What all the services' names start with.
    prefix: String,
    metadata: Metadata,
}

impl Fleet {
    pub(crate) fn new(services: usize, shape: &Shape) -> Result<Self, Error> {
        let prefix = format!("bench-{:08x}-", fastrand::u32(..));
        let services = (0..services).map(|n| ServiceKey::new("", "", &format!("{prefix}{n}")));
        let padding = "x".repeat(shape.metadata_bytes);
        let mut entries = vec![("version", "1.4.2"), ("zone", "east-1")];
        entries.extend((!padding.is_empty()).then_some(("padding", &*padding)));
        Ok(Self {
            services: services.collect::<Result<_, _>>()?,
            instances: shape.instances.get(),
            is_persistent: false,
            prefix,
            metadata: Metadata::new(&mut entries)?,
        })
    }

    /// How many instances the fleet has in all.
    pub(crate) fn len(&self) -> usize {
        self.services.len() * self.instances
    }

    /// The service and index of each instance.
    pub(crate) fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let instances = self.instances;
        (0..self.len()).map(move |n| (n / instances, n % instances))
    }

    /// A fuzzy pattern that matches this fleet's services and no others.
    pub(crate) fn pattern(&self) -> Result<FuzzyPattern, Error> {
        Ok(format!("public>>DEFAULT_GROUP>>{}*", self.prefix).parse()?)
    }

    pub(crate) fn instance(
        &self,
        service: usize,
        index: usize,
        version: u32,
    ) -> Result<Instance, Error> {
        let offset = (service * self.instances + index) % IPS;
        let ip = Ipv4Addr::from_bits(FIRST_IP.to_bits() + offset as u32);
        let spec = InstanceSpec {
            weight: WEIGHT_BASE + f64::from(version) / VERSIONS_PER_WEIGHT,
            metadata: self.metadata.clone(),
            ..InstanceSpec::at(Address::new(
                &ip.to_compact_string(),
                (index % 60_000) as i64 + 1024,
            )?)
        };
        let instance = spec.validate()?;
        Ok(if self.is_persistent { instance.into_persistent() } else { instance })
    }

    /// Registers instances `indexes` of `service` at version 1.
    pub(crate) async fn register(
        &self,
        client: &Client,
        service: usize,
        indexes: std::ops::Range<usize>,
    ) -> Result<(), Error> {
        let batch =
            indexes.map(|index| self.instance(service, index, 1)).collect::<Result<_, _>>()?;
        Ok(client.register_batch(&self.services[service], batch).await?)
    }

    /// The index of the instance of `service` that has `ip`.
    pub(crate) fn index_of(&self, service: usize, ip: IpAddr) -> Option<usize> {
        let IpAddr::V4(ip) = ip else { return None };
        let offset = ip.to_bits().checked_sub(FIRST_IP.to_bits())? as usize;
        Some((offset + IPS - service * self.instances % IPS) % IPS)
    }

    /// Returns the index and version of each instance in the JSON array `hosts`, sorted by index.
    /// Fails if one of them is not as it was registered.
    pub(crate) fn read(&self, service: usize, hosts: &[u8]) -> Result<Vec<(usize, u32)>, Error> {
        let recognise = |one: &Instance| {
            let index = self.index_of(service, one.address().ip().parse().ok()?)?;
            let sent = self.instance(service, index, 1).ok()?;
            let version = ((one.weight() - WEIGHT_BASE) * VERSIONS_PER_WEIGHT) as u32;
            let is_as_sent = (one.address(), one.metadata()) == (sent.address(), sent.metadata());
            // A persistent instance may be unhealthy, because nothing listens at its address.
            (is_as_sent && (one.is_healthy() || self.is_persistent)).then_some((index, version))
        };
        let listed = Hosts::read(hosts, &self.services[service])?.instances;
        let listed: Option<Vec<_>> = listed.iter().map(recognise).collect();
        let mut listed =
            listed.ok_or_else(|| self.wrong(service, "an instance is not as it was registered"))?;
        listed.sort_unstable();
        Ok(listed)
    }

    /// Returns the version of each instance. Fails unless `hosts` has exactly the instances of
    /// `service`.
    pub(crate) fn versions(&self, service: usize, hosts: &[u8]) -> Result<Vec<u32>, Error> {
        let (indexes, versions): (Vec<_>, _) = self.read(service, hosts)?.into_iter().unzip();
        if !indexes.into_iter().eq(0..self.instances) {
            return Err(self.wrong(service, "it has too many or too few instances"));
        }
        Ok(versions)
    }

    /// Waits until the server lists each instance at `version(service, index)`.
    pub(crate) async fn settle(
        &self,
        target: &Target,
        version: impl Fn(usize, usize) -> u32,
    ) -> Result<(), Error> {
        if target.is_floor {
            return Ok(());
        }
        let grpc = Grpc::open(target.reads(), drop).await?;
        let check = async |service| {
            let query = requests::query(&self.services[service], &Filter::default());
            let listed = self.versions(service, &lean::hosts(&grpc.call(&query).await?)?)?;
            let is_up_to_date = (0..).zip(listed).all(|(index, it)| it == version(service, index));
            is_up_to_date
                .then_some(())
                .ok_or_else(|| self.wrong(service, "it lacks an acknowledged change"))
        };
        let settling = stream::iter(0..self.services.len()).map(async |service| {
            let deadline = Instant::now() + SETTLE_TIMEOUT;
            loop {
                match check(service).await {
                    Err(Error::WrongList { .. }) if Instant::now() < deadline => {}
                    outcome => return outcome,
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        settling.buffer_unordered(AT_ONCE).try_collect().await
    }

    pub(crate) fn wrong(&self, service: usize, fault: &'static str) -> Error {
        Error::WrongList { service: self.services[service].name().into(), fault }
    }
}
