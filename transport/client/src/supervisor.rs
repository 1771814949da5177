//! Keeps a client connected: answers the server, fails over, and redoes what was asked for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use hashbrown::HashMap;
use parking_lot::Mutex;
use rollcall_model::{Filter, Instance, ServiceKey};
use rollcall_wire::json;
use tokio::sync::watch;
use tokio::time::sleep;

use super::envelope::Envelope;
use super::requests;
use super::{
    Connection, Error, List, Message, RETRY_WAIT, SERVER_TIMEOUT, ServerRequests, Servers, TIMEOUT,
    within,
};

const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The mean wait between rounds in which no server answered.
const RECONNECT_WAIT: Duration = Duration::from_millis(200);

/// What a client has asked for, whether or not the current connection knows yet.
#[derive(Debug, Default)]
pub(super) struct Wanted {
    pub(super) published: Mutex<HashMap<ServiceKey, Vec<Instance>>>,
    /// By grouped name, which is all that a push has.
    pub(super) watched: Mutex<HashMap<String, Watched>>,
}

#[derive(Clone, Debug)]
pub(super) struct Watched {
    pub(super) service: ServiceKey,
    pub(super) filter: Filter,
    /// The stamp of the latest list on this connection. Another server's may not compare.
    pub(super) stamp_ms: u64,
    pub(super) latest: watch::Sender<Option<List>>,
}

impl Wanted {
    /// Passes a list in a push or in a reply to a subscription on to its subscriber.
    pub(super) fn receive(&self, envelope: &Envelope, message: &Message) {
        let Some(json) = &envelope.service_info else { return };
        let mut all = self.watched.lock();
        let Some(watched) = all.get_mut(&json.grouped_name()) else { return };
        let list = json.to_list(&watched.service, &message.json);
        // Replies race with pushes.
        if list.stamp_ms >= watched.stamp_ms {
            watched.stamp_ms = list.stamp_ms;
            watched.latest.send_replace(Some(list));
        }
    }

    async fn redo(&self, connection: &Connection) -> Result<(), Error> {
        let mut all: Vec<_> = (self.published.lock().iter())
            .map(|(service, instances)| requests::publish(service, instances, None))
            .collect();
        for watched in self.watched.lock().values_mut() {
            watched.stamp_ms = 0;
            all.push(requests::subscribe(&watched.service, &watched.filter, true));
        }
        let redo = async |request: Message| loop {
            let response = connection.send(&request).await?;
            match Envelope::of_success(&response) {
                Ok(envelope) => self.receive(&envelope, &response),
                Err(error) if error.is_transient() => {
                    sleep(RETRY_WAIT).await;
                    continue;
                }
                Err(error) => tracing::warn!(
                    error = error.to_string(),
                    "a server refused what another had accepted"
                ),
            }
            return Ok(());
        };
        within(TIMEOUT, try_join_all(all.into_iter().map(redo))).await.map(drop)
    }
}

pub(super) struct Supervisor {
    pub(super) servers: Servers,
    pub(super) next_server: usize,
    pub(super) wanted: Arc<Wanted>,
    /// Set once the redo is complete, so that no later call is undone by it.
    pub(super) current: watch::Sender<Option<Arc<Connection>>>,
}

impl Supervisor {
    /// Tries each server once, starting with the one after the last.
    pub(super) async fn connect(&mut self) -> Result<(Connection, ServerRequests), Error> {
        let mut outcome = Err(Error::NoServers);
        for _ in 0..self.servers.endpoints.len() {
            outcome =
                Connection::open(self.servers.at(&self.servers.endpoints[self.next_server])).await;
            self.next_server = (self.next_server + 1) % self.servers.endpoints.len();
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub(super) async fn run(mut self, mut opened: (Connection, ServerRequests)) {
        loop {
            let (connection, stream) = opened;
            let ended = tokio::select! {
                ended = self.answer(stream) => ended,
                ended = self.keep(Arc::new(connection)) => ended.map(|()| None),
            };
            self.current.send_replace(None);
            tracing::debug!(?ended, "reconnecting");
            self.next_server = ended.ok().flatten().unwrap_or(self.next_server);
            opened = loop {
                match self.connect().await {
                    Ok(opened) => break opened,
                    Err(_) => sleep(RECONNECT_WAIT.mul_f32(0.5 + fastrand::f32())).await,
                }
            };
        }
    }

    /// Returns when the stream fails, or when the server asks the client to go elsewhere: then
    /// with the index of the server that it suggests, if that is one of the client's.
    async fn answer(&self, mut stream: ServerRequests) -> Result<Option<usize>, Error> {
        loop {
            let request = stream.next().await?;
            let envelope: Envelope = json::parse(&request.json)?;
            let response = match &request.kind[..] {
                b"NotifySubscriberRequest" => "NotifySubscriberResponse",
                b"ClientDetectionRequest" => "ClientDetectionResponse",
                b"ConnectResetRequest" => {
                    let suggested =
                        (&*envelope.server_ip, envelope.server_port.parse().unwrap_or(0));
                    return Ok(self
                        .servers
                        .endpoints
                        .iter()
                        .position(|server| server.http() == suggested));
                }
                _ => continue,
            };
            self.wanted.receive(&envelope, &request);
            stream.acknowledge(response, &envelope.request_id)?;
        }
    }

    /// Returns when the server stops answering.
    async fn keep(&self, connection: Arc<Connection>) -> Result<(), Error> {
        self.wanted.redo(&connection).await?;
        self.current.send_replace(Some(connection.clone()));
        loop {
            sleep(HEALTH_CHECK_INTERVAL).await;
            within(SERVER_TIMEOUT, connection.check_health()).await?;
        }
    }
}
