//! Decides who is shown the credentials that health checkers hold.

use http::Version;
use http::header::{FORWARDED, HOST, HeaderName, VIA};
use rollcall_wire::json::Secrets;

use super::Call;

impl Call<'_> {
    /// Whether the answer may show health checkers' credentials. They are shown to users who have
    /// logged in, and to callers on the node's own host.
    pub fn secrets(&self) -> Secrets {
        if self.identity.is_some() || self.is_from_own_host() && !self.may_be_proxied() {
            Secrets::Shown
        } else {
            Secrets::Hidden
        }
    }

    fn is_from_own_host(&self) -> bool {
        let peer = self.peer.to_canonical();
        peer.is_loopback() || self.context.address.host().parse() == Ok(peer)
    }

    /// Whether the request shows any sign of a proxy. A proxy on the node's host makes a remote
    /// caller look local. With its default settings, nginx's only sign is that it speaks HTTP/1.0.
    fn may_be_proxied(&self) -> bool {
        let own_port = self.context.address.http().1;
        let named_port = self.header(&HOST).and_then(|host| host.rsplit_once(':')?.1.parse().ok());
        self.context.acceptor.trusts(self.peer)
            || self.head.version != Version::HTTP_11
            || named_port.unwrap_or(80) != own_port
            || self.head.headers.keys().any(is_added_by_proxies)
    }
}

fn is_added_by_proxies(name: &HeaderName) -> bool {
    [FORWARDED, VIA].contains(name)
        || name == "x-real-ip"
        || name.as_str().starts_with("x-forwarded-")
}
