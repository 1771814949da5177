//! Nacos's HTTP API. Each operation is written once; a [`Dialect`] spells it for a version.
//!
//! `table` has every route. A request passes `access`, and its operation reads its `params`.

mod access;
mod accounts;
mod backup;
mod browsers;
mod catalog;
mod clients;
mod cluster;
mod connection;
mod console;
mod discovery;
mod health;
mod history;
mod instances;
mod metrics;
mod namespaces;
mod operator;
mod overlays;
mod paging;
mod params;
mod refusal;
mod reply;
mod routes;
mod services;
mod switches;
mod table;
mod vitals;

use std::net::IpAddr;

use http::request::Parts;
use rollcall_core::Registry;

pub use connection::TRANSPORT;
pub use routes::{Route, routes};

use crate::Site;
use crate::auth::{Identity, Visitor};
use crate::front::Front;
use params::Params;
use refusal::Refusal;
use reply::{Dialect, Outcome};

/// The largest request body: Nacos's limit for forms.
pub const BODY_BYTES_MAX: usize = 2 * 1024 * 1024;
const PARAMS_MAX: usize = 256;

/// A request as an operation gets it.
struct Call<'a> {
    front: &'a Front,
    registry: &'a Registry,
    site: &'a Site,
    dialect: Dialect,
    head: &'a Parts,
    params: Params<'a>,
    /// The other end of the connection, which may be a proxy.
    peer: IpAddr,
    identity: Identity,
}

/// Reads a request's parameters, checks that its sender may use `route`, and runs the operation.
async fn run(
    front: &Front,
    visitor: &Visitor,
    peer: IpAddr,
    route: &Route,
    head: &Parts,
    body: &[u8],
) -> Outcome {
    let params = Params::new(route.params(head.uri.path()), head.uri.query().unwrap_or(""), body)?;
    let Front { registry, site } = front;
    let mut call =
        Call { front, registry, site, dialect: route.dialect, head, params, peer, identity: None };
    call.check_site(route.access)?;
    call.identity = call.check(route.access, visitor).await?;
    (route.run)(&call).await
}
