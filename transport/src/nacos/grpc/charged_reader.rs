//! Reads a client's messages, and counts them against the memory budget.

use std::task::{Context, Poll};

use h2::RecvStream;
use rollcall_wire::grpc::{Message, Reader};

use super::status::StreamError;
use crate::budget::{Account, Charge};

/// Reads the messages of one stream. The client is charged for the message that is arriving, or
/// else for the last one that was read.
#[derive(Debug)]
pub(super) struct ChargedReader {
    reader: Reader,
    charge: Charge,
}

impl ChargedReader {
    pub(super) fn new(stream: RecvStream, bytes_max: usize, account: &Account) -> Self {
        Self { reader: Reader::new(stream, bytes_max), charge: account.charge(0) }
    }

    pub(super) fn poll_next(
        &mut self,
        cx: &mut Context,
    ) -> Poll<Result<Option<Message>, StreamError>> {
        let bytes_before = self.reader.partial_bytes();
        let next = self.reader.poll_next(cx);
        let bytes = match &next {
            Poll::Ready(Ok(Some(message))) => message.json.len(),
            _ => self.reader.partial_bytes(),
        };
        self.charge.account().note_moved(bytes.saturating_sub(bytes_before));
        self.charge.resize(bytes.max(self.reader.buffer_bytes()));
        next.map_err(StreamError::Read)
    }

    /// The charge for the last message, to be kept with what was decoded from it.
    pub(super) fn into_charge(self) -> Charge {
        self.charge
    }
}
