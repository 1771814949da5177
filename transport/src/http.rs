//! Nacos's HTTP API. Each operation is written once; a [`Dialect`] spells it for a version.
//!
//! `table` has every route. A request passes `access`, and its operation reads its `params`.

mod access;
mod accounts;
mod actuator;
mod backup;
mod body;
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
mod internals;
mod json_stream;
mod loader;
mod metrics;
mod multipart;
mod namespaces;
mod operator;
mod overlays;
mod paging;
mod params;
mod refusal;
mod reply;
mod routes;
mod secrets;
mod services;
mod switches;
mod table;
mod vitals;
mod wire;

use std::net::IpAddr;

pub use connection::TRANSPORT;
use http::request::Parts;
pub(crate) use operator::PushCounts;
use params::Params;
use refusal::Refusal;
use reply::{Dialect, Outcome};
use rollcall_core::Registry;
pub use routes::{Route, routes};
pub(crate) use wire::refuse_and_close;

use crate::NodeContext;
use crate::auth::{Identity, TokenCache};
use crate::front::Front;

/// The largest request body: Nacos's limit for forms.
pub const BODY_BYTES_MAX: usize = 2 * 1024 * 1024;
/// Room for the longest URL and its headers.
const HEAD_BYTES_MAX: usize = 96 * 1024;
const PARAMS_MAX: usize = 256;

/// A request as an operation gets it.
struct Call<'a> {
    front: &'a Front,
    registry: &'a Registry,
    context: &'a NodeContext,
    dialect: Dialect,
    head: &'a Parts,
    params: Params<'a>,
    /// For the few routes that take JSON instead of a form.
    body: &'a [u8],
    /// The other end of the connection, which may be a proxy.
    peer: IpAddr,
    identity: Identity,
}

/// Reads a request's parameters, checks that its sender may use `route`, and runs the operation.
async fn run(
    front: &Front,
    token_cache: &TokenCache,
    peer: IpAddr,
    route: &Route,
    head: &Parts,
    body: &[u8],
) -> Outcome {
    let in_path = route.params(head.uri.path());
    let query = head.uri.query().unwrap_or("");
    let params = match multipart::content_type(&head.headers) {
        Some(content_type) if !body.is_empty() => {
            let fields = Box::pin(multipart::fields(content_type, body)).await?;
            let fields = fields.into_iter().map(|(name, text)| (name.into(), text.into()));
            Params::new(in_path, query, fields)?
        }
        _ => Params::new(in_path, query, form_urlencoded::parse(body))?,
    };
    let Front { registry, context } = front;
    let mut call = Call {
        front,
        registry,
        context,
        dialect: route.dialect,
        head,
        params,
        body,
        peer,
        identity: None,
    };
    let outcome = async {
        call.check_site(route.access)?;
        call.identity = call.check(route.access, token_cache).await?;
        (route.run)(&call).await
    };
    outcome.await.inspect_err(|refusal| call.log_refusal(route.access, refusal))
}
