//! Which operation a method and path stand for.

use std::borrow::Cow;
use std::sync::LazyLock;

use futures_util::future::LocalBoxFuture;
use http::Method;

use super::Dialect::{V1, V2, V3};
use super::reply::Outcome;
use super::{
    Call, Dialect, backup, cluster, health, instances, namespaces, overlays, services, switches,
};

/// One operation in one dialect.
#[derive(Debug)]
pub struct Route {
    pub method: Method,
    /// What follows `/nacos`. A segment in braces is a parameter.
    pub path: &'static str,
    pub(super) dialect: Dialect,
    pub(super) run: for<'a> fn(&'a Call) -> LocalBoxFuture<'a, Outcome>,
}

macro_rules! routes {
    ($($operation:path: $($method:ident $dialect:ident $path:literal),+;)*) => {
        &[$($(Route {
            method: Method::$method,
            path: $path,
            dialect: $dialect,
            run: |call| Box::pin($operation(call)),
        },)+)*]
    };
}

/// Every route.
pub static ROUTES: &[Route] = routes! {
    instances::register:
        POST V1 "/v1/ns/instance", POST V2 "/v2/ns/instance", POST V3 "/v3/admin/ns/instance";
    instances::register_or_beat: POST V3 "/v3/client/ns/instance";
    instances::deregister:
        DELETE V1 "/v1/ns/instance", DELETE V2 "/v2/ns/instance",
        DELETE V3 "/v3/admin/ns/instance", DELETE V3 "/v3/client/ns/instance";
    instances::get:
        GET V1 "/v1/ns/instance", GET V2 "/v2/ns/instance", GET V3 "/v3/admin/ns/instance";
    instances::list:
        GET V1 "/v1/ns/instance/list", GET V2 "/v2/ns/instance/list",
        GET V3 "/v3/client/ns/instance/list";
    instances::beat: PUT V1 "/v1/ns/instance/beat", PUT V2 "/v2/ns/instance/beat";

    overlays::update:
        PUT V1 "/v1/ns/instance", PUT V2 "/v2/ns/instance", PUT V3 "/v3/admin/ns/instance";
    overlays::patch:
        PATCH V1 "/v1/ns/instance", PATCH V2 "/v2/ns/instance",
        PUT V3 "/v3/admin/ns/instance/partial";
    overlays::add_metadata:
        PUT V1 "/v1/ns/instance/metadata/batch", PUT V2 "/v2/ns/instance/metadata/batch",
        PUT V3 "/v3/admin/ns/instance/metadata/batch";
    overlays::remove_metadata:
        DELETE V1 "/v1/ns/instance/metadata/batch", DELETE V2 "/v2/ns/instance/metadata/batch",
        DELETE V3 "/v3/admin/ns/instance/metadata/batch";

    services::create:
        POST V1 "/v1/ns/service", POST V2 "/v2/ns/service", POST V3 "/v3/admin/ns/service";
    services::update:
        PUT V1 "/v1/ns/service", PUT V2 "/v2/ns/service", PUT V3 "/v3/admin/ns/service";
    services::delete:
        DELETE V1 "/v1/ns/service", DELETE V2 "/v2/ns/service", DELETE V3 "/v3/admin/ns/service";
    services::get: GET V1 "/v1/ns/service", GET V2 "/v2/ns/service", GET V3 "/v3/admin/ns/service";
    services::list: GET V1 "/v1/ns/service/list", GET V2 "/v2/ns/service/list";
    services::selector_types:
        GET V1 "/v1/ns/service/selector/types", GET V3 "/v3/admin/ns/service/selector/types";

    health::update_cluster: PUT V1 "/v1/ns/cluster", PUT V3 "/v3/admin/ns/cluster";
    health::set:
        PUT V1 "/v1/ns/health", PUT V1 "/v1/ns/health/instance", PUT V2 "/v2/ns/health",
        PUT V2 "/v2/ns/health/instance", PUT V3 "/v3/admin/ns/health/instance";
    health::checkers: GET V1 "/v1/ns/health/checkers", GET V3 "/v3/admin/ns/health/checkers";

    switches::get:
        GET V1 "/v1/ns/operator/switches", GET V1 "/v1/ns/ops/switches",
        GET V2 "/v2/ns/operator/switches", GET V2 "/v2/ns/ops/switches",
        GET V3 "/v3/admin/ns/ops/switches";
    switches::set:
        PUT V1 "/v1/ns/operator/switches", PUT V1 "/v1/ns/ops/switches",
        PUT V2 "/v2/ns/operator/switches", PUT V2 "/v2/ns/ops/switches",
        PUT V3 "/v3/admin/ns/ops/switches";

    namespaces::read: GET V1 "/v1/console/namespaces";
    namespaces::list: GET V2 "/v2/console/namespace/list", GET V3 "/v3/admin/core/namespace/list";
    namespaces::get: GET V2 "/v2/console/namespace", GET V3 "/v3/admin/core/namespace";
    namespaces::count: GET V3 "/v3/admin/core/namespace/check";
    namespaces::create:
        POST V1 "/v1/console/namespaces", POST V2 "/v2/console/namespace",
        POST V3 "/v3/admin/core/namespace";
    namespaces::update:
        PUT V1 "/v1/console/namespaces", PUT V2 "/v2/console/namespace",
        PUT V3 "/v3/admin/core/namespace";
    namespaces::delete:
        DELETE V1 "/v1/console/namespaces", DELETE V2 "/v2/console/namespace",
        DELETE V3 "/v3/admin/core/namespace";

    cluster::itself:
        GET V1 "/v1/core/cluster/self", GET V2 "/v2/core/cluster/node/self",
        GET V3 "/v3/admin/core/cluster/node/self";
    cluster::nodes:
        GET V1 "/v1/core/cluster/nodes", GET V2 "/v2/core/cluster/node/list",
        GET V3 "/v3/admin/core/cluster/node/list";
    cluster::state:
        GET V1 "/v1/core/cluster/health", GET V2 "/v2/core/cluster/node/self/health",
        GET V3 "/v3/admin/core/cluster/node/self/health";
    cluster::addresses: GET V1 "/v1/core/cluster/simple/nodes";
    cluster::liveness:
        GET V1 "/v1/console/health/liveness", GET V2 "/v2/console/health/liveness",
        GET V3 "/v3/admin/core/state/liveness";
    cluster::readiness:
        GET V1 "/v1/console/health/readiness", GET V2 "/v2/console/health/readiness",
        GET V3 "/v3/admin/core/state/readiness";

    backup::save: GET V1 "/rollcall/backup";
    backup::restore: POST V1 "/rollcall/backup";
};

static ROUTER: LazyLock<matchit::Router<Vec<&Route>>> = LazyLock::new(|| {
    let mut by_path = Vec::from_iter(ROUTES);
    by_path.sort_by_key(|route| route.path);
    let mut router = matchit::Router::new();
    for routes in by_path.chunk_by(|a, b| a.path == b.path) {
        let inserted = router.insert(format!("/nacos{}", routes[0].path), routes.to_vec());
        debug_assert!(inserted.is_ok(), "{inserted:?}");
    }
    router
});

/// `path` without doubled and trailing slashes.
pub(super) fn normalize(path: &str) -> Cow<'_, str> {
    if !path.contains("//") && !path.ends_with('/') {
        return path.into();
    }
    path.split('/')
        .filter(|segment| !segment.is_empty())
        .flat_map(|segment| ["/", segment])
        .collect()
}

/// The route at a normal `path`, and the parameters in that path.
pub(super) fn find<'a>(
    method: &Method,
    path: &'a str,
) -> Option<(&'static Route, matchit::Params<'static, 'a>)> {
    let method = if method == Method::HEAD { &Method::GET } else { method };
    let found = ROUTER.at(path).ok()?;
    Some((found.value.iter().find(|route| route.method == method)?, found.params))
}

impl Route {
    /// Whether it is about the node itself, and so can be answered before the node has its data.
    pub(super) fn needs_no_data(&self) -> bool {
        ["/core/cluster/", "/console/health/", "/core/state"]
            .iter()
            .any(|part| self.path.contains(part))
    }
}
