//! Finds the operation that a method and path stand for.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use futures_util::future::LocalBoxFuture;
use http::Method;
use rollcall_wire::ContextPath;

use super::{Call, Handler, Operation, Outcome, Policy, Route};

/// The routes of several tables of operations.
#[derive(Debug, Default)]
pub struct Router {
    entries: Vec<Arc<Entry>>,
    /// An index of `entries`, which is built at the first request.
    by_path: OnceLock<matchit::Router<Vec<Arc<Entry>>>>,
}

/// One route, with all that answering it takes.
pub(super) struct Entry {
    pub(super) route: &'static Route,
    pub(super) policy: Policy,
    pub(super) handler: Box<dyn BoundHandler>,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.route.fmt(f)
    }
}

/// A handler together with its table's state, whatever the type of that is.
pub(super) trait BoundHandler: Send + Sync {
    fn run<'a>(&'a self, call: &'a Call) -> LocalBoxFuture<'a, Outcome>;
}

impl<S: Send + Sync> BoundHandler for (Handler<S>, Arc<S>) {
    fn run<'a>(&'a self, call: &'a Call) -> LocalBoxFuture<'a, Outcome> {
        let (handler, state) = self;
        handler(call, state)
    }
}

impl Router {
    /// Adds a table of operations, whose handlers get `state`.
    pub fn add<S: Send + Sync>(&mut self, operations: &[Operation<S>], state: &Arc<S>) {
        for &Operation { routes, policy, handler } in operations {
            for route in routes {
                let handler = Box::new((handler, state.clone()));
                self.entries.push(Arc::new(Entry { route, policy, handler }));
            }
        }
    }

    pub(super) fn find(
        &self,
        context_path: &ContextPath,
        method: &Method,
        path: &str,
    ) -> Option<&Arc<Entry>> {
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let path = normalize(path);
        let path = match context_path.strip(&path)? {
            "" => "/",
            rest => rest,
        };
        let at_path = self.by_path.get_or_init(|| self.index()).at(path).ok()?.value;
        at_path.iter().find(|entry| entry.route.method == method)
    }

    fn index(&self) -> matchit::Router<Vec<Arc<Entry>>> {
        let mut entries = self.entries.clone();
        entries.sort_by_key(|entry| entry.route.path);
        let mut by_path = matchit::Router::new();
        for at_path in entries.chunk_by(|a, b| a.route.path == b.route.path) {
            let inserted = by_path.insert(at_path[0].route.path, at_path.to_vec());
            debug_assert!(inserted.is_ok(), "{inserted:?}");
        }
        by_path
    }
}

/// `path` without doubled and trailing slashes.
pub(super) fn normalize(path: &str) -> Cow<'_, str> {
    if !path.contains("//") && !path.ends_with('/') {
        return path.into();
    }
    segments(path).flat_map(|segment| ["/", segment]).collect()
}

impl Route {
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
