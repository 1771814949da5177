//! Answers one unary call.

use std::time::Duration;

use h2::RecvStream;
use h2::server::SendResponse;
use rollcall_core::Session;
use tokio::sync::watch;

use super::MESSAGE_BYTES_MAX;
use super::framing::{Outgoing, Reader, StreamError, ok_trailers, response_head};
use super::request::{self, Operation, Refusal};
use super::response::{self, Answer};

/// Some SDKs do not wait for their setup to arrive, so a call may overtake it by this much.
const SETUP_WAIT: Duration = Duration::from_secs(1);

/// What the calls of one connection share.
#[derive(Debug)]
pub(super) struct Caller {
    pub(super) connection_id: String,
    pub(super) session: Session,
    /// Whether the client has a stream that it has set up.
    pub(super) is_set_up: watch::Sender<bool>,
}

impl Caller {
    pub(super) async fn answer(&self, body: RecvStream, mut respond: SendResponse<Outgoing>) {
        let (request_id, request) = match Reader::new(body, MESSAGE_BYTES_MAX).next().await {
            Ok(Some(message)) => request::decode(&message),
            Ok(None) => return reject(respond, &StreamError::Malformed),
            Err(error) => return reject(respond, &error),
        };
        let outcome = match request {
            Ok((kind, operation)) => self.run(operation).await.map(|answer| (kind, answer)),
            Err(refusal) => Err(refusal),
        };
        let message = match outcome {
            Ok((kind, answer)) => response::success(kind, &request_id, &answer),
            Err(refusal) => response::failure(&request_id, &refusal),
        };
        // This fails only if the client has cancelled the call.
        let _ = respond.send_response(response_head(), false).and_then(|mut stream| {
            stream.send_data(message, false)?;
            stream.send_trailers(ok_trailers())
        });
    }

    async fn run(&self, operation: Operation) -> Result<Answer<'_>, Refusal> {
        if !matches!(operation, Operation::ServerCheck) && !*self.is_set_up.borrow() {
            // Boxed, because it is rare and would double the size of every call.
            Box::pin(self.wait_for_setup()).await?;
        }
        let (session, registry) = (&self.session, self.session.registry());
        Ok(match operation {
            Operation::ServerCheck => Answer::Connection(&self.connection_id),
            Operation::HealthCheck => Answer::Done,
            Operation::Publish(service, instances) => {
                session.publish(service, instances).await?;
                Answer::Done
            }
            Operation::Withdraw(service, address) => {
                session.withdraw(service, address).await?;
                Answer::Done
            }
            // Boxed, as above.
            Operation::RegisterPersistent(service, instance) => {
                Box::pin(registry.register_persistent(service, instance)).await?;
                Answer::Done
            }
            Operation::DeregisterPersistent(service, address) => {
                Box::pin(registry.deregister_persistent(service, address)).await?;
                Answer::Done
            }
            Operation::Subscribe(service, filter) => {
                Answer::List(session.subscribe(service, filter).await?)
            }
            Operation::Unsubscribe(service, filter) => {
                Answer::List(session.unsubscribe(service, filter).await?)
            }
            Operation::Query(service, filter) => {
                Answer::List(registry.query(service, filter).await?)
            }
            Operation::ListServices { group, number, size } => {
                Answer::Services(registry.list_services(group, number, size).await?)
            }
        })
    }

    async fn wait_for_setup(&self) -> Result<(), Refusal> {
        let mut state = self.is_set_up.subscribe();
        let set_up = tokio::time::timeout(SETUP_WAIT, state.wait_for(|&is_set_up| is_set_up));
        set_up.await.map(drop).map_err(|_| Refusal::NoSetup)
    }
}

/// Ends a stream that has had no response with a gRPC status.
pub(super) fn reject(mut respond: SendResponse<Outgoing>, error: &StreamError) {
    let mut response = response_head();
    response.headers_mut().extend(error.to_trailers());
    // This fails only if the client has cancelled the call.
    let _ = respond.send_response(response, true);
}
