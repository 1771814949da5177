//! Notices when a server has ended a client's subscriptions along with its login.
//!
//! A new password ends a user's tokens and the subscriptions that were made with them, and Nacos's
//! protocol has no message to say so. So the client tries its token every few seconds, and
//! subscribes again whenever it has a token other than the one that a subscription was made with.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::try_join_all;
use rollcall_model::{Filter, ServiceKey};

use super::envelope::Envelope;
use super::wanted::Wanted;
use super::{Connection, Error, Servers, TIMEOUT, requests, within};

const INTERVAL: Duration = Duration::from_secs(5);
/// The token is tried with a query for this cluster. No service is expected to have the cluster, so
/// the answer is short.
const UNUSED_CLUSTER: &str = "rollcall-login-check";

/// Checks the login for as long as `connection` is in use. No failure here ends the connection,
/// which would take the client's instances with it.
pub(super) async fn run(servers: &Servers, connection: &Connection, wanted: &Wanted) -> Infallible {
    if !servers.has_login() {
        return std::future::pending().await;
    }
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = within(TIMEOUT, check(servers, connection, wanted)).await {
            tracing::debug!(error = error.to_string(), "the check of the login failed");
            wanted.end_subscriptions_if_login_refused(&error);
        }
    }
}

/// Fails if the login or the connection does. A refused query or subscription is no failure.
async fn check(servers: &Servers, connection: &Connection, wanted: &Wanted) -> Result<(), Error> {
    // The user was allowed to subscribe to this service, so a query needs no further permission.
    let any = wanted.watched.lock().values().next().map(|watched| watched.service.clone());
    let Some(service) = any else { return Ok(()) };
    let query = requests::query(&service, &Filter::new(UNUSED_CLUSTER, false)?);
    connection.send_renewing_login(&query).await?;

    let token = servers.held_token();
    let outdated: Vec<ServiceKey> = (wanted.watched.lock().values())
        .filter(|watched| watched.token != token)
        .map(|watched| watched.service.clone())
        .collect();
    let again = outdated.iter().map(|service| resubscribe(servers, connection, wanted, service));
    try_join_all(again).await.map(drop)
}

/// A subscription that is refused keeps its old token, so the next check tries it again.
async fn resubscribe(
    servers: &Servers,
    connection: &Connection,
    wanted: &Wanted,
    service: &ServiceKey,
) -> Result<(), Error> {
    let name = service.grouped_name();
    let filter = wanted.watched.lock().get(name).map(|watched| watched.filter.clone());
    let Some(filter) = filter else { return Ok(()) };
    let token = servers.held_token();
    let response = connection.send(&requests::subscribe(service, &filter, true)).await?;
    match Envelope::of_success(&response) {
        Ok(envelope) => {
            wanted.receive(&envelope, &response);
            if let Some(watched) = wanted.watched.lock().get_mut(name) {
                // If the application has changed the filter meanwhile, this request may have
                // undone that. Without a token, the subscription is sent once more.
                watched.token = token.filter(|_| watched.filter == filter);
            }
        }
        Err(error) => tracing::debug!(error = error.to_string(), ?service, "cannot resubscribe"),
    }
    Ok(())
}
