//! How an operation of the HTTP API is declared: its routes, its policy and its handler.

use futures_util::future::LocalBoxFuture;
use http::Method;
pub use rollcall_core::metrics::Purpose;

use super::{Access, Call, Dialect, Outcome};

/// One thing that the API does, under its paths in all versions. `S` is the state that the
/// handlers of one table share. [`operations!`](crate::operations) writes such a table.
#[derive(Debug)]
pub struct Operation<S: 'static> {
    /// The methods and paths that lead to the operation.
    pub routes: &'static [Route],
    /// Who may call the operation, and how it is run and counted.
    pub policy: Policy,
    /// The function that answers.
    pub handler: Handler<S>,
}

/// Answers one request.
pub type Handler<S> = for<'a> fn(&'a Call, &'a std::sync::Arc<S>) -> LocalBoxFuture<'a, Outcome>;

/// An operation's method and path in one version of the API.
#[derive(Debug)]
pub struct Route {
    /// The method. A `GET` route also answers `HEAD`.
    pub method: Method,
    /// The path after the context path. A segment in braces, such as `{key}`, is a parameter. A
    /// path that has parameters must end with one.
    pub path: &'static str,
    /// The version whose shape the answers and refusals have.
    pub dialect: Dialect,
}

/// How the server treats an operation's requests.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Decides which thread answers, and whether the node has to be ready.
    pub audience: Audience,
    /// Who may call the operation.
    pub access: Access,
    /// The label in the metrics. A deregistration is also answered at the limit on connections.
    pub purpose: Purpose,
}

/// Who an operation is for, which decides on which thread and from when it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// SDKs, which call all day. A front thread answers, once the node is ready.
    Clients,
    /// Load balancers and others that ask about the node itself. A front thread answers, even
    /// before the node is ready.
    Probes,
    /// As `Probes`, and answered even at the limit on connections. A supervisor would otherwise
    /// restart a node for being busy.
    LivenessProbes,
    /// People and their scripts. An answer may take a while, so the admin thread makes it, once the
    /// node is ready.
    Operators,
    /// As `Operators`, and answered even while the node is not ready.
    Monitors,
}

/// Writes a table of [`Operation`]s, grouped by [`Audience`]:
///
/// ```text
/// Clients {
///     instances::list [udp], Read(Service), Query => GET V1 "/v1/ns/instance/list";
/// }
/// ```
///
/// A row names the handler, the [`Access`] that it takes, the [`Purpose`] unless that is `Other`,
/// and the routes. A handler gets the [`Call`]. If a name in brackets follows it, it also gets the
/// table's state.
#[macro_export]
macro_rules! operations {
    ($($audience:ident {$(
        $handler:path $([$state:ident])?, $access:expr $(, $purpose:ident)? =>
            $($method:ident $dialect:ident $path:literal),+;
    )*})*) => {{
        use $crate::nacos::http::{Audience, Dialect, Method, Operation, Policy, Purpose, Route};
        &[$($(Operation {
            routes: &[$(Route { method: Method::$method, path: $path, dialect: Dialect::$dialect }),+],
            policy: Policy {
                audience: Audience::$audience,
                access: $access,
                purpose: [$(Purpose::$purpose,)? Purpose::Other][0],
            },
            handler: |call, _state| {
                $(let $state = _state;)?
                Box::pin($handler(call $(, $state)?))
            },
        },)*)*]
    }};
}
