//! A node's address as people write it, and the ports that follow from it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A server's host and HTTP port. Its other ports are at offsets from the HTTP port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    /// An IP address in its canonical form, or a name in lower case.
    host: String,
    port: u16,
}

/// Why a text is not an [`Endpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    /// The host is neither an IP address nor a host name.
    #[error("the host must be an IP address or a host name")]
    Host,
    /// The port is not a number from 1 to [`Endpoint::PORT_MAX`].
    #[error("the port must be from 1 to {}", Endpoint::PORT_MAX)]
    Port,
    /// A path follows the host and port, as in `localhost:8848/nacos`.
    #[error("the address must have no path; give the context path apart, as with --context-path")]
    Path,
}

impl Endpoint {
    /// Nacos's HTTP port.
    pub const DEFAULT_PORT: u16 = 8848;
    /// The highest HTTP port that leaves room for the ports above it.
    pub const PORT_MAX: u16 = u16::MAX - Self::PEER_OFFSET;
    /// How far above the HTTP port the gRPC port is by default.
    pub const GRPC_OFFSET: u16 = 1000;
    /// How far above the HTTP port the peer port is: the UDP port on which a cluster's nodes talk.
    pub const PEER_OFFSET: u16 = 1001;

    /// Checks a host and an HTTP port. An IPv6 address may be in brackets.
    pub fn new(host: &str, port: u16) -> Result<Self, EndpointError> {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        let host = match bare.parse::<IpAddr>() {
            Ok(ip) => ip.to_string(),
            Err(_) if !host.is_empty() && host.bytes().all(is_name_byte) => host.to_lowercase(),
            Err(_) => return Err(EndpointError::Host),
        };
        if !(1..=Self::PORT_MAX).contains(&port) {
            return Err(EndpointError::Port);
        }
        Ok(Self { host, port })
    }

    /// Reads `host`, `host:port`, `[ipv6]:port` or a bare IPv6 address.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, EndpointError> {
        let text = text.trim();
        let text = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
        if text.contains("://") {
            return Err(EndpointError::Host);
        }
        if text.contains('/') {
            return Err(EndpointError::Path);
        }
        match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                Self::new(host.trim(), port.trim().parse().map_err(|_| EndpointError::Port)?)
            }
            _ => Self::new(text, default_port),
        }
    }

    /// The host name or IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host and the HTTP port.
    pub fn http(&self) -> (&str, u16) {
        (&self.host, self.port)
    }

    /// The host and the gRPC port, at the default offset.
    pub fn grpc(&self) -> (&str, u16) {
        (&self.host, self.port + Self::GRPC_OFFSET)
    }

    /// The port that is `offset` from `http_port`, if there is one.
    pub fn grpc_port(http_port: u16, offset: i32) -> Option<u16> {
        let port = offset.checked_add(http_port.into())?;
        port.try_into().ok().filter(|port| *port != 0)
    }

    /// The host and the port on which a cluster's nodes talk.
    pub fn peer(&self) -> (&str, u16) {
        (&self.host, self.port + Self::PEER_OFFSET)
    }
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, Self::DEFAULT_PORT)
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        authority(self.http()).fmt(f)
    }
}

/// Writes a host and a port as in a URL. An IPv6 `host` is given without brackets, and gets them.
pub fn authority((host, port): (&str, u16)) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_as_people_write_them() {
        for (text, expected) in [
            ("127.0.0.1", Ok("127.0.0.1:8848")),
            (" Node-1.localhost : 80\r", Ok("node-1.localhost:80")),
            ("http://localhost:8844/", Ok("localhost:8844")),
            ("::1", Ok("[::1]:8848")),
            ("[0::1]", Ok("[::1]:8848")),
            ("[::1]:80", Ok("[::1]:80")),
            ("localhost:0", Err(EndpointError::Port)),
            ("localhost:65000", Err(EndpointError::Port)),
            ("localhost:http", Err(EndpointError::Port)),
            (":80", Err(EndpointError::Host)),
            ("a b", Err(EndpointError::Host)),
            ("https://localhost:8848", Err(EndpointError::Host)),
            ("http://localhost:8848/reg/x", Err(EndpointError::Path)),
            ("localhost/nacos", Err(EndpointError::Path)),
        ] {
            let read = text.parse::<Endpoint>().map(|endpoint| endpoint.to_string());
            assert_eq!(read, expected.map(String::from), "{text}");
        }
    }
}
