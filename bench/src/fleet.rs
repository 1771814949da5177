//! The services and instances that workloads register, and the check of what comes back.

use std::net::Ipv4Addr;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use clap::Args;
use rollcall_core::model::{
    Address, Filter, Instance, InstanceSpec, Metadata, ServiceKey, WEIGHT_MAX,
};
use rollcall_transport::client::{Client, List};

use crate::{Error, Target};

/// An instance's version travels in its weight, in steps that a 32-bit float holds exactly. New
/// metadata would not do: r-nacos ignores it for an address that it knows.
const VERSIONS_PER_WEIGHT: f64 = 16.0;
/// Versions start at 1, and so weights above this. r-nacos ignores a change to a weight of 1.
const WEIGHT_BASE: f64 = 1.0;
pub(crate) const VERSION_MAX: u32 = ((WEIGHT_MAX - WEIGHT_BASE) * VERSIONS_PER_WEIGHT) as u32;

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
    metadata: Metadata,
}

impl Fleet {
    pub(crate) fn new(services: usize, shape: &Shape) -> Result<Self, Error> {
        let run = fastrand::u32(..);
        let services =
            (0..services).map(|n| ServiceKey::new("", "", &format!("bench-{run:08x}-{n}")));
        let padding = "x".repeat(shape.metadata_bytes);
        let mut entries = vec![("version", "1.4.2"), ("zone", "east-1")];
        entries.extend((!padding.is_empty()).then_some(("padding", &*padding)));
        Ok(Self {
            services: services.collect::<Result<_, _>>()?,
            instances: shape.instances.get(),
            is_persistent: false,
            metadata: Metadata::new(&mut entries)?,
        })
    }

    /// Every instance has an address of its own, in 127.0.0.0/8.
    pub(crate) fn instance(
        &self,
        service: usize,
        index: usize,
        version: u32,
    ) -> Result<Instance, Error> {
        let ip = Ipv4Addr::from_bits(
            0x7f01_0000 + ((service * self.instances + index) % 0xfe_0000) as u32,
        );
        let spec = InstanceSpec {
            weight: WEIGHT_BASE + f64::from(version) / VERSIONS_PER_WEIGHT,
            metadata: self.metadata.clone(),
            ..InstanceSpec::at(Address::new(&ip.to_string(), (index % 60_000) as i64 + 1024)?)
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

    /// The version of each instance, if `list` has exactly the instances of `service`.
    pub(crate) fn versions(&self, service: usize, list: &List) -> Result<Vec<u32>, Error> {
        let wrong = |fault| Error::WrongList { service: list.service.name().into(), fault };
        let mut listed = list.instances()?;
        if listed.len() != self.instances {
            return Err(wrong("it has too many or too few instances"));
        }
        listed.sort_by_cached_key(|one| one.address().ip().parse::<Ipv4Addr>().ok());
        let version = |(index, one): (usize, &Instance)| {
            let sent = self.instance(service, index, 1)?;
            if (one.address(), one.metadata()) != (sent.address(), sent.metadata()) {
                return Err(wrong("it has an instance that was not registered"));
            }
            Ok(((one.weight() - WEIGHT_BASE) * VERSIONS_PER_WEIGHT) as u32)
        };
        listed.iter().enumerate().map(version).collect()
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
        let client = Client::connect(target.reads()).await?;
        for (service, key) in self.services.iter().enumerate() {
            let expected: Vec<_> =
                (0..self.instances).map(|index| version(service, index)).collect();
            let deadline = Instant::now() + SETTLE_TIMEOUT;
            loop {
                match self.versions(service, &client.query(key, &Filter::default()).await?) {
                    Ok(versions) if versions == expected => break,
                    _ if Instant::now() < deadline => {
                        tokio::time::sleep(Duration::from_millis(50)).await
                    }
                    Ok(_) => {
                        let fault = "it lacks an acknowledged change";
                        return Err(Error::WrongList { service: key.name().into(), fault });
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
