//! The request that an HTTP health checker sends.

use http::Request;
use http::header::{CONNECTION, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use rollcall_model::Invalid;

/// Builds the request that an HTTP health checker sends. `headers` is written as
/// `name:value|name:value`. The caller adds `Host`, unless `headers` has one.
pub fn checker_request(path: &str, headers: &str) -> Result<Request<()>, Invalid> {
    let invalid = |expected| Invalid::Value { param: "healthChecker", expected };
    let header = |text: &str| {
        let (name, value) = text.split_once(':')?;
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
    };
    let headers = headers.split('|').filter(|text| !text.trim().is_empty()).map(header);
    let headers: Option<HeaderMap> = headers.collect();

    let mut request = Request::new(());
    *request.headers_mut() = headers.ok_or(invalid("one with headers as name:value|name:value"))?;
    let target = format!("/{}", path.trim().trim_start_matches('/')).parse();
    *request.uri_mut() = target.map_err(|_| invalid("one with a valid path"))?;
    request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static("Rollcall"));
    request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    Ok(request)
}
