//! The changes that a push workload makes, and how many of them a list shows.

use futures_util::stream::{self, StreamExt, TryStreamExt};
use rollcall_client::Client;

use super::PushScenario;
use crate::fleet::AT_ONCE;
use crate::{Error, Fleet, Target};

pub(super) struct Script<'a> {
    pub(super) scenario: PushScenario,
    pub(super) fleet: &'a Fleet,
    publishers: Vec<Client>,
}

impl<'a> Script<'a> {
    /// Registers the instances that exist before the first change.
    pub(super) async fn start(
        scenario: PushScenario,
        fleet: &'a Fleet,
        target: &Target,
    ) -> Result<Self, Error> {
        // In a deploy, each instance has its own connection. One more is needed because a new
        // instance starts before an old one stops.
        let count = if scenario == PushScenario::Deploy { fleet.instances + 1 } else { 2 };
        let connecting = stream::iter(0..count).map(|_| Client::connect(target.writes()));
        let publishers: Vec<_> = connecting.buffer_unordered(AT_ONCE).try_collect().await?;
        let script = Self { scenario, fleet, publishers };
        match scenario {
            PushScenario::Fuzzy => return Ok(script),
            PushScenario::Weights | PushScenario::Udp => {
                script.register(0, 0, 1).await?;
                fleet.register(&script.publishers[1], 0, 1..fleet.instances).await?;
            }
            PushScenario::Deploy => {
                let registering =
                    stream::iter(0..fleet.instances).map(|n| script.register(0, n, 1));
                registering.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            }
        }
        fleet.settle(target, |_, _| 1).await.map(|()| script)
    }

    /// Makes the change with this number, counted from 0.
    pub(super) async fn make(&self, change: usize) -> Result<(), Error> {
        match (self.scenario, change / 2) {
            (PushScenario::Weights | PushScenario::Udp, _) => {
                self.register(0, 0, change as u32 + 2).await
            }
            (PushScenario::Fuzzy, _) => self.register(change, 0, 1).await,
            (PushScenario::Deploy, step) if change.is_multiple_of(2) => {
                self.register(0, self.fleet.instances + step, 1).await
            }
            (PushScenario::Deploy, step) => {
                Ok(self.publisher(step).deregister(&self.fleet.services[0]).await?)
            }
        }
    }

    /// Returns after how many changes the service has the instances `hosts`, or `None` if it never
    /// does.
    pub(super) fn shown(&self, hosts: &[u8]) -> Result<Option<usize>, Error> {
        if self.scenario != PushScenario::Deploy {
            let versions = self.fleet.versions(0, hosts)?;
            let are_others_unchanged = versions[1..].iter().all(|&version| version == 1);
            return Ok((versions[0] as usize).checked_sub(1).filter(|_| are_others_unchanged));
        }
        let listed = self.fleet.read(0, hosts)?;
        let stopped = listed.first().map_or(0, |(index, _)| *index);
        let is_run = listed.iter().zip(stopped..).all(|(listed, index)| *listed == (index, 1));
        let spare = listed.len().checked_sub(self.fleet.instances).filter(|&spare| spare <= 1);
        Ok(spare.filter(|_| is_run).map(|spare| 2 * stopped + spare))
    }

    async fn register(&self, service: usize, index: usize, version: u32) -> Result<(), Error> {
        let instance = self.fleet.instance(service, index, version)?;
        Ok(self.publisher(index).register(&self.fleet.services[service], instance).await?)
    }

    fn publisher(&self, index: usize) -> &Client {
        &self.publishers[index % self.publishers.len()]
    }
}
