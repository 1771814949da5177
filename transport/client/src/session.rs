//! Makes calls on a connection that a supervisor keeps up.

use std::sync::Arc;

use tokio::sync::watch;

use super::envelope::Envelope;
use super::supervisor::Supervisor;
use super::wanted::Wanted;
use super::{Connection, Error, Message, RETRY_WAIT, Servers, TIMEOUT, Task, within};

/// One gRPC connection, which is replaced whenever it fails. Dropping the session closes it.
#[derive(Debug)]
pub(super) struct Session {
    pub(super) wanted: Arc<Wanted>,
    current: watch::Receiver<Option<Arc<Connection>>>,
    _supervisor: Task,
}

impl Session {
    /// Connects now, and fails if no server answers.
    pub(super) async fn connect(servers: Servers) -> Result<Self, Error> {
        let mut supervisor = Supervisor::new(servers);
        let opened = supervisor.connect().await?;
        Ok(Self {
            wanted: supervisor.wanted.clone(),
            current: supervisor.current.subscribe(),
            _supervisor: Task::spawn(supervisor.run(opened)),
        })
    }

    /// Connects in the background. Calls wait for the connection.
    pub(super) fn start(servers: Servers) -> Self {
        let mut supervisor = Supervisor::new(servers);
        Self {
            wanted: supervisor.wanted.clone(),
            current: supervisor.current.subscribe(),
            _supervisor: Task::spawn(async move {
                let opened = supervisor.connect_until_success().await;
                supervisor.run(opened).await;
            }),
        }
    }

    pub(super) async fn check_health(&self) -> Result<(), Error> {
        wait_for_connection(&mut self.current.clone()).await?.check_health().await
    }

    /// Sends `request` until a server accepts it or refuses it for good, and reads a success with
    /// `read`. The request is built anew for each try.
    pub(super) async fn call<T>(
        &self,
        request: impl Fn() -> Message,
        read: impl Fn(Envelope, &Message) -> Result<T, Error>,
    ) -> Result<T, Error> {
        within(TIMEOUT, async {
            loop {
                let mut changes = self.current.clone();
                let connection = wait_for_connection(&mut changes).await?;
                let request = request();
                let response = tokio::select! {
                    biased;
                    response = connection.send_renewing_login(&request) => response,
                    _ = changes.changed() => continue,
                };
                let outcome =
                    response.and_then(|response| read(Envelope::of_success(&response)?, &response));
                if !outcome.as_ref().is_err_and(Error::is_transient) {
                    return outcome;
                }
                drop(connection);
                tokio::time::sleep(RETRY_WAIT).await;
            }
        })
        .await
    }
}

async fn wait_for_connection(
    current: &mut watch::Receiver<Option<Arc<Connection>>>,
) -> Result<Arc<Connection>, Error> {
    let connection = current.wait_for(Option::is_some).await.ok().and_then(|some| some.clone());
    connection.ok_or_else(|| Error::connection("the client has stopped"))
}
