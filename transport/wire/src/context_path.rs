//! The prefix of every HTTP route.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// The prefix of every route's path, such as `/nacos`. Nacos calls it `server.servlet.contextPath`.
/// It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContextPath(Arc<str>);

/// A text that is not a [`ContextPath`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected / or a path such as /nacos, made of A-Z a-z 0-9 - . _ ~")]
pub struct ContextPathError;

impl ContextPath {
    /// The text to put before a route. It has no trailing slash, so the root's is empty.
    pub fn prefix(&self) -> &str {
        &self.0
    }

    /// The route that `path` names, or `None` if `path` is outside the context.
    pub fn strip<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&*self.0).filter(|route| route.is_empty() || route.starts_with('/'))
    }
}

impl Default for ContextPath {
    fn default() -> Self {
        Self("/nacos".into())
    }
}

/// The slashes at either end are optional, as they are in the SDKs' settings.
impl FromStr for ContextPath {
    type Err = ContextPathError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        let mut prefix = String::new();
        for segment in text.trim().split('/').filter(|segment| !segment.is_empty()) {
            // Clients resolve dot segments before they send a request.
            if matches!(segment, "." | "..") || !segment.bytes().all(is_unreserved) {
                return Err(ContextPathError);
            }
            prefix.extend(["/", segment]);
        }
        Ok(Self(prefix.into()))
    }
}

impl fmt::Display for ContextPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "/" } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_as_people_write_them() {
        for (text, expected) in [
            ("/nacos", Ok("/nacos")),
            (" infra//registry/\r", Ok("/infra/registry")),
            ("/", Ok("/")),
            ("", Ok("/")),
            ("/a b", Err(ContextPathError)),
            ("/a/..", Err(ContextPathError)),
            ("http://localhost/nacos", Err(ContextPathError)),
        ] {
            let read = text.parse::<ContextPath>().map(|path| path.to_string());
            assert_eq!(read, expected.map(String::from), "{text}");
        }
    }

    #[test]
    fn only_whole_segments_are_stripped() {
        let context = ContextPath::default();
        assert_eq!(context.strip("/nacos/v1"), Some("/v1"));
        assert_eq!(context.strip("/nacos"), Some(""));
        assert_eq!(context.strip("/nacosv1"), None);
    }
}
