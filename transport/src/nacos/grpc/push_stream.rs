//! The bidirectional stream, on which a client sends its setup and gets pushes and pings.

use std::task::{Context, Poll, ready};

use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use rollcall_wire::grpc::Message;
use rollcall_wire::json;
use rollcall_wire::json::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::call::Caller;
use super::charged_reader::ChargedReader;
use super::response;
use super::status::{StreamError, response_head};
use crate::budget::Account;
use crate::budget::outgoing::{Charged, OutgoingBytes};

/// A setup or an acknowledgement is small, and so needs no deadline.
const INCOMING_BYTES_MAX: usize = 64 * 1024;

/// The fields that matter in a setup or an acknowledgement.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Incoming<'a> {
    ability_table: Option<IgnoredAny>,
    client_version: Text<'a>,
    labels: Option<Labels<'a>>,
    request_id: Text<'a>,
    result_code: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Labels<'a> {
    #[serde(rename = "AppName")]
    app: Text<'a>,
}

/// What has come from a client, from the weakest sign of life to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Heard {
    Nothing,
    Something,
    PingAnswer,
}

#[derive(Debug)]
pub(super) struct PushStream {
    /// `None` once the client has closed its half.
    reader: Option<ChargedReader>,
    writer: SendStream<Charged>,
    account: Account,
}

impl PushStream {
    pub(super) fn open(
        body: RecvStream,
        mut respond: SendResponse<Charged>,
        account: &Account,
    ) -> Option<Self> {
        let writer = respond.send_response(response_head(), false).ok()?;
        let reader = ChargedReader::new(body, INCOMING_BYTES_MAX, account);
        Some(Self { reader: Some(reader), writer, account: account.clone() })
    }

    /// Handles what the client has sent.
    pub(super) fn receive(
        &mut self,
        cx: &mut Context,
        caller: &Caller,
    ) -> Result<Heard, StreamError> {
        let mut heard = Heard::Nothing;
        while let Some(Poll::Ready(next)) = self.reader.as_mut().map(|reader| reader.poll_next(cx))
        {
            let Some(message) = next? else {
                self.reader = None;
                break;
            };
            self.handle(&message, caller)?;
            let is_answer = message.kind == "ClientDetectionResponse";
            heard = heard.max(if is_answer { Heard::PingAnswer } else { Heard::Something });
        }
        Ok(heard)
    }

    fn handle(&mut self, message: &Message, caller: &Caller) -> Result<(), StreamError> {
        // Like Nacos, pass over what cannot be read: there is no way to answer it.
        let Ok(incoming) = json::parse_request::<Incoming>(&message.json) else { return Ok(()) };
        if message.kind == "ConnectionSetupRequest" {
            caller.introduce(&incoming.labels.unwrap_or_default().app, &incoming.client_version);
            let is_first = !caller.is_set_up.send_replace(true);
            // The C# SDK sends no `abilityTable`, and stops reading if its setup gets an answer.
            if is_first && incoming.ability_table.is_some() {
                self.send(response::setup_ack())?;
            }
        } else if let (200, Ok(id)) =
            (incoming.result_code.unwrap_or(200), incoming.request_id.parse())
        {
            caller.session.handle_ack(id);
        }
        Ok(())
    }

    /// Writes pushes for as long as the client keeps up. Ready only if the stream has failed.
    pub(super) fn poll_send(&mut self, cx: &mut Context, caller: &Caller) -> Poll<StreamError> {
        caller.grants.borrow_mut().review(&caller.session);
        while caller.session.poll_can_push(cx).is_ready() {
            // Capacity is what remains after all that is buffered: a stalled client has none.
            self.writer.reserve_capacity(1);
            while self.writer.capacity() == 0 {
                if !matches!(ready!(self.writer.poll_capacity(cx)), Some(Ok(_))) {
                    return Poll::Ready(StreamError::Closing);
                }
            }
            if let Some(push) = caller.session.take_push()
                && let Err(error) = self.send(response::push(&push))
            {
                return Poll::Ready(error.into());
            }
        }
        Poll::Pending
    }

    /// Sends a request other than a push.
    pub(super) fn request(&mut self, message: OutgoingBytes) {
        // This fails only if the stream has ended, which the next turn finds.
        let _ = self.send(message);
    }

    fn send(&mut self, message: OutgoingBytes) -> Result<(), h2::Error> {
        self.writer.send_data(Charged::new(message, &self.account), false)
    }

    /// Ends the stream with an error status. It never ends with `OK`, because some SDKs would then
    /// take it to be still open.
    pub(super) fn close(mut self, error: &StreamError) {
        // This fails only if the stream has ended already.
        let _ = self.writer.send_trailers(error.to_trailers());
    }
}
