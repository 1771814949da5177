//! Every route: its operation, what it takes with auth on, and its path in each version.

use http::Method;

use super::Dialect::{V1, V2, V3};
use super::access::Access::{
    Admin, AdminAccount, AllData, AnyAccount, Open, Page, Read, User, Write,
};
use super::access::Scope::{Group, Key, Namespace, Namespaces, Service, Services};
use super::routes::Route;
use super::{
    accounts, actuator, backup, catalog, clients, cluster, console, discovery, health, history,
    instances, internals, loader, metrics, namespaces, operator, overlays, services, switches,
    vitals,
};

macro_rules! routes {
    ($($operation:path, $access:expr => $($method:ident $dialect:ident $path:literal),+;)*) => {
        &[$($(Route {
            method: Method::$method,
            path: $path,
            dialect: $dialect,
            access: $access,
            run: |call| Box::pin($operation(call)),
        },)+)*]
    };
}

/// What SDKs call all day. A front thread answers these itself.
pub(super) static FOR_CLIENTS: &[Route] = routes! {
    instances::register, Write(Service) =>
        POST V1 "/v1/ns/instance", POST V2 "/v2/ns/instance", POST V3 "/v3/admin/ns/instance";
    instances::register_or_beat, Write(Service) => POST V3 "/v3/client/ns/instance";
    instances::deregister, Write(Service) =>
        DELETE V1 "/v1/ns/instance", DELETE V2 "/v2/ns/instance",
        DELETE V3 "/v3/admin/ns/instance", DELETE V3 "/v3/client/ns/instance";
    instances::beat, Write(Service) =>
        PUT V1 "/v1/ns/instance/beat", PUT V2 "/v2/ns/instance/beat";
    instances::get, Read(Service) =>
        GET V1 "/v1/ns/instance", GET V2 "/v2/ns/instance", GET V3 "/v3/admin/ns/instance";
    instances::list, Read(Service) =>
        GET V1 "/v1/ns/instance/list", GET V2 "/v2/ns/instance/list",
        GET V3 "/v3/client/ns/instance/list";
    accounts::log_in, Open =>
        POST V1 "/v1/auth/login", POST V1 "/v1/auth/users/login", POST V3 "/v3/auth/user/login";
};

/// About the node itself, and answered even before it has its data.
pub(super) static FOR_PROBES: &[Route] = routes! {
    cluster::liveness, Open =>
        GET V1 "/v1/console/health/liveness", GET V2 "/v2/console/health/liveness",
        GET V3 "/v3/admin/core/state/liveness";
    cluster::readiness, Open =>
        GET V1 "/v1/console/health/readiness", GET V2 "/v2/console/health/readiness",
        GET V3 "/v3/admin/core/state/readiness";
    actuator::index, Open => GET V1 "/actuator";
    actuator::health, Open => GET V1 "/actuator/health", GET V1 "/actuator/health/readiness";
    actuator::liveness, Open => GET V1 "/actuator/health/liveness";
    operator::server_state, Open => GET V1 "/v1/console/server/state", GET V3 "/v3/admin/core/state";
    cluster::state, Open =>
        GET V1 "/v1/core/cluster/health", GET V2 "/v2/core/cluster/node/self/health",
        GET V3 "/v3/admin/core/cluster/node/self/health";
    cluster::itself, Admin =>
        GET V1 "/v1/core/cluster/self", GET V2 "/v2/core/cluster/node/self",
        GET V3 "/v3/admin/core/cluster/node/self";
    cluster::nodes, Admin =>
        GET V1 "/v1/core/cluster/nodes", GET V2 "/v2/core/cluster/node/list",
        GET V3 "/v3/admin/core/cluster/node/list";
    cluster::addresses, Admin => GET V1 "/v1/core/cluster/simple/nodes";
    cluster::servers, Admin => GET V1 "/v1/ns/operator/servers";
    console::page, Page => GET V1 "/";
    console::file, Page => GET V1 "/index.html", GET V1 "/rollcall/console/{consoleFile}";
};

/// The office's thread answers these, even while the node is not ready.
pub(super) static FOR_MONITORS: &[Route] = routes! {
    metrics::scrape, User => GET V1 "/actuator/prometheus";
    vitals::get, Admin => GET V1 "/rollcall/cluster";
};

/// The office's thread answers these.
pub(super) static FOR_OPERATORS: &[Route] = routes! {
    overlays::update, Write(Service) =>
        PUT V1 "/v1/ns/instance", PUT V2 "/v2/ns/instance", PUT V3 "/v3/admin/ns/instance";
    overlays::patch, Write(Service) =>
        PATCH V1 "/v1/ns/instance", PATCH V2 "/v2/ns/instance",
        PUT V3 "/v3/admin/ns/instance/partial";
    overlays::add_metadata, Write(Service) =>
        PUT V1 "/v1/ns/instance/metadata/batch", PUT V2 "/v2/ns/instance/metadata/batch",
        PUT V3 "/v3/admin/ns/instance/metadata/batch";
    overlays::remove_metadata, Write(Service) =>
        DELETE V1 "/v1/ns/instance/metadata/batch", DELETE V2 "/v2/ns/instance/metadata/batch",
        DELETE V3 "/v3/admin/ns/instance/metadata/batch";

    services::create, Write(Service) =>
        POST V1 "/v1/ns/service", POST V2 "/v2/ns/service", POST V3 "/v3/admin/ns/service";
    services::update, Write(Service) =>
        PUT V1 "/v1/ns/service", PUT V2 "/v2/ns/service", PUT V3 "/v3/admin/ns/service";
    services::delete, Write(Service) =>
        DELETE V1 "/v1/ns/service", DELETE V2 "/v2/ns/service", DELETE V3 "/v3/admin/ns/service";
    services::get, Read(Service) =>
        GET V1 "/v1/ns/service", GET V2 "/v2/ns/service", GET V3 "/v3/admin/ns/service";
    services::list, Read(Group) => GET V1 "/v1/ns/service/list", GET V2 "/v2/ns/service/list";
    services::selector_types, User =>
        GET V1 "/v1/ns/service/selector/types", GET V3 "/v3/admin/ns/service/selector/types";

    health::update_cluster, Write(Service) => PUT V1 "/v1/ns/cluster", PUT V3 "/v3/admin/ns/cluster";
    health::set, Write(Service) =>
        PUT V1 "/v1/ns/health", PUT V1 "/v1/ns/health/instance", PUT V2 "/v2/ns/health",
        PUT V2 "/v2/ns/health/instance", PUT V3 "/v3/admin/ns/health/instance";
    health::checkers, User => GET V1 "/v1/ns/health/checkers", GET V3 "/v3/admin/ns/health/checkers";

    catalog::services, Read(Namespace) =>
        GET V1 "/v1/ns/catalog/services", GET V3 "/v3/admin/ns/service/list";
    catalog::service, Read(Service) => GET V1 "/v1/ns/catalog/service";
    catalog::instances, Read(Service) =>
        GET V1 "/v1/ns/catalog/instances", GET V2 "/v2/ns/catalog/instances",
        GET V3 "/v3/admin/ns/instance/list";
    catalog::statuses, Read(Key) =>
        GET V1 "/v1/ns/instance/statuses", GET V2 "/v2/ns/instance/statuses/{key}";
    catalog::names, Read(Namespaces) => GET V1 "/v1/ns/service/names";
    discovery::targets, Read(Namespaces) =>
        GET V1 "/prometheus", GET V1 "/prometheus/namespaceId/{namespaceId}",
        GET V1 "/prometheus/namespaceId/{namespaceId}/service/{service}";

    clients::list, Admin => GET V2 "/v2/ns/client/list", GET V3 "/v3/admin/ns/client/list";
    clients::get, Admin => GET V2 "/v2/ns/client", GET V3 "/v3/admin/ns/client";
    clients::published, Admin =>
        GET V2 "/v2/ns/client/publish/list", GET V3 "/v3/admin/ns/client/publish/list";
    clients::subscribed, Admin =>
        GET V2 "/v2/ns/client/subscribe/list", GET V3 "/v3/admin/ns/client/subscribe/list";
    clients::publishers, Read(Service) =>
        GET V2 "/v2/ns/client/service/publisher/list",
        GET V3 "/v3/admin/ns/client/service/publisher/list";
    clients::subscribers, Read(Service) =>
        GET V2 "/v2/ns/client/service/subscriber/list",
        GET V3 "/v3/admin/ns/client/service/subscriber/list";
    clients::subscriber_page, Read(Service) =>
        GET V1 "/v1/ns/service/subscribers", GET V3 "/v3/admin/ns/service/subscribers";

    operator::metrics, Open =>
        GET V1 "/v1/ns/operator/metrics", GET V1 "/v1/ns/ops/metrics",
        GET V2 "/v2/ns/operator/metrics", GET V2 "/v2/ns/ops/metrics",
        GET V3 "/v3/admin/ns/ops/metrics";
    operator::greeting, Admin => GET V1 "/v1/ns/health/server";
    operator::push_state, Admin => GET V1 "/v1/ns/operator/push/state", GET V1 "/v1/ns/ops/push/state";
    operator::responsible_server, Admin =>
        GET V1 "/v1/ns/operator/distro/client", GET V1 "/v1/ns/ops/distro/client",
        GET V3 "/v3/admin/ns/client/distro";
    operator::set_log_level, Admin =>
        PUT V1 "/v1/ns/operator/log", PUT V1 "/v1/ns/ops/log", PUT V3 "/v3/admin/ns/ops/log";
    operator::set_core_log_level, Admin =>
        PUT V1 "/v1/core/ops/log", PUT V2 "/v2/core/ops/log", PUT V3 "/v3/admin/core/ops/log";
    switches::get, User =>
        GET V1 "/v1/ns/operator/switches", GET V1 "/v1/ns/ops/switches",
        GET V2 "/v2/ns/operator/switches", GET V2 "/v2/ns/ops/switches",
        GET V3 "/v3/admin/ns/ops/switches";
    switches::set, Admin =>
        PUT V1 "/v1/ns/operator/switches", PUT V1 "/v1/ns/ops/switches",
        PUT V2 "/v2/ns/operator/switches", PUT V2 "/v2/ns/ops/switches",
        PUT V3 "/v3/admin/ns/ops/switches";

    loader::connections, Admin =>
        GET V2 "/v2/core/loader/current", GET V3 "/v3/admin/core/loader/current";
    loader::cluster, Admin =>
        GET V2 "/v2/core/loader/cluster", GET V3 "/v3/admin/core/loader/cluster";
    loader::reload_current, Admin =>
        GET V2 "/v2/core/loader/reloadCurrent", POST V3 "/v3/admin/core/loader/reloadCurrent";
    loader::reload_client, Admin =>
        GET V2 "/v2/core/loader/reloadClient", POST V3 "/v3/admin/core/loader/reloadClient";
    loader::reload_cluster, Admin =>
        GET V2 "/v2/core/loader/smartReloadCluster",
        POST V3 "/v3/admin/core/loader/smartReloadCluster";

    internals::no_notice, Open =>
        GET V1 "/v1/console/server/announcement", GET V1 "/v1/console/server/guide";
    internals::no_label, User => GET V1 "/v1/cmdb/ops/label";
    internals::no_id_generators, Admin =>
        GET V1 "/v1/core/ops/idInfo", GET V2 "/v2/core/ops/ids", GET V3 "/v3/admin/core/ops/ids";
    internals::set_lookup, Admin =>
        POST V1 "/v1/core/cluster/switch/lookup", PUT V2 "/v2/core/cluster/lookup",
        PUT V3 "/v3/admin/core/cluster/lookup";
    internals::remove_members, Admin =>
        POST V1 "/v1/core/cluster/server/leave", DELETE V2 "/v2/core/cluster/nodes";
    internals::update_members, Admin =>
        POST V1 "/v1/core/cluster/report", PUT V2 "/v2/core/cluster/node/list",
        PUT V3 "/v3/admin/core/cluster/node/list";
    internals::raft_command, Admin =>
        POST V1 "/v1/core/ops/raft", POST V2 "/v2/core/ops/raft", POST V3 "/v3/admin/core/ops/raft";

    namespaces::read, User => GET V1 "/v1/console/namespaces";
    namespaces::list, User =>
        GET V2 "/v2/console/namespace/list", GET V3 "/v3/admin/core/namespace/list";
    namespaces::get, User => GET V2 "/v2/console/namespace", GET V3 "/v3/admin/core/namespace";
    namespaces::count, User => GET V3 "/v3/admin/core/namespace/check";
    namespaces::create, Admin =>
        POST V1 "/v1/console/namespaces", POST V2 "/v2/console/namespace",
        POST V3 "/v3/admin/core/namespace";
    namespaces::update, Admin =>
        PUT V1 "/v1/console/namespaces", PUT V2 "/v2/console/namespace",
        PUT V3 "/v3/admin/core/namespace";
    namespaces::delete, Admin =>
        DELETE V1 "/v1/console/namespaces", DELETE V2 "/v2/console/namespace",
        DELETE V3 "/v3/admin/core/namespace";

    accounts::create_admin, Open => POST V1 "/v1/auth/users/admin", POST V3 "/v3/auth/user/admin";
    accounts::create_user, AdminAccount => POST V1 "/v1/auth/users", POST V3 "/v3/auth/user";
    accounts::set_password, AnyAccount => PUT V1 "/v1/auth/users", PUT V3 "/v3/auth/user";
    accounts::delete_user, AdminAccount => DELETE V1 "/v1/auth/users", DELETE V3 "/v3/auth/user";
    accounts::list_users, AdminAccount => GET V1 "/v1/auth/users", GET V3 "/v3/auth/user/list";
    accounts::search_users, AdminAccount =>
        GET V1 "/v1/auth/users/search", GET V3 "/v3/auth/user/search";
    accounts::add_role, AdminAccount => POST V1 "/v1/auth/roles", POST V3 "/v3/auth/role";
    accounts::delete_role, AdminAccount => DELETE V1 "/v1/auth/roles", DELETE V3 "/v3/auth/role";
    accounts::list_roles, AdminAccount => GET V1 "/v1/auth/roles", GET V3 "/v3/auth/role/list";
    accounts::search_roles, AdminAccount =>
        GET V1 "/v1/auth/roles/search", GET V3 "/v3/auth/role/search";
    accounts::add_permission, AdminAccount =>
        POST V1 "/v1/auth/permissions", POST V3 "/v3/auth/permission";
    accounts::delete_permission, AdminAccount =>
        DELETE V1 "/v1/auth/permissions", DELETE V3 "/v3/auth/permission";
    accounts::list_permissions, AdminAccount =>
        GET V1 "/v1/auth/permissions", GET V3 "/v3/auth/permission/list", GET V3 "/v3/auth/permission";

    history::page, Read(Services) => GET V1 "/rollcall/history";
    history::follow, Read(Services) => GET V1 "/rollcall/history/follow";
    backup::save, AllData => GET V1 "/rollcall/backup";
    backup::restore, AllData => POST V1 "/rollcall/backup";
};
