//! Writes JSON whose shape is known, around parts that are already encoded.

use bytes::Bytes;
use serde::Serialize;

/// A buffer of JSON text. The caller writes the punctuation, and so decides the shape.
#[derive(Debug, Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    /// Makes an empty buffer with room for `bytes` bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Appends `json` without escaping it, so it must never be text that a user has supplied.
    pub fn raw(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(json.as_ref());
        self
    }

    /// Appends `value` as serde writes it. Any map in it must have strings for keys.
    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        let written = serde_json::to_writer(&mut self.0, value);
        debug_assert!(written.is_ok(), "only a map with keys that are no strings can fail");
        self
    }

    /// Appends `text`, escaped but without quotes, to a string that is already open.
    pub fn string_part(&mut self, text: &str) -> &mut Self {
        let opening_quote = self.0.len();
        self.value(text).0.pop();
        self.0.remove(opening_quote);
        self
    }

    /// The JSON that has been written so far.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Takes the JSON, and leaves the buffer empty.
    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }
}
