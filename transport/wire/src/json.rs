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
pub use list::{Listed, encode_hosts, write_instance, write_instances};
use rollcall_model::Invalid;
use serde::Deserialize;
pub use settings::{Secrets, checker_json, decimal, read_checker, read_selector, selector_json};
pub use text::Text;
pub use writer::Writer;

/// JSON that does not have the expected shape. The message names the field.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

/// The deepest that a request's JSON may nest. Those of SDKs have four levels.
const DEPTH_MAX: usize = 64;

/// As [`parse`], for what a client has sent.
pub fn parse_request<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Malformed> {
    // Counting is far quicker than following the strings, and nearly always enough.
    let openings = memchr::memchr2_iter(b'{', b'[', json).nth(DEPTH_MAX);
    if openings.is_some() && is_too_deep(json) {
        return Err(Malformed(format!("it nests more than {DEPTH_MAX} levels deep")));
    }
    parse(json)
}

/// As [`parse_request`], for the JSON in an HTTP request's parameter `param`.
pub fn parse_param<'a, T: Deserialize<'a>>(
    param: &'static str,
    json: &'a str,
) -> Result<T, Invalid> {
    parse_request(json.as_bytes())
        .map_err(|Malformed(cause)| Invalid::Json { param, cause: cause.into() })
}

fn is_too_deep(json: &[u8]) -> bool {
    let (mut depth, mut is_in_string, mut is_escaped) = (0usize, false, false);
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

/// Takes all that Nacos takes. JSON that already has the expected types is read only once.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Malformed> {
    let json = std::str::from_utf8(json).map_err(|error| Malformed(error.to_string()))?;
    serde_json::from_str(json).or_else(|_| parse_coercing(json))
}

/// Like Jackson, this passes over a byte order mark, and whatever follows the first value.
#[cold]
fn parse_coercing<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Malformed> {
    let mut text = serde_json::Deserializer::from_str(json.trim_start_matches('\u{feff}'));
    let value = Deserialize::deserialize(&mut text)
        .map_err(|error| Malformed(format!("it is not JSON: {error}")))?;
    serde_path_to_error::deserialize(Coerced(value)).map_err(|error| {
        // The position counts from the start of some inner value, and the path says more.
        let position =
            format!(" at line {} column {}", error.inner().line(), error.inner().column());
        Malformed(error.to_string().trim_end_matches(&position).into())
    })
}
