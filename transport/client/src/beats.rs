//! Registers instances over HTTP, and keeps the ephemeral ones alive with beats.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use http::Method;
use parking_lot::Mutex;
use rollcall_model::{Address, Instance, ServiceKey};
use rollcall_wire::json;
use serde::Deserialize;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::pool::Pool;
use super::{Error, Params};

pub(super) const INSTANCE_PATH: &str = "/v1/ns/instance";
/// How often the client looks for beats that are due.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How many beats may be under way at once. Each takes a connection.
const CONCURRENT_BEATS_MAX: usize = 8;
/// Nacos's code for a beat of an instance that the server does not have.
const UNKNOWN_INSTANCE: u32 = 20404;

/// The lease at one address of one service, if there is one. The lock is held over each request
/// about that address, so that a beat cannot register again what is being changed or removed.
type LeaseLock = Arc<tokio::sync::Mutex<Option<Lease>>>;

/// An ephemeral instance that the client keeps alive.
#[derive(Debug)]
struct Lease {
    instance: Instance,
    next_beat: Instant,
}

impl Lease {
    fn starting_now(instance: Instance) -> Self {
        let next_beat = Instant::now() + instance.metadata().beat_timing().interval;
        Self { instance, next_beat }
    }
}

#[derive(Debug)]
pub(super) struct Beats {
    pool: Arc<Pool>,
    leases: Mutex<HashMap<(ServiceKey, Address), LeaseLock>>,
}

impl Beats {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, leases: Mutex::default() }
    }

    pub(super) async fn register(
        &self,
        service: &ServiceKey,
        instance: Instance,
    ) -> Result<(), Error> {
        let mut lease = self.lease_at(service, instance.address()).lock_owned().await;
        self.send_registration(service, &instance).await?;
        if instance.is_ephemeral() {
            *lease = Some(Lease::starting_now(instance));
        }
        Ok(())
    }

    pub(super) async fn deregister(
        &self,
        service: &ServiceKey,
        address: &Address,
    ) -> Result<(), Error> {
        let mut lease = self.lease_at(service, address).lock_owned().await;
        let ended = lease.take();
        let cluster = ended.as_ref().map_or("", |ended| ended.instance.cluster());
        let params = Params::of(service).at(address, cluster).with("ephemeral", "true");
        self.pool.call(Method::DELETE, INSTANCE_PATH, &params).await.map(drop)
    }

    /// Sends each beat when it is due. Dropping the future cancels the beats under way.
    pub(super) async fn run(self: Arc<Self>) {
        let mut under_way = JoinSet::new();
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            for (service, lease) in self.due_leases() {
                if under_way.len() == CONCURRENT_BEATS_MAX {
                    under_way.join_next().await;
                }
                // A locked lease has a request under way. The next round looks at it again.
                let Ok(mut lease) = lease.try_lock_owned() else { continue };
                let Some(instance) = lease.take().map(|due| due.instance) else { continue };
                *lease = Some(Lease::starting_now(instance.clone()));
                let beats = self.clone();
                under_way.spawn(async move {
                    if let Err(error) = beats.beat(&service, &instance).await {
                        let address = instance.address();
                        let error = error.to_string();
                        tracing::warn!(error, ?service, ?address, "a beat failed");
                    }
                    drop(lease);
                });
            }
        }
    }

    fn lease_at(&self, service: &ServiceKey, address: &Address) -> LeaseLock {
        self.leases.lock().entry((service.clone(), address.clone())).or_default().clone()
    }

    /// Returns the leases whose beat is due, and forgets the addresses that have no lease.
    fn due_leases(&self) -> Vec<(ServiceKey, LeaseLock)> {
        let now = Instant::now();
        let mut due = Vec::new();
        self.leases.lock().retain(|(service, _), lock| {
            let is_in_use = Arc::strong_count(lock) > 1;
            let Ok(lease) = lock.try_lock() else { return true };
            if lease.as_ref().is_some_and(|lease| lease.next_beat <= now) {
                due.push((service.clone(), lock.clone()));
            }
            is_in_use || lease.is_some()
        });
        due
    }

    /// Sends one beat, and registers the instance again if the server has lost it.
    async fn beat(&self, service: &ServiceKey, instance: &Instance) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Answer {
            code: u32,
        }

        let params = Params::of(service).at(instance.address(), instance.cluster());
        let body = self.pool.call(Method::PUT, "/v1/ns/instance/beat", &params).await?;
        // An answer that is not JSON is a success too: r-nacos answers a bare `ok`.
        if json::parse::<Answer>(&body).is_ok_and(|answer| answer.code == UNKNOWN_INSTANCE) {
            self.send_registration(service, instance).await?;
        }
        Ok(())
    }

    async fn send_registration(
        &self,
        service: &ServiceKey,
        instance: &Instance,
    ) -> Result<(), Error> {
        let params = Params::of(service).with_instance(instance);
        self.pool.call(Method::POST, INSTANCE_PATH, &params).await.map(drop)
    }
}
