//! One gRPC connection to one server.

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::header::{CONTENT_TYPE, HeaderValue, TE};
use http::{Method, Request, Uri};
use rollcall_wire::grpc::{
    CALL_PATH, GRPC_CONTENT_TYPE, GRPC_MESSAGE, GRPC_STATUS, Reader, STREAM_PATH, encode,
};

use super::envelope::Envelope;
use super::requests;
use super::{Error, Message, SERVER_TIMEOUT, Servers, Task, within};

/// The largest message, and so the largest list, that the client reads.
const MESSAGE_BYTES_MAX: usize = 256 * 1024 * 1024;
/// HTTP/2's flow-control window. It holds several of the largest messages, because credit is
/// returned only for whole ones.
const WINDOW: u32 = 1024 * 1024 * 1024;

/// One gRPC connection to one server, for sending messages by hand. It does not reconnect, and
/// closes when it is dropped. Most programs want a [`Client`](crate::Client).
#[derive(Debug)]
pub struct Connection {
    sender: SendRequest<Bytes>,
    servers: Servers,
    call_uri: Uri,
    stream_uri: Uri,
    _driver: Task,
}

/// The requests, such as pushes, that the server sends on a connection's stream. Keep it for as
/// long as the connection, and acknowledge each request.
#[derive(Debug)]
pub struct ServerRequests {
    /// A server may hold the stream's headers back until it has something to send.
    response: ResponseFuture,
    reader: Option<Reader>,
    writer: SendStream<Bytes>,
}

impl Connection {
    /// Connects to the first of `servers`, and completes Nacos's handshake.
    pub async fn open(servers: impl Into<Servers>) -> Result<(Self, ServerRequests), Error> {
        within(SERVER_TIMEOUT, async {
            let connection = Self::dial(servers).await?;
            // A wrong password is reported now, and not at the first call.
            connection.servers.token().await?;
            connection.call_internal("ServerCheckRequest").await?;
            let stream = connection.open_stream(&requests::setup()).await?;
            // Nacos refuses calls that overtake the setup, and does not confirm the setup. So the
            // client asks until a health check passes.
            while let Err(error) = connection.check_health().await {
                let Error::Refused { code: 301, .. } = error else { return Err(error) };
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
            Ok((connection, stream))
        })
        .await
    }

    /// Connects to the first of `servers`, without Nacos's handshake.
    pub async fn dial(servers: impl Into<Servers>) -> Result<Self, Error> {
        let servers: Servers = servers.into();
        let server = servers.first()?;
        let handshake = h2::client::Builder::new()
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .handshake(servers.dial_grpc().await?);
        let (sender, driver) = handshake.await.map_err(Error::connection)?;
        let uri = |path| {
            format!("{}://{server}{path}", servers.scheme()).parse().map_err(Error::connection)
        };
        let call_uri = uri(CALL_PATH)?;
        let stream_uri = uri(STREAM_PATH)?;
        Ok(Self { sender, servers, call_uri, stream_uri, _driver: Task::spawn(driver) })
    }

    /// Opens the stream, and sends `json` on it as the `ConnectionSetupRequest`.
    pub async fn set_up(&self, json: &str) -> Result<ServerRequests, Error> {
        self.open_stream(json.as_bytes()).await
    }

    async fn open_stream(&self, setup_json: &[u8]) -> Result<ServerRequests, Error> {
        let setup = encode("ConnectionSetupRequest", setup_json);
        let (response, writer) = self.start(&self.stream_uri, setup, false).await?;
        Ok(ServerRequests { response, reader: None, writer })
    }

    /// Sends a request of type `kind`, and returns the response whatever its code.
    pub async fn call(&self, kind: &'static str, json: &str) -> Result<Message, Error> {
        self.send(&Message::new(kind, json.to_owned().into())).await
    }

    pub(super) async fn check_health(&self) -> Result<(), Error> {
        self.call_internal("HealthCheckRequest").await
    }

    /// Makes a call about the connection itself. Such a call takes no token, so trouble with the
    /// login never makes a connection look dead.
    async fn call_internal(&self, kind: &'static str) -> Result<(), Error> {
        let response = self.send_with_token(&requests::internal(kind), None).await?;
        Envelope::of_success(&response).map(drop)
    }

    /// Sends a message, such as one from [`requests`], and returns the response whatever its code.
    pub async fn send(&self, request: &Message) -> Result<Message, Error> {
        self.send_with_token(request, self.servers.token().await?).await
    }

    /// Sends `request`. If the server refuses the token, this logs in and sends it once more.
    pub(super) async fn send_renewing_login(&self, request: &Message) -> Result<Message, Error> {
        let attempt = |token| self.send_with_token(request, token);
        let is_refused = |outcome: &Result<Message, _>| {
            let Ok(response) = outcome else { return false };
            Envelope::of_success(response).is_err_and(|error| error.is_token_refusal())
        };
        self.servers.with_renewed_login(attempt, is_refused).await
    }

    async fn send_with_token(
        &self,
        request: &Message,
        token: Option<Bytes>,
    ) -> Result<Message, Error> {
        let request = request.encode(token);
        let (mut response, _writer) = self.start(&self.call_uri, request, true).await?;
        let mut reader = read(&mut response).await?;
        let message = next(&mut reader).await?;
        // Leaving before the trailers would cancel the stream, which costs a frame and a write.
        reader.next().await.map_err(Error::connection)?;
        Ok(message)
    }

    async fn start(
        &self,
        uri: &Uri,
        message: Bytes,
        is_last: bool,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), Error> {
        let mut request = Request::new(());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = uri.clone();
        request.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
        request.headers_mut().insert(TE, HeaderValue::from_static("trailers"));
        let mut sender = self.sender.clone().ready().await.map_err(Error::connection)?;
        let (response, mut writer) =
            sender.send_request(request, false).map_err(Error::connection)?;
        writer.send_data(message, is_last).map_err(Error::connection)?;
        Ok((response, writer))
    }
}

impl ServerRequests {
    /// Waits for the server's next request. The end of the stream is an error.
    pub async fn next(&mut self) -> Result<Message, Error> {
        match &mut self.reader {
            Some(reader) => next(reader).await,
            None => next(self.reader.insert(read(&mut self.response).await?)).await,
        }
    }

    /// Tells the server that its request `request_id` has succeeded, in a response of type `kind`.
    pub fn acknowledge(&mut self, kind: &str, request_id: &str) -> Result<(), Error> {
        let message = encode(kind, &requests::acknowledgement(request_id));
        self.writer.send_data(message, false).map_err(Error::connection)
    }
}

async fn read(response: &mut ResponseFuture) -> Result<Reader, Error> {
    let (head, body) = response.await.map_err(Error::connection)?.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    match header(GRPC_STATUS).and_then(|status| status.parse().ok()) {
        None | Some(0) => Ok(Reader::new(body, MESSAGE_BYTES_MAX)),
        Some(code) => {
            Err(Error::Refused { code, message: header(GRPC_MESSAGE).unwrap_or("").into() })
        }
    }
}

async fn next(reader: &mut Reader) -> Result<Message, Error> {
    let message = reader.next().await.map_err(Error::connection)?;
    message.ok_or_else(|| Error::connection("the server ended the stream"))
}
