//! Makes users' text safe to show in a terminal or a log.

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// Escapes each character that could steer a terminal, break or reorder a line, or hide in it.
/// The escapes are JSON's, so JSON that passes through still means the same.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c.general_category() {
            GeneralCategory::Control
            | GeneralCategory::Format
            | GeneralCategory::LineSeparator
            | GeneralCategory::ParagraphSeparator => {
                out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
            _ => out.push(c),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_escaped_and_all_scripts_are_kept() {
        let hidden = "\n\u{1b}\u{9b}\u{202e}\u{2066}\u{200b}\u{2028}\u{feff}\u{e0041}";
        let escaped = r"\u000a\u001b\u009b\u202e\u2066\u200b\u2028\ufeff\udb40\udc41";
        assert_eq!(printable(hidden), escaped);
        assert_eq!(serde_json::from_str::<String>(&format!("\"{escaped}\"")).unwrap(), hidden);
        assert_eq!(printable("东区 é ที่ שלום 😀"), "东区 é ที่ שלום 😀");
    }
}
