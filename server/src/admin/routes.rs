//! The operations on the node and its cluster.

use rollcall_transport::nacos::http::Access::{Admin, AllData, Open, Page, Read, User};
use rollcall_transport::nacos::http::Operation;
use rollcall_transport::nacos::http::Scope::{Service, Services};
use rollcall_transport::operations;

use super::{
    actuator, backup, clients, cluster, console, history, internals, loader, metrics, operator,
    switches, vitals,
};

/// See [`operations!`] for how to read a row.
pub(crate) static OPERATIONS: &[Operation<super::Admin>] = operations! {
    LivenessProbes {
        cluster::liveness, Open =>
            GET V1 "/v1/console/health/liveness", GET V2 "/v2/console/health/liveness",
            GET V3 "/v3/admin/core/state/liveness";
        actuator::liveness, Open => GET V1 "/actuator/health/liveness";
    }

    Probes {
        cluster::readiness, Open =>
            GET V1 "/v1/console/health/readiness", GET V2 "/v2/console/health/readiness",
            GET V3 "/v3/admin/core/state/readiness";
        actuator::index, Open => GET V1 "/actuator";
        actuator::health, Open => GET V1 "/actuator/health", GET V1 "/actuator/health/readiness";
        operator::server_state [admin], Open =>
            GET V1 "/v1/console/server/state", GET V3 "/v3/admin/core/state";
        cluster::state [admin], Open =>
            GET V1 "/v1/core/cluster/health", GET V2 "/v2/core/cluster/node/self/health",
            GET V3 "/v3/admin/core/cluster/node/self/health";
        cluster::itself [admin], Admin =>
            GET V1 "/v1/core/cluster/self", GET V2 "/v2/core/cluster/node/self",
            GET V3 "/v3/admin/core/cluster/node/self";
        cluster::nodes [admin], Admin =>
            GET V1 "/v1/core/cluster/nodes", GET V2 "/v2/core/cluster/node/list",
            GET V3 "/v3/admin/core/cluster/node/list";
        cluster::addresses [admin], Admin => GET V1 "/v1/core/cluster/simple/nodes";
        cluster::servers [admin], Admin => GET V1 "/v1/ns/operator/servers";
        console::page, Page => GET V1 "/";
        console::file, Page => GET V1 "/index.html", GET V1 "/rollcall/console/{consoleFile}";
    }

    Monitors {
        metrics::scrape [admin], User => GET V1 "/actuator/prometheus";
        vitals::get [admin], Admin => GET V1 "/rollcall/cluster";
    }

    Operators {
        clients::list [admin], Admin =>
            GET V2 "/v2/ns/client/list", GET V3 "/v3/admin/ns/client/list";
        clients::get [admin], Admin => GET V2 "/v2/ns/client", GET V3 "/v3/admin/ns/client";
        clients::published [admin], Admin =>
            GET V2 "/v2/ns/client/publish/list", GET V3 "/v3/admin/ns/client/publish/list";
        clients::subscribed [admin], Admin =>
            GET V2 "/v2/ns/client/subscribe/list", GET V3 "/v3/admin/ns/client/subscribe/list";
        clients::publishers [admin], Read(Service) =>
            GET V2 "/v2/ns/client/service/publisher/list",
            GET V3 "/v3/admin/ns/client/service/publisher/list";
        clients::subscribers [admin], Read(Service) =>
            GET V2 "/v2/ns/client/service/subscriber/list",
            GET V3 "/v3/admin/ns/client/service/subscriber/list";
        clients::subscriber_page [admin], Read(Service) =>
            GET V1 "/v1/ns/service/subscribers", GET V3 "/v3/admin/ns/service/subscribers";

        operator::metrics [admin], Open =>
            GET V1 "/v1/ns/operator/metrics", GET V1 "/v1/ns/ops/metrics",
            GET V2 "/v2/ns/operator/metrics", GET V2 "/v2/ns/ops/metrics",
            GET V3 "/v3/admin/ns/ops/metrics";
        operator::greeting, Admin => GET V1 "/v1/ns/health/server";
        operator::push_state [admin], Admin =>
            GET V1 "/v1/ns/operator/push/state", GET V1 "/v1/ns/ops/push/state";
        operator::responsible_server, Admin =>
            GET V1 "/v1/ns/operator/distro/client", GET V1 "/v1/ns/ops/distro/client",
            GET V3 "/v3/admin/ns/client/distro";
        operator::set_log_level [admin], Admin =>
            PUT V1 "/v1/ns/operator/log", PUT V1 "/v1/ns/ops/log", PUT V3 "/v3/admin/ns/ops/log";
        operator::set_core_log_level [admin], Admin =>
            PUT V1 "/v1/core/ops/log", PUT V2 "/v2/core/ops/log", PUT V3 "/v3/admin/core/ops/log";

        switches::get, User =>
            GET V1 "/v1/ns/operator/switches", GET V1 "/v1/ns/ops/switches",
            GET V2 "/v2/ns/operator/switches", GET V2 "/v2/ns/ops/switches",
            GET V3 "/v3/admin/ns/ops/switches";
        switches::set [admin], Admin =>
            PUT V1 "/v1/ns/operator/switches", PUT V1 "/v1/ns/ops/switches",
            PUT V2 "/v2/ns/operator/switches", PUT V2 "/v2/ns/ops/switches",
            PUT V3 "/v3/admin/ns/ops/switches";

        loader::connections, Admin =>
            GET V2 "/v2/core/loader/current", GET V3 "/v3/admin/core/loader/current";
        loader::cluster [admin], Admin =>
            GET V2 "/v2/core/loader/cluster", GET V3 "/v3/admin/core/loader/cluster";
        loader::reload_current [admin], Admin =>
            GET V2 "/v2/core/loader/reloadCurrent", POST V3 "/v3/admin/core/loader/reloadCurrent";
        loader::reload_client [admin], Admin =>
            GET V2 "/v2/core/loader/reloadClient", POST V3 "/v3/admin/core/loader/reloadClient";
        loader::reload_cluster [admin], Admin =>
            GET V2 "/v2/core/loader/smartReloadCluster",
            POST V3 "/v3/admin/core/loader/smartReloadCluster";

        internals::no_notice, Open =>
            GET V1 "/v1/console/server/announcement", GET V1 "/v1/console/server/guide";
        internals::no_label, User => GET V1 "/v1/cmdb/ops/label";
        internals::no_id_generators, Admin =>
            GET V1 "/v1/core/ops/idInfo", GET V2 "/v2/core/ops/ids",
            GET V3 "/v3/admin/core/ops/ids";
        internals::set_lookup, Admin =>
            POST V1 "/v1/core/cluster/switch/lookup", PUT V2 "/v2/core/cluster/lookup",
            PUT V3 "/v3/admin/core/cluster/lookup";
        internals::remove_members, Admin =>
            POST V1 "/v1/core/cluster/server/leave", DELETE V2 "/v2/core/cluster/nodes";
        internals::update_members, Admin =>
            POST V1 "/v1/core/cluster/report", PUT V2 "/v2/core/cluster/node/list",
            PUT V3 "/v3/admin/core/cluster/node/list";
        internals::raft_command, Admin =>
            POST V1 "/v1/core/ops/raft", POST V2 "/v2/core/ops/raft",
            POST V3 "/v3/admin/core/ops/raft";

        history::page [admin], Read(Services) => GET V1 "/rollcall/history";
        history::follow [admin], Read(Services) => GET V1 "/rollcall/history/follow";

        backup::save, AllData => GET V1 "/rollcall/backup";
        backup::restore, AllData => POST V1 "/rollcall/backup";
    }
};
