//! One gRPC connection.

use bytes::Bytes;
use compact_str::CompactString;
use rollcall_client::{Connection, Message, RETRY_WAIT, ServerRequests, Servers};
use tokio_util::task::AbortOnDropHandle;

use super::field;
use crate::Error;

#[derive(Debug)]
pub(crate) struct Grpc {
    connection: Connection,
    _answering: AbortOnDropHandle<Result<(), Error>>,
}

impl Grpc {
    /// Connects. Each push goes to `on_push`, and is then acknowledged.
    pub(crate) async fn open(
        server: Servers,
        on_push: impl FnMut(Message) + Send + 'static,
    ) -> Result<Self, Error> {
        let (connection, requests) = Connection::open(server).await?;
        let answering = tokio::spawn(answer(requests, on_push));
        Ok(Self { connection, _answering: AbortOnDropHandle::new(answering) })
    }

    /// Sends `request`, and returns the JSON of a successful answer. Like an SDK, it retries after
    /// a refusal that is only temporary.
    pub(crate) async fn call(&self, request: &Message) -> Result<Bytes, Error> {
        loop {
            let json = self.connection.send(request).await?.json;
            if field::<i64>(&json, r#""resultCode":"#)? == 200 {
                return Ok(json);
            }
            let code = field(&json, r#""errorCode":"#)?;
            if !(rollcall_client::Error::Refused { code, message: String::new() }).is_transient() {
                return Err(Error::unexpected(&json));
            }
            Box::pin(tokio::time::sleep(RETRY_WAIT)).await;
        }
    }
}

async fn answer(
    mut requests: ServerRequests,
    mut on_push: impl FnMut(Message),
) -> Result<(), Error> {
    loop {
        let request = requests.next().await?;
        let response = match &request.kind[..] {
            b"NotifySubscriberRequest" => "NotifySubscriberResponse",
            b"ClientDetectionRequest" => "ClientDetectionResponse",
            kind if kind.starts_with(b"NamingFuzzyWatch") => "NamingFuzzyWatchChangeNotifyResponse",
            _ => continue,
        };
        let id: CompactString = field(&request.json, r#""requestId":"#)?;
        if request.kind != "ClientDetectionRequest" {
            on_push(request);
        }
        requests.acknowledge(response, &id)?;
    }
}
