//! Keeps a session connected: answers the server, fails over, and redoes what was asked for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use rollcall_wire::json;
use tokio::sync::watch;
use tokio::time::sleep;

use super::envelope::Envelope;
use super::wanted::Wanted;
use super::{
    Connection, Error, Message, RETRY_WAIT, SERVER_TIMEOUT, ServerRequests, Servers, TIMEOUT,
    login_check, requests, within,
};

const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The mean wait after a round in which no server answered.
const RECONNECT_WAIT: Duration = Duration::from_millis(200);

/// The mean wait after a round in which the login was refused. Each try costs a server the hashing
/// of a password.
const REFUSED_LOGIN_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Supervisor {
    servers: Servers,
    /// The index of the server to try next.
    next_server: usize,
    pub(super) wanted: Arc<Wanted>,
    /// The connection for calls. It is set only once the redo is complete, so that the redo cannot
    /// undo a later call.
    pub(super) current: watch::Sender<Option<Arc<Connection>>>,
}

impl Supervisor {
    pub(super) fn new(servers: Servers) -> Self {
        Self { servers, next_server: 0, wanted: Arc::default(), current: watch::Sender::default() }
    }

    /// Tries each server once, starting after the one that was last tried.
    pub(super) async fn connect(&mut self) -> Result<(Connection, ServerRequests), Error> {
        let count = self.servers.endpoints.len();
        let mut outcome = Err(Error::NoServers);
        for _ in 0..count {
            let server = &self.servers.endpoints[self.next_server];
            outcome = Connection::open(self.servers.at(server)).await;
            self.next_server = (self.next_server + 1) % count;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub(super) async fn connect_until_success(&mut self) -> (Connection, ServerRequests) {
        loop {
            let error = match self.connect().await {
                Ok(opened) => return opened,
                Err(error) => error,
            };
            let is_refused = self.wanted.end_subscriptions_if_login_refused(&error);
            let wait = if is_refused { REFUSED_LOGIN_WAIT } else { RECONNECT_WAIT };
            sleep(wait.mul_f32(0.5 + fastrand::f32())).await;
        }
    }

    /// Serves the connection `opened`, and each that replaces it. It never returns.
    pub(super) async fn run(mut self, mut opened: (Connection, ServerRequests)) {
        loop {
            let (connection, stream) = opened;
            let ended = tokio::select! {
                ended = self.answer(stream) => ended,
                ended = self.keep(Arc::new(connection)) => ended.map(|()| None),
            };
            self.current.send_replace(None);
            tracing::debug!(?ended, "reconnecting");
            if let Ok(Some(suggested)) = ended {
                self.next_server = suggested;
            }
            opened = self.connect_until_success().await;
        }
    }

    /// Answers the server's requests, until the stream fails or the server asks the client to move.
    /// For a move, it returns the index of the suggested server, if that is one of the client's.
    async fn answer(&self, mut stream: ServerRequests) -> Result<Option<usize>, Error> {
        loop {
            let request = stream.next().await?;
            let envelope: Envelope = json::parse(&request.json)?;
            let response = match &request.kind[..] {
                b"NotifySubscriberRequest" => "NotifySubscriberResponse",
                b"ClientDetectionRequest" => "ClientDetectionResponse",
                b"ConnectResetRequest" => {
                    let port = envelope.server_port.parse().unwrap_or(0);
                    let suggested = (&*envelope.server_ip, port);
                    let mut servers = self.servers.endpoints.iter();
                    return Ok(servers.position(|server| server.http() == suggested));
                }
                _ => continue,
            };
            self.wanted.receive(&envelope, &request);
            stream.acknowledge(response, &envelope.request_id)?;
        }
    }

    /// Brings a new connection into use, and returns when its server stops answering.
    async fn keep(&self, connection: Arc<Connection>) -> Result<(), Error> {
        within(TIMEOUT, self.redo(&connection)).await?;
        self.current.send_replace(Some(connection.clone()));
        let check_health = async {
            loop {
                sleep(HEALTH_CHECK_INTERVAL).await;
                within(SERVER_TIMEOUT, connection.check_health()).await?;
            }
        };
        tokio::select! {
            failed = check_health => failed,
            never = login_check::run(&self.servers, &connection, &self.wanted) => match never {},
        }
    }

    /// Sends all registrations and subscriptions on a new connection.
    async fn redo(&self, connection: &Connection) -> Result<(), Error> {
        let mut all = Vec::new();
        for (service, instances) in self.wanted.published.lock().iter() {
            all.push(requests::publish(service, instances, None));
        }
        for watched in self.wanted.watched.lock().values_mut() {
            watched.stamp_ms = 0;
            watched.token = self.servers.held_token();
            all.push(requests::subscribe(&watched.service, &watched.filter, true));
        }
        try_join_all(all.iter().map(|request| self.redo_one(connection, request))).await.map(drop)
    }

    /// Sends `request` until the server accepts it or refuses it for good.
    async fn redo_one(&self, connection: &Connection, request: &Message) -> Result<(), Error> {
        loop {
            let response = connection.send_renewing_login(request).await?;
            match Envelope::of_success(&response) {
                Ok(envelope) => self.wanted.receive(&envelope, &response),
                Err(error) if error.is_transient() => {
                    sleep(RETRY_WAIT).await;
                    continue;
                }
                Err(error) => {
                    let error = error.to_string();
                    tracing::warn!(error, "a server refused what another had accepted");
                }
            }
            return Ok(());
        }
    }
}
