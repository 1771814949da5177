//! Finds the route that a method and path stand for.

use std::borrow::Cow;
use std::sync::LazyLock;

use futures_util::future::LocalBoxFuture;
use http::Method;
use rollcall_core::metrics::Purpose;
use rollcall_wire::ContextPath;

use super::access::Access;
use super::reply::Outcome;
use super::{Call, Dialect, table};

/// One operation in one dialect.
#[derive(Debug)]
pub struct Route {
    pub method: Method,
    /// What follows the context path. A segment in braces is a parameter, and then so is the last.
    pub path: &'static str,
    pub(super) dialect: Dialect,
    pub(super) access: Access,
    pub(super) run: for<'a> fn(&'a Call) -> LocalBoxFuture<'a, Outcome>,
}

/// Who a route is for, which decides where and from when it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Audience {
    Clients,
    Probes,
    Operators,
    /// Operators who ask about the node itself. They are answered even while it is not ready.
    Monitors,
}

/// Every route.
pub fn routes() -> impl Iterator<Item = &'static Route> {
    all().map(|(route, _)| route)
}

fn all() -> impl Iterator<Item = (&'static Route, Audience)> {
    let tables = [
        (table::FOR_CLIENTS, Audience::Clients),
        (table::FOR_PROBES, Audience::Probes),
        (table::FOR_OPERATORS, Audience::Operators),
        (table::FOR_MONITORS, Audience::Monitors),
    ];
    tables
        .into_iter()
        .flat_map(|(routes, audience)| routes.iter().map(move |route| (route, audience)))
}

type Found = (&'static Route, Audience, Purpose);

static ROUTER: LazyLock<matchit::Router<Vec<Found>>> = LazyLock::new(|| {
    let mut by_path =
        Vec::from_iter(all().map(|(route, audience)| (route, audience, route.purpose())));
    by_path.sort_by_key(|(route, ..)| route.path);
    let mut router = matchit::Router::new();
    for routes in by_path.chunk_by(|a, b| a.0.path == b.0.path) {
        let inserted = router.insert(routes[0].0.path, routes.to_vec());
        debug_assert!(inserted.is_ok(), "{inserted:?}");
    }
    router
});

/// `path` without doubled and trailing slashes.
pub(super) fn normalize(path: &str) -> Cow<'_, str> {
    if !path.contains("//") && !path.ends_with('/') {
        return path.into();
    }
    segments(path).flat_map(|segment| ["/", segment]).collect()
}

pub(super) fn find(context: &ContextPath, method: &Method, path: &str) -> Option<Found> {
    let method = if method == Method::HEAD { &Method::GET } else { method };
    let path = normalize(path);
    let route = context.strip(&path)?;
    ROUTER
        .at(if route.is_empty() { "/" } else { route })
        .ok()?
        .value
        .iter()
        .copied()
        .find(|(route, ..)| route.method == method)
}

impl Route {
    pub(super) fn is_liveness(&self) -> bool {
        self.path.ends_with("/liveness")
    }

    fn purpose(&self) -> Purpose {
        match (&self.method, self.path.split_once("/ns/instance").map(|(_, rest)| rest)) {
            (&Method::POST, Some("")) => Purpose::Register,
            (&Method::DELETE, Some("")) => Purpose::Deregister,
            (_, Some("/beat")) => Purpose::Beat,
            (&Method::GET, Some("" | "/list")) => Purpose::Query,
            _ => Purpose::Other,
        }
    }

    /// The parameters in a `path` that leads here, not yet decoded.
    pub(super) fn params<'a>(&self, path: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let from_the_end = || segments(self.path).rev().zip(segments(path).rev());
        let pairs = self.path.ends_with('}').then(from_the_end);
        pairs
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((name.strip_prefix('{')?.strip_suffix('}')?, value)))
    }
}

fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}
