//! The operations on instances, services and namespaces.

use super::Access::{Admin, Read, User, Write};
use super::Scope::{Group, Key, Namespace, Namespaces, Service};
use super::{Operation, catalog, discovery, health, instances, namespaces, overlays, services};
use crate::nacos::udp::Udp;
use crate::operations;

/// See [`operations!`] for how to read a row.
pub static OPERATIONS: &[Operation<Udp>] = operations! {
    Clients {
        instances::register, Write(Service), Register =>
            POST V1 "/v1/ns/instance", POST V2 "/v2/ns/instance", POST V3 "/v3/admin/ns/instance";
        instances::register_or_beat, Write(Service), Register => POST V3 "/v3/client/ns/instance";
        instances::deregister, Write(Service), Deregister =>
            DELETE V1 "/v1/ns/instance", DELETE V2 "/v2/ns/instance",
            DELETE V3 "/v3/admin/ns/instance", DELETE V3 "/v3/client/ns/instance";
        instances::beat, Write(Service), Beat =>
            PUT V1 "/v1/ns/instance/beat", PUT V2 "/v2/ns/instance/beat";
        instances::get, Read(Service), Query =>
            GET V1 "/v1/ns/instance", GET V2 "/v2/ns/instance", GET V3 "/v3/admin/ns/instance";
        instances::list [udp], Read(Service), Query =>
            GET V1 "/v1/ns/instance/list", GET V2 "/v2/ns/instance/list",
            GET V3 "/v3/client/ns/instance/list";
    }

    Operators {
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
            DELETE V1 "/v1/ns/service", DELETE V2 "/v2/ns/service",
            DELETE V3 "/v3/admin/ns/service";
        services::get, Read(Service) =>
            GET V1 "/v1/ns/service", GET V2 "/v2/ns/service", GET V3 "/v3/admin/ns/service";
        services::list, Read(Group) => GET V1 "/v1/ns/service/list", GET V2 "/v2/ns/service/list";
        services::selector_types, User =>
            GET V1 "/v1/ns/service/selector/types", GET V3 "/v3/admin/ns/service/selector/types";

        health::update_cluster, Write(Service) =>
            PUT V1 "/v1/ns/cluster", PUT V3 "/v3/admin/ns/cluster";
        health::set, Write(Service) =>
            PUT V1 "/v1/ns/health", PUT V1 "/v1/ns/health/instance", PUT V2 "/v2/ns/health",
            PUT V2 "/v2/ns/health/instance", PUT V3 "/v3/admin/ns/health/instance";
        health::checkers, User =>
            GET V1 "/v1/ns/health/checkers", GET V3 "/v3/admin/ns/health/checkers";

        catalog::services, Read(Namespace) =>
            GET V1 "/v1/ns/catalog/services", GET V3 "/v3/admin/ns/service/list";
        catalog::service, Read(Service) => GET V1 "/v1/ns/catalog/service";
        catalog::instances, Read(Service) =>
            GET V1 "/v1/ns/catalog/instances", GET V2 "/v2/ns/catalog/instances";
        catalog::instances, Read(Service), Query => GET V3 "/v3/admin/ns/instance/list";
        catalog::statuses, Read(Key) =>
            GET V1 "/v1/ns/instance/statuses", GET V2 "/v2/ns/instance/statuses/{key}";
        catalog::names, Read(Namespaces) => GET V1 "/v1/ns/service/names";

        discovery::targets, Read(Namespaces) =>
            GET V1 "/prometheus", GET V1 "/prometheus/namespaceId/{namespaceId}",
            GET V1 "/prometheus/namespaceId/{namespaceId}/service/{service}";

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
    }
};
