//! The bytes of a frame: a version, a bitmap of the slots that it concerns, and an rkyv archive.
//!
//! The bitmap lets a link hand the frame to the right shards without reading the archive.

use bytes::Bytes;
use rkyv::rancor;
use rollcall_model::Invalid;

use super::wire::{self, ArchivedMessage, Message};
use crate::layout::SlotSet;
use crate::store::Delta;

/// The version of the frames that this release writes and reads.
pub const FRAME_VERSION: u8 = 1;

/// The largest frame that a link carries. Most frames are cut at about 128 KiB, but the last piece
/// of a repair adds 8 bytes for each claim in its slot.
pub const FRAME_BYTES_MAX: usize = 32 * 1024 * 1024;

/// A frame takes no more claims once it has this many bytes.
pub(super) const FRAME_BYTES_AIM: usize = 128 * 1024;

/// Why a frame is ignored.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the frame has version {0}, and this node reads version {FRAME_VERSION}")]
    Version(u8),
    #[error("the frame is shorter than its header")]
    Truncated,
    #[error("the frame is not a valid archive: {0}")]
    Archive(#[from] rancor::Error),
    #[error("the frame has an invalid instance: {0}")]
    Invalid(#[from] Invalid),
    #[error("the frame's parts contradict each other")]
    Inconsistent,
}

/// Reads from its header which slots `frame` concerns.
pub fn slots_of_frame(frame: &[u8]) -> Result<SlotSet, FrameError> {
    split(frame).map(|(slots, _)| slots)
}

/// Makes a frame of `message`. Returns `None` only for a message of over 2 GiB, which no link or
/// journal would take.
pub(super) fn encode(slots: SlotSet, message: &Message, bytes_expected: usize) -> Option<Bytes> {
    let mut frame = Vec::with_capacity(1 + SlotSet::BYTES + bytes_expected);
    frame.push(FRAME_VERSION);
    frame.extend(slots.to_bytes());
    // The archive's offsets are relative and unaligned, so it may start anywhere.
    rkyv::api::high::to_bytes_in::<_, rancor::Error>(message, frame).ok().map(Bytes::from)
}

/// Makes one frame of `deltas`, or returns `None` if there are none. For each delta, `needs` gives
/// the ledger versions that a receiver must have before it applies that delta.
pub(super) fn encode_deltas(
    deltas: &[Delta],
    needs: impl Fn(&Delta) -> Vec<wire::Version>,
) -> Option<Bytes> {
    if deltas.is_empty() {
        return None;
    }
    let message =
        Message::Deltas(deltas.iter().map(|delta| wire::Delta::new(delta, needs(delta))).collect());
    encode(
        deltas.iter().map(|delta| delta.slot).collect(),
        &message,
        deltas.iter().map(|delta| delta.bytes).sum(),
    )
}

/// Checks the structure of the frame's archive, which is then read in place. The instances in it
/// have yet to be validated.
pub(super) fn decode(frame: &[u8]) -> Result<(SlotSet, &ArchivedMessage<'static>), FrameError> {
    let (slots, archive) = split(frame)?;
    Ok((slots, rkyv::access::<_, rancor::Error>(archive)?))
}

fn split(frame: &[u8]) -> Result<(SlotSet, &[u8]), FrameError> {
    match frame.split_first().ok_or(FrameError::Truncated)? {
        (&FRAME_VERSION, rest) => {
            let (slots, archive) = rest.split_first_chunk().ok_or(FrameError::Truncated)?;
            Ok((SlotSet::from_bytes(slots), archive))
        }
        (&other, _) => Err(FrameError::Version(other)),
    }
}
