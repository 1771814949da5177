//! Forms that are sent as `multipart/form-data`, as `curl -F` and Postman send them.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use multer::Multipart;

use super::{PARAMS_MAX, Refusal};

/// The `Content-Type` of a request, if it says that the body is a multipart form.
pub(super) fn content_type(headers: &HeaderMap) -> Option<&str> {
    const PREFIX: &[u8] = b"multipart/";
    let content_type = headers.get(CONTENT_TYPE)?;
    let start = content_type.as_bytes().get(..PREFIX.len())?;
    if start.eq_ignore_ascii_case(PREFIX) { content_type.to_str().ok() } else { None }
}

/// The name and the text of each part.
pub(super) async fn fields(
    content_type: &str,
    body: &[u8],
) -> Result<Vec<(String, String)>, Refusal> {
    let body = stream::iter([Ok::<_, Infallible>(Bytes::copy_from_slice(body))]);
    let mut form = Multipart::new(body, multer::parse_boundary(content_type)?);
    let mut fields = Vec::new();
    while let Some(field) = form.next_field().await? {
        if fields.len() == PARAMS_MAX {
            return Err(Refusal::TooLarge);
        }
        let name = field.name().unwrap_or_default().to_owned();
        fields.push((name, field.text().await?));
    }
    Ok(fields)
}
