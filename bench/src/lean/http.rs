//! One HTTP connection, written by hand because hyper's client uses as much CPU for a request as
//! the server does for the answer.

use std::io::{self, Write};

use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;
use rollcall_client::{Params, Servers};
use rollcall_wire::tls::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Error;

const READ_BYTES: usize = 16 * 1024;

#[derive(Debug)]
pub(crate) struct Http {
    server: Servers,
    /// `None` after the server has closed the connection, as Nacos does every hundred requests.
    socket: Option<Socket>,
    /// The header lines that every request has.
    headers: String,
    request: Vec<u8>,
    unread: BytesMut,
}

struct Head {
    bytes: usize,
    is_ok: bool,
    /// `None` if the body is chunked.
    body_bytes: Option<usize>,
    closes: bool,
}

impl Http {
    pub(crate) async fn open(server: Servers) -> Result<Self, Error> {
        let mut headers = format!("Host: {}\r\n", server.first()?);
        if let Some(token) = server.token().await? {
            headers += &format!("Authorization: Bearer {}\r\n", String::from_utf8_lossy(&token));
        }
        Ok(Self { server, socket: None, headers, request: Vec::new(), unread: BytesMut::new() })
    }

    /// Makes a request, and returns the body of a successful answer. `path` is the part after
    /// `/v1/ns`. `params` are sent as the body of a POST, and otherwise as the query string.
    pub(crate) async fn call(
        &mut self,
        method: &str,
        path: &str,
        params: &Params,
    ) -> Result<Bytes, Error> {
        const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length";
        let Self { request, headers, server, .. } = &mut *self;
        let params = params.as_str();
        request.clear();
        write!(request, "{method} {}/v1/ns{path}", server.context_path().prefix())?;
        match method {
            "POST" => {
                write!(request, " HTTP/1.1\r\n{headers}{FORM}: {}\r\n\r\n{params}", params.len())
            }
            _ => write!(request, "?{params} HTTP/1.1\r\n{headers}\r\n"),
        }?;
        let mut socket = match self.socket.take() {
            Some(socket) => socket,
            None => Box::pin(self.server.dial_http()).await?,
        };
        socket.write_all(&self.request).await?;
        socket.flush().await?;

        let head = self.read(&mut socket, head).await?;
        self.unread.advance(head.bytes);
        let body = match head.body_bytes {
            Some(bytes) => self.take(&mut socket, bytes).await?,
            None => Box::pin(self.chunks(&mut socket)).await?,
        };
        self.socket = (!head.closes).then_some(socket);
        if head.is_ok { Ok(body.freeze()) } else { Err(Error::unexpected(&body)) }
    }

    async fn chunks(&mut self, socket: &mut Socket) -> Result<BytesMut, Error> {
        let mut body = BytesMut::new();
        loop {
            let size = |unread: &[u8]| httparse::parse_chunk_size(unread).ok();
            let (line_bytes, bytes) = self.read(socket, size).await?;
            self.unread.advance(line_bytes);
            body.unsplit(self.take(socket, bytes as usize).await?);
            self.take(socket, "\r\n".len()).await?;
            if bytes == 0 {
                return Ok(body);
            }
        }
    }

    async fn take(&mut self, socket: &mut Socket, bytes: usize) -> Result<BytesMut, Error> {
        let has_all = |unread: &[u8]| {
            Some(if unread.len() < bytes { Status::Partial } else { Status::Complete(()) })
        };
        self.read(socket, has_all).await.map(|()| self.unread.split_to(bytes))
    }

    /// Reads from the socket until `parse` has enough bytes. `parse` returns `None` if they are not
    /// valid HTTP.
    async fn read<T>(
        &mut self,
        socket: &mut Socket,
        parse: impl Fn(&[u8]) -> Option<Status<T>>,
    ) -> Result<T, Error> {
        loop {
            let parsed = parse(&self.unread);
            if let Status::Complete(it) = parsed.ok_or_else(|| Error::unexpected(&self.unread))? {
                return Ok(it);
            }
            self.unread.reserve(READ_BYTES);
            if socket.read_buf(&mut self.unread).await? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
        }
    }
}

fn head(unread: &[u8]) -> Option<Status<Head>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(bytes) = response.parse(unread).ok()? else {
        return Some(Status::Partial);
    };
    let header = |name| {
        let found = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        str::from_utf8(found?.value).ok()
    };
    Some(Status::Complete(Head {
        bytes,
        is_ok: response.code == Some(200),
        body_bytes: header("content-length").map(str::parse).transpose().ok()?,
        closes: header("connection") == Some("close"),
    }))
}

#[cfg(test)]
mod tests {
    use rollcall_wire::Endpoint;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn it_reads_chunks_and_connects_again_when_told_to() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Endpoint::new("127.0.0.1", listener.local_addr().unwrap().port()).unwrap();
        tokio::spawn(async move {
            for response in [
                "200 \r\nConnection: close\r\n\r\n2\r\non\r\n1\r\ne\r\n0\r\n\r\n",
                "500 \r\nContent-Length: 3\r\n\r\ntwo",
            ] {
                let (mut socket, _) = listener.accept().await.unwrap();
                assert!(socket.read(&mut [0; 999]).await.unwrap() > 0);
                socket.write_all(format!("HTTP/1.1 {response}").as_bytes()).await.unwrap();
            }
        });
        let mut http = Http::open((&server).into()).await.unwrap();
        let params = Params::default();
        assert_eq!(http.call("GET", "", &params).await.unwrap(), "one");
        assert!(http.call("POST", "", &params).await.unwrap_err().to_string().contains("two"));
    }
}
