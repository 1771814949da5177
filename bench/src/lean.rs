//! Minimal clients that use less CPU than a fast server, so that the server limits the figures.
//!
//! They do not fail over, and do not parse JSON. They find a field by searching for its name, which
//! is safe because no name or metadata of a [`Fleet`](crate::Fleet) contains one.

mod grpc;
mod http;

use std::str::FromStr;

use bytes::Bytes;
pub(crate) use grpc::Grpc;
pub(crate) use http::Http;
use memchr::{memchr3, memmem, memrchr};

use crate::Error;

/// The plain value that follows `key`, which is a quoted name and a colon.
pub(crate) fn field<T: FromStr>(json: &[u8], key: &'static str) -> Result<T, Error> {
    let value = || {
        let rest = &json[memmem::find(json, key.as_bytes())? + key.len()..];
        let rest = rest.strip_prefix(b"\"").unwrap_or(rest);
        str::from_utf8(&rest[..memchr3(b'"', b',', b'}', rest)?]).ok()?.parse().ok()
    };
    value().ok_or_else(|| Error::unexpected(json))
}

/// Cuts the array of instances out of a list's JSON.
pub(crate) fn hosts(json: &Bytes) -> Result<Bytes, Error> {
    const KEY: &[u8] = br#""hosts":"#;
    let start = memmem::find(json, KEY).map(|at| at + KEY.len());
    let span = start.zip(memrchr(b']', json)).filter(|(start, end)| start < end);
    span.map(|(start, end)| json.slice(start..=end)).ok_or_else(|| Error::unexpected(json))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_before_and_after_the_instances() {
        let json = Bytes::from(r#"{"requestId":"7","hosts":[{"port":1}],"lastRefTime":12}"#);
        assert_eq!(field::<String>(&json, r#""requestId":"#).unwrap(), "7");
        assert_eq!(field::<u64>(&json, r#""lastRefTime":"#).unwrap(), 12);
        assert_eq!(hosts(&json).unwrap(), r#"[{"port":1}]"#);
        assert!(field::<u64>(&json, r#""hosts":"#).is_err());
        assert!(hosts(&r#"{"a":[],"hosts":null}"#.into()).is_err());
    }
}
