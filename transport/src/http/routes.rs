//! Which operation a method and path stand for.

use http::Method;
use rollcall_core::Registry;
use smallvec::SmallVec;

use super::reply::{self, Outcome};
use super::{Dialect, Params, instances, services};

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Register,
    Deregister,
    GetInstance,
    ListInstances,
    Beat,
    ListServices,
    Health,
}

/// More than any route has.
const SEGMENTS_MAX: usize = 8;

/// A path's segments. Doubled and trailing slashes make none.
pub(super) fn segments(path: &str) -> SmallVec<[&str; SEGMENTS_MAX]> {
    path.split('/').filter(|segment| !segment.is_empty()).take(SEGMENTS_MAX).collect()
}

pub(super) fn find(method: &Method, path: &str) -> Option<(Dialect, Route)> {
    let segments = segments(path);
    let (dialect, rest) = match &segments[..] {
        ["nacos", "v1", rest @ ..] => (Dialect::V1, rest),
        ["nacos", "v2", rest @ ..] => (Dialect::V2, rest),
        _ => return None,
    };
    let route = match (method.as_str(), rest) {
        ("POST", ["ns", "instance"]) => Route::Register,
        ("DELETE", ["ns", "instance"]) => Route::Deregister,
        ("GET", ["ns", "instance"]) => Route::GetInstance,
        ("GET", ["ns", "instance", "list"]) => Route::ListInstances,
        ("PUT", ["ns", "instance", "beat"]) => Route::Beat,
        ("GET", ["ns", "service", "list"]) => Route::ListServices,
        ("GET" | "HEAD", ["console", "health", "liveness" | "readiness"]) => Route::Health,
        _ => return None,
    };
    Some((dialect, route))
}

impl Route {
    pub(super) async fn run(
        self,
        registry: &Registry,
        dialect: Dialect,
        params: &Params<'_>,
    ) -> Outcome {
        match self {
            Self::Register => instances::register(registry, dialect, params).await,
            Self::Deregister => instances::deregister(registry, dialect, params).await,
            Self::GetInstance => instances::get(registry, dialect, params).await,
            Self::ListInstances => instances::list(registry, dialect, params).await,
            Self::Beat => instances::beat(registry, params).await,
            Self::ListServices => services::list(registry, dialect, params).await,
            Self::Health => Ok(dialect.pick(reply::text("OK"), dialect.ok())),
        }
    }
}
