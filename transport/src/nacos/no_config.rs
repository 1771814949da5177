//! What both gRPC and HTTP say to a request for configuration.

pub(super) const NO_CONFIG_CENTRE: &str =
    "Rollcall is a service registry only: it has no configuration centre";
