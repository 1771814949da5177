//! The JSON that Nacos's gRPC and HTTP protocols have in common.

mod coerce;
mod instance;
mod list;
mod settings;
mod text;
mod writer;

use coerce::Coerced;
pub use coerce::parse_decimal;
pub use instance::{BatchJson, InstanceJson, METADATA_ENTRIES_MAX, MetadataJson, instance_id};
pub use list::{Listed, Unlisted, encode_hosts};
use rollcall_model::Invalid;
use serde::Deserialize;
pub use settings::{Secrets, checker_json, decimal, read_checker, read_selector, selector_json};
pub use text::Text;
pub use writer::Writer;

/// JSON that does not have the expected shape. The message names the field.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

/// The deepest that a request's JSON may nest. The SDKs' requests have four levels.
const DEPTH_MAX: usize = 64;

/// Reads JSON that a client has sent. It is [`parse`] with a limit on nesting.
pub fn parse_request<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Malformed> {
    // JSON with few opening brackets cannot nest deeply. Counting them is far quicker than
    // measuring the depth, which has to skip the brackets within strings.
    let openings = memchr::memchr2_iter(b'{', b'[', json).nth(DEPTH_MAX);
    if openings.is_some() && is_too_deep(json) {
        return Err(Malformed(format!("it nests more than {DEPTH_MAX} levels deep")));
    }
    parse(json)
}

/// Reads the JSON in the HTTP parameter `param` with [`parse_request`]. An error names `param`.
pub fn parse_param<'a, T: Deserialize<'a>>(
    param: &'static str,
    json: &'a str,
) -> Result<T, Invalid> {
    parse_request(json.as_bytes())
        .map_err(|Malformed(cause)| Invalid::Json { param, cause: cause.into() })
}

fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0usize;
    let mut is_in_string = false;
    let mut is_escaped = false;
    json.iter().any(|byte| {
        match (std::mem::take(&mut is_escaped), is_in_string, byte) {
            (false, true, b'\\') => is_escaped = true,
            (false, _, b'"') => is_in_string = !is_in_string,
            (_, false, b'{' | b'[') => depth += 1,
            (_, false, b'}' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEPTH_MAX
    })
}

/// Reads JSON as leniently as Nacos does: for example, `"80"` is taken for a number. JSON that
/// already has the expected types is read only once.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Malformed> {
    let json = std::str::from_utf8(json).map_err(|error| Malformed(error.to_string()))?;
    serde_json::from_str(json).or_else(|_| parse_coercing(json))
}

/// Reads JSON and converts each value to the type that `T` wants. Like Jackson, this function
/// ignores a byte order mark, and whatever follows the first value.
#[cold]
fn parse_coercing<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Malformed> {
    let mut text = serde_json::Deserializer::from_str(json.trim_start_matches('\u{feff}'));
    let value = Deserialize::deserialize(&mut text)
        .map_err(|error| Malformed(format!("it is not JSON: {error}")))?;
    serde_path_to_error::deserialize(Coerced(value)).map_err(|error| {
        // The line and column count from the start of an inner value, so they would mislead. The
        // message names the field's path instead.
        let position =
            format!(" at line {} column {}", error.inner().line(), error.inner().column());
        Malformed(error.to_string().trim_end_matches(&position).into())
    })
}
