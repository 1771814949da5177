//! A request as an operation gets it.

use std::net::IpAddr;

use http::request::Parts;
use rollcall_core::Registry;
use rollcall_wire::ContextPath;

use super::router::Entry;
use super::{Dialect, Outcome, Params, multipart};
use crate::auth::{Identity, TokenCache};
use crate::listener::{Front, NodeContext};

/// One request whose sender may use its route.
pub struct Call<'a> {
    /// The current thread's access to the node. Clone it for work that outlasts the call.
    pub front: &'a Front,
    /// The registry of `front`.
    pub registry: &'a Registry,
    /// The context of `front`.
    pub context: &'a NodeContext,
    /// The prefix of all routes, such as `/nacos`.
    pub context_path: &'a ContextPath,
    /// The version of the API that the route belongs to.
    pub dialect: Dialect,
    /// The request's method, URL and headers.
    pub head: &'a Parts,
    /// The parameters of the path, the query and the form.
    pub params: Params<'a>,
    /// The raw body, for the few routes that take JSON instead of a form.
    pub body: &'a [u8],
    /// The other end of the connection, which may be a proxy.
    pub peer: IpAddr,
    /// The user who has logged in, or `None` if the route needed no login.
    pub identity: Identity,
}

/// Leaves out headers and parameters, which may hold a password.
impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.head.method, self.head.uri.path())
    }
}

/// Reads a request's parameters, checks that its sender may use the route, and runs the operation.
pub(super) async fn run(
    front: &Front,
    context_path: &ContextPath,
    token_cache: &TokenCache,
    peer: IpAddr,
    entry: &Entry,
    head: &Parts,
    body: &[u8],
) -> Outcome {
    let in_path = entry.route.params(head.uri.path());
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
        context_path,
        dialect: entry.route.dialect,
        head,
        params,
        body,
        peer,
        identity: None,
    };
    let outcome = async {
        call.check_site(entry.policy.access)?;
        call.identity = call.check(entry.policy.access, token_cache).await?;
        entry.handler.run(&call).await
    };
    outcome.await.inspect_err(|refusal| call.log_refusal(entry.policy.access, refusal))
}
