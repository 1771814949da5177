//! The transports that a node has, and the routes of its HTTP API.

use std::sync::Arc;

use rollcall_transport::listener::Transport;
use rollcall_transport::nacos::grpc::Grpc;
use rollcall_transport::nacos::http::{self, Http, Operation, Route, Router};
use rollcall_transport::nacos::udp::Udp;

use super::{NodeError, Settings};
use crate::admin::{self, Admin};
use crate::auth::{self, Logins};

pub(super) struct Transports {
    pub(super) all: Vec<Arc<dyn Transport>>,
    /// The HTTP transport in `all`, kept here so that the node can add its routes.
    pub(super) http: Arc<Http>,
    /// The UDP transport in `all`, kept here so that the metrics can count its subscriptions.
    pub(super) udp: Arc<Udp>,
}

impl Transports {
    pub(super) fn new(settings: &Settings) -> Result<Self, NodeError> {
        let udp = Arc::new(Udp::default());
        let http = Arc::new(Http::new(settings.port, settings.context_path.clone(), udp.clone()));
        // A new transport is one more line here.
        let all: Vec<Arc<dyn Transport>> = vec![
            http.clone(),
            Arc::new(Grpc { port: settings.grpc_port()? }),
            udp.clone(),
            Arc::new(settings.dns.clone()),
        ];
        Ok(Self { all, http, udp })
    }

    pub(super) fn add_routes(&self, admin: &Arc<Admin>, logins: &Arc<Logins>) {
        let mut router = Router::default();
        router.add(admin::OPERATIONS, admin);
        router.add(auth::OPERATIONS, logins);
        self.http.route(router);
    }
}

/// Every route of a node's HTTP API.
pub fn http_routes() -> impl Iterator<Item = &'static Route> {
    fn of<S>(operations: &'static [Operation<S>]) -> impl Iterator<Item = &'static Route> {
        operations.iter().flat_map(|operation| operation.routes)
    }
    of(http::OPERATIONS).chain(of(auth::OPERATIONS)).chain(of(admin::OPERATIONS))
}
