//! A message that may share most of its bytes with others.

use bytes::buf::Chain;
use bytes::{Buf, Bytes};

/// A head of its own, then bytes that it may share, then a fixed tail.
pub(crate) type Outgoing = Chain<Chain<Bytes, Bytes>, &'static [u8]>;

pub(crate) fn unshared(message: Bytes) -> Outgoing {
    message.chain(Bytes::new()).chain(&[][..])
}
