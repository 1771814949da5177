//! Makes and takes connections, and says in the log which fail and why.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use quinn::{ClientConfig, Connection};
use rollcall_wire::Endpoint;
use tokio::sync::watch;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{Instant, sleep, timeout};

use super::Membership;
use super::mesh::Mesh;
use super::secret::SERVER_NAME;
use super::stream::{self, LinkError};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(1500);
const REDIAL_WAIT: Duration = Duration::from_millis(250);
/// How many incoming handshakes may run at once. Further peers are turned away, and try again.
const HANDSHAKES_MAX: usize = 64;
/// An address that dials with a wrong secret is logged once in this interval.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);
/// How many such addresses are logged in one interval.
const COMPLAINTS_MAX: usize = 64;

/// Keeps a connection to each of `members`, as that list changes.
pub(super) async fn keep_members(
    mut members: watch::Receiver<Vec<Endpoint>>,
    endpoint: &quinn::Endpoint,
    config: &ClientConfig,
    mesh: &Rc<Mesh<impl Membership>>,
) {
    let mut dialers = BTreeMap::<Endpoint, AbortHandle>::new();
    loop {
        let list = members.borrow_and_update().clone();
        mesh.set_members(&list);
        // A removed member's connection lasts until that node stops: it may still have clients.
        dialers
            .extract_if(.., |member, _| !list.contains(member))
            .for_each(|(_, dialer)| dialer.abort());
        for member in list {
            let dialer =
                keep_dialing(member.clone(), endpoint.clone(), config.clone(), mesh.clone());
            dialers.entry(member).or_insert_with(|| spawn_local(dialer).abort_handle());
        }
        if members.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

async fn keep_dialing(
    member: Endpoint,
    endpoint: quinn::Endpoint,
    config: ClientConfig,
    mesh: Rc<Mesh<impl Membership>>,
) {
    let mut last_complaint = String::new();
    loop {
        let failure = match dial(&member, &endpoint, &config).await {
            Ok(connection) => {
                let member = member.clone();
                let mesh = mesh.clone();
                let serving = async move { stream::run(connection, Some(&member), &mesh).await };
                match spawn_local(serving).await {
                    Ok(LinkError::Itself) => return,
                    Ok(error @ (LinkError::Twin | LinkError::Malformed)) => Some(error),
                    _ => None,
                }
            }
            Err(error) => Some(error),
        };
        let why = failure.map(|error| error.to_string()).unwrap_or_default();
        if !why.is_empty() && why != last_complaint {
            tracing::warn!(peer = %member, %why, "cannot link to a peer");
        }
        last_complaint = why;
        sleep(REDIAL_WAIT).await;
    }
}

/// Resolves the member's name anew, and tries its addresses in turn.
async fn dial(
    member: &Endpoint,
    endpoint: &quinn::Endpoint,
    config: &ClientConfig,
) -> Result<Connection, LinkError> {
    let local = endpoint.local_addr().map_err(LinkError::other)?;
    let mut addresses =
        Vec::from_iter(tokio::net::lookup_host(member.peer()).await.map_err(LinkError::other)?);
    addresses.sort_by_key(|address| address.is_ipv4() != local.is_ipv4());
    let mut outcome = Err(LinkError::Timeout);
    for address in addresses {
        let endpoint = match address {
            _ if address.is_ipv4() == local.is_ipv4() => endpoint.clone(),
            SocketAddr::V4(_) => outbound_only(Ipv4Addr::UNSPECIFIED.into())?,
            SocketAddr::V6(_) => outbound_only(Ipv6Addr::UNSPECIFIED.into())?,
        };
        let connecting = endpoint
            .connect_with(config.clone(), address, SERVER_NAME)
            .map_err(LinkError::other)?;
        outcome = handshake(connecting).await;
        if !matches!(outcome, Err(LinkError::Timeout)) {
            break;
        }
    }
    outcome
}

/// Makes a socket for dialing a peer whose IP version differs from that of the node's own port.
fn outbound_only(ip: IpAddr) -> Result<quinn::Endpoint, LinkError> {
    quinn::Endpoint::client(SocketAddr::new(ip, 0)).map_err(LinkError::other)
}

pub(super) async fn accept(endpoint: &quinn::Endpoint, mesh: &Rc<Mesh<impl Membership>>) {
    let mut handshakes = FuturesUnordered::new();
    let mut complaints = BTreeMap::new();
    loop {
        tokio::select! {
            Some(incoming) = endpoint.accept() => {
                if handshakes.len() < HANDSHAKES_MAX {
                    handshakes.push(async { (incoming.remote_address(), handshake(incoming).await) });
                }
            }
            Some((peer, outcome)) = handshakes.next() => match outcome {
                Ok(connection) => {
                    let mesh = mesh.clone();
                    spawn_local(async move { stream::run(connection, None, &mesh).await });
                }
                Err(why @ LinkError::WrongSecret) => {
                    complaints.retain(|_, at: &mut Instant| at.elapsed() < COMPLAINT_INTERVAL);
                    if complaints.len() < COMPLAINTS_MAX && !complaints.contains_key(&peer) {
                        complaints.insert(peer, Instant::now());
                        tracing::warn!(%peer, %why, "refusing a peer");
                    }
                }
                Err(_) => {}
            },
            else => return,
        }
    }
}

async fn handshake(
    connecting: impl IntoFuture<Output = Result<Connection, quinn::ConnectionError>>,
) -> Result<Connection, LinkError> {
    Ok(timeout(HANDSHAKE_TIMEOUT, connecting).await.map_err(|_| LinkError::Timeout)??)
}
