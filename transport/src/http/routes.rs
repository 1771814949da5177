//! Which operation a method and path stand for.

use http::Method;
use rollcall_core::Unavailable;
use smallvec::SmallVec;

use super::cluster::{self, Question};
use super::reply::Outcome;
use super::{Dialect, Params, instances, services};
use crate::Phase;
use crate::front::Front;

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    Register,
    Deregister,
    GetInstance,
    ListInstances,
    Beat,
    ListServices,
    Liveness,
    Readiness,
    Cluster(Question),
}

/// More than any route has.
const SEGMENTS_MAX: usize = 10;

/// A path's segments. Doubled and trailing slashes make none.
pub(super) fn segments(path: &str) -> SmallVec<[&str; SEGMENTS_MAX]> {
    path.split('/').filter(|segment| !segment.is_empty()).take(SEGMENTS_MAX).collect()
}

pub(super) fn find(method: &Method, path: &str) -> Option<(Dialect, Route)> {
    let segments = segments(path);
    let (dialect, rest) = match &segments[..] {
        ["nacos", "v1", rest @ ..] => (Dialect::V1, rest),
        ["nacos", "v2", rest @ ..] => (Dialect::V2, rest),
        ["nacos", "v3", "admin", rest @ ..] if rest.starts_with(&["core", "cluster"]) => {
            (Dialect::V2, rest)
        }
        _ => return None,
    };
    let route = match (method.as_str(), rest) {
        ("POST", ["ns", "instance"]) => Route::Register,
        ("DELETE", ["ns", "instance"]) => Route::Deregister,
        ("GET", ["ns", "instance"]) => Route::GetInstance,
        ("GET", ["ns", "instance", "list"]) => Route::ListInstances,
        ("PUT", ["ns", "instance", "beat"]) => Route::Beat,
        ("GET", ["ns", "service", "list"]) => Route::ListServices,
        ("GET" | "HEAD", ["console", "health", "liveness"]) => Route::Liveness,
        ("GET" | "HEAD", ["console", "health", "readiness"]) => Route::Readiness,
        ("GET", ["core", "cluster", rest @ ..]) => Route::Cluster(match (dialect, rest) {
            (Dialect::V1, ["self"]) | (Dialect::V2, ["node", "self"]) => Question::Itself,
            (Dialect::V1, ["nodes"]) | (Dialect::V2, ["node", "list"]) => Question::Nodes,
            (Dialect::V1, ["health"]) | (Dialect::V2, ["node", "self", "health"]) => {
                Question::Health
            }
            (Dialect::V1, ["simple", "nodes"]) => Question::Addresses,
            _ => return None,
        }),
        _ => return None,
    };
    Some((dialect, route))
}

impl Route {
    pub(super) async fn run(
        self,
        Front { registry, state }: &Front,
        dialect: Dialect,
        params: &Params<'_>,
    ) -> Outcome {
        match self {
            Self::Liveness => Ok(cluster::liveness(dialect)),
            Self::Readiness => Ok(cluster::readiness(state, dialect)),
            Self::Cluster(question) => cluster::answer(state, question, dialect, params),
            _ if state.phase() == Phase::Starting => Err(Unavailable::Starting.into()),
            Self::Register => instances::register(registry, dialect, params).await,
            Self::Deregister => instances::deregister(registry, dialect, params).await,
            Self::GetInstance => instances::get(registry, dialect, params).await,
            Self::ListInstances => instances::list(registry, dialect, params).await,
            Self::Beat => instances::beat(registry, params).await,
            Self::ListServices => services::list(registry, dialect, params).await,
        }
    }
}
