//! What the client reads from a server's gRPC messages.

use rollcall_wire::json::{self, Text};
use serde::Deserialize;

use super::list::ListJson;
use super::{Error, Message};

/// The fields that the client reads from any response, or from a request that the server sends.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Envelope<'a> {
    pub(super) request_id: Text<'a>,
    pub(super) service_info: Option<ListJson<'a>>,
    pub(super) server_ip: Text<'a>,
    pub(super) server_port: Text<'a>,
    result_code: i64,
    error_code: i64,
    message: Text<'a>,
}

impl<'a> Envelope<'a> {
    /// Reads a response, and turns one that reports a failure into an error.
    pub(super) fn of_success(response: &'a Message) -> Result<Self, Error> {
        let envelope: Self = json::parse(&response.json)?;
        if envelope.result_code == 200 {
            return Ok(envelope);
        }
        Err(Error::Refused { code: envelope.error_code, message: envelope.message.to_string() })
    }
}
