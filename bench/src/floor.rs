//! The floor: a server that does nothing but send canned bytes, on one thread and the same HTTP
//! libraries. What it costs is what the sockets, the protocol and the load generator cost.

mod canned;
mod grpc;

use std::convert::Infallible;
use std::rc::Rc;

use canned::Canned;
use clap::Args;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rollcall_wire::Endpoint;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;

use crate::Error;
use crate::fleet::{Fleet, Shape};

#[derive(Debug, Args)]
pub(crate) struct Floor {
    /// The floor's HTTP address. gRPC is on this port + 1000
    #[arg(default_value = "127.0.0.1:4848")]
    address: Endpoint,
    #[command(flatten)]
    shape: Shape,
}

impl Floor {
    /// Serves until the process is ended.
    pub(crate) fn run(&self) -> Result<(), Error> {
        let canned = Rc::new(Canned::new(&Fleet::new(1, &self.shape)?)?);
        let subscribers = Rc::<grpc::Subscribers>::default();
        tokio::runtime::LocalRuntime::new()?.block_on(async {
            let http = TcpListener::bind(self.address.http()).await?;
            let grpc = TcpListener::bind(self.address.grpc()).await?;
            eprintln!("listening on {}", self.address);
            loop {
                tokio::select! {
                    socket = accept(&http) => spawn_local(serve_http(socket?, canned.clone())),
                    socket = accept(&grpc) => spawn_local(grpc::serve(socket?, canned.clone(), subscribers.clone())),
                };
            }
        })
    }
}

async fn accept(listener: &TcpListener) -> std::io::Result<TcpStream> {
    let (socket, _) = listener.accept().await?;
    socket.set_nodelay(true).map(|()| socket)
}

async fn serve_http(socket: TcpStream, canned: Rc<Canned>) -> Option<()> {
    let answer = service_fn(async |request: Request<hyper::body::Incoming>| {
        let body = if request.method().is_safe() { canned.http_list.clone() } else { "ok".into() };
        // A body that is left unread would close the connection.
        let _ = request.collect().await;
        Ok::<_, Infallible>(Response::new(Full::new(body)))
    });
    http1::Builder::new().serve_connection(TokioIo::new(socket), answer).await.ok()
}
