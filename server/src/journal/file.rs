//! The journal's format: frames, each behind a head of 16 bytes.
//!
//! A head is the frame's length (4 bytes), a check of the head itself (4) and the frame's checksum
//! (8). The check tells a file that ends in the middle of a frame from one with a damaged length.
//! A check of 0 means that the head has none.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};

use bytes::{Buf, BufMut};
use rollcall_core::replication::FrameError;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const HEAD_BYTES: usize = 16;
const BUFFER_BYTES: usize = 128 * 1024;

/// Why a journal cannot be trusted. Even the frames before the damage are unusable, because the
/// lost frames may have deregistered their instances.
#[derive(Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("the checksum at byte {0} does not match")]
    Checksum(u64),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub(super) struct JournalFile {
    pub(super) writer: BufWriter<File>,
    pub(super) bytes: u64,
}

impl JournalFile {
    pub(super) fn new(file: File, bytes: u64) -> Self {
        Self { writer: BufWriter::with_capacity(BUFFER_BYTES, file), bytes }
    }

    pub(super) fn append(&mut self, frame: &[u8]) -> io::Result<()> {
        let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
        let checksum = xxh3_64(frame);
        let mut head = [0; HEAD_BYTES];
        let mut fields = &mut head[..];
        fields.put_u32_le(length);
        fields.put_u32_le(head_check(length, checksum));
        fields.put_u64_le(checksum);
        self.bytes += (HEAD_BYTES + frame.len()) as u64;
        self.writer.write_all(&head)?;
        self.writer.write_all(frame)
    }
}

/// Passes each frame to `restore`. Returns the number of bytes in whole frames, which leaves out a
/// last frame that a killed process left half written.
pub(super) fn replay(
    file: &File,
    mut restore: impl FnMut(&[u8]) -> Result<(), FrameError>,
) -> Result<u64, Damage> {
    let total = file.metadata()?.len();
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut frame = Vec::new();
    let mut position = 0;
    while total - position >= HEAD_BYTES as u64 {
        let mut head = [0; HEAD_BYTES];
        reader.read_exact(&mut head)?;
        let mut fields = &head[..];
        let length = fields.get_u32_le();
        let check = fields.get_u32_le();
        let checksum = fields.get_u64_le();
        let is_head_sound = check == head_check(length, checksum);
        let end = position + HEAD_BYTES as u64 + u64::from(length);
        if is_head_sound && end > total {
            break;
        }
        frame.clear();
        (&mut reader).take(length.into()).read_to_end(&mut frame)?;
        let is_head_damaged = !is_head_sound && check != 0;
        if is_head_damaged || end > total || xxh3_64(&frame) != checksum {
            return Err(Damage::Checksum(position));
        }
        restore(&frame)?;
        position = end;
    }
    Ok(position)
}

fn head_check(length: u32, checksum: u64) -> u32 {
    xxh3_64_with_seed(&length.to_le_bytes(), checksum) as u32
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use super::*;

    const FRAMES: [&[u8]; 3] = [b"first", b"the second", b"third"];

    fn written() -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut journal = JournalFile::new(file.reopen().unwrap(), 0);
        FRAMES.iter().for_each(|frame| journal.append(frame).unwrap());
        drop(journal);
        std::fs::read(file).unwrap()
    }

    fn count_frames(bytes: &[u8]) -> Result<usize, Damage> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file.rewind().unwrap();
        let mut count = 0;
        replay(&file, |frame| {
            assert_eq!(frame, FRAMES[count]);
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    #[test]
    fn every_flipped_bit_is_damage() {
        let clean = written();
        for bit in 0..8 * clean.len() {
            let mut bytes = clean.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(count_frames(&bytes).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn a_file_that_ends_anywhere_gives_its_whole_frames() {
        let clean = written();
        for length in 0..=clean.len() {
            let whole = [21, 47, 68].iter().filter(|&&end| end <= length).count();
            assert_eq!(count_frames(&clean[..length]).unwrap(), whole, "{length} bytes");
        }
    }

    #[test]
    fn heads_without_a_check_are_read() {
        let mut bytes = written();
        [0, 21, 47].iter().for_each(|head| bytes[head + 4..head + 8].fill(0));
        assert_eq!(count_frames(&bytes).unwrap(), 3);
    }
}
