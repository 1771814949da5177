//! A message on its way to a client, which may share most of its bytes with other messages.

use std::io::IoSlice;

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use tokio::sync::OwnedSemaphorePermit;

use crate::budget::{Account, Block, Charge};

/// A message in three parts: its own head, bytes that other messages may share, and a fixed tail.
pub(crate) type OutgoingBytes = Chain<Chain<Bytes, Bytes>, &'static [u8]>;

pub(crate) fn unshared(message: Bytes) -> OutgoingBytes {
    message.chain(Bytes::new()).chain(&[][..])
}

/// A message that counts against its client's account until the connection has written it.
#[derive(Debug)]
pub(crate) struct Charged {
    message: OutgoingBytes,
    charge: Charge,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Charged {
    pub(crate) fn new(message: OutgoingBytes, account: &Account) -> Self {
        let head = message.first_ref().first_ref();
        let shared = message.first_ref().last_ref();
        let charge = account.charge_shared(head.len(), Block::of(shared));
        Self { message, charge, _permit: None }
    }

    /// Also holds `permit` until the message has been written.
    pub(crate) fn holding(self, permit: Option<OwnedSemaphorePermit>) -> Self {
        Self { _permit: permit, ..self }
    }
}

impl Buf for Charged {
    fn remaining(&self) -> usize {
        self.message.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.message.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.message.chunks_vectored(slices)
    }

    fn advance(&mut self, bytes: usize) {
        self.message.advance(bytes);
        self.charge.account().note_moved(bytes);
    }
}
