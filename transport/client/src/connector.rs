//! Opens the connections of hyper's pool, with the TLS settings of [`Servers`].

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::Uri;
use http::uri::Authority;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use rollcall_wire::Endpoint;
use rollcall_wire::tls::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Error, Servers};

#[derive(Clone, Debug)]
pub(super) struct Connector(pub(super) Servers);

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<PooledSocket>;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let servers = self.0.clone();
        Box::pin(async move {
            let authority = uri.authority().map_or("", Authority::as_str);
            let server: Endpoint = authority.parse().map_err(Error::connection)?;
            let socket = servers.at(&server).dial_http().await?;
            Ok(TokioIo::new(PooledSocket(socket)))
        })
    }
}

/// Wraps a socket only to implement [`Connection`], which the pool requires.
pub(super) struct PooledSocket(Socket);

impl Connection for PooledSocket {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl AsyncRead for PooledSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for PooledSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
