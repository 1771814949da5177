//! A small value in a file that is overwritten in place, so that it can be saved on a full disk.
//!
//! The file is one line of fixed length: a checksum, the value as JSON, and spaces.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

const FILE_BYTES: usize = 256;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_string(value).unwrap_or_default();
    let line = format!("{:016x} {json}", xxh3_64(json.as_bytes()));
    format!("{line:FILE_BYTES$}").into()
}

/// Gives `None` if the file is damaged.
pub(crate) fn decode<T: DeserializeOwned>(file: &[u8]) -> Option<T> {
    let (checksum, json) = str::from_utf8(file).ok()?.trim_end().split_once(' ')?;
    let is_whole = u64::from_str_radix(checksum, 16) == Ok(xxh3_64(json.as_bytes()));
    serde_json::from_str(json).ok().filter(|_| is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_gives_another_value() {
        let clean = encode(&1_799_000_000_u64);
        assert_eq!(decode(&clean), Some(1_799_000_000_u64));
        for bit in 0..8 * clean.len() {
            let mut file = clean.clone();
            file[bit / 8] ^= 1 << (bit % 8);
            assert!(decode::<u64>(&file).is_none_or(|value| value == 1_799_000_000));
        }
    }
}
