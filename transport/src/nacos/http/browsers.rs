//! Keeps the pages of other sites from calling the API through their reader's browser.

use std::net::IpAddr;

use http::header::{HOST, HeaderName, ORIGIN, USER_AGENT};
use rollcall_wire::Endpoint;

use super::access::Access;
use super::{Call, Refusal};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
/// The console sends this header. A browser lets a page of another site add it only if the server
/// agrees in a CORS preflight, and Rollcall never agrees.
const CONSOLE: HeaderName = HeaderName::from_static("x-rollcall-console");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

impl Call<'_> {
    /// Refuses what a browser sends for a page of another site. With auth off, such a page could
    /// otherwise change a registry that only its reader can reach.
    pub(super) fn check_site(&self, access: Access) -> Result<(), Refusal> {
        match access {
            Access::Page => Ok(()),
            _ if self.is_cross_site() => Err(Refusal::CrossSite),
            _ if self.is_rebound() => Err(Refusal::Rebound),
            _ => Ok(()),
        }
    }

    /// Detects DNS rebinding: a browser on this host calls by a name that another site could have
    /// pointed at the loopback address.
    fn is_rebound(&self) -> bool {
        let is_browser = || {
            let agent = self.head.headers.get(USER_AGENT);
            self.header(&ORIGIN).is_some()
                || agent.is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"))
        };
        let is_own = |host: Endpoint| {
            let host = host.host();
            host.parse::<IpAddr>().is_ok()
                || host.rsplit('.').next() == Some("localhost")
                || host == self.context.address.host()
        };
        !self.context.authenticator.is_on()
            && self.peer.to_canonical().is_loopback()
            && is_browser()
            && !self.context.acceptor.trusts(self.peer)
            && !self.header(&HOST).is_none_or(|host| {
                let host = host
                    .rsplit_once(':')
                    .filter(|(_, port)| !port.ends_with(']'))
                    .map_or(host, |(host, _)| host);
                host.parse().is_ok_and(is_own)
            })
    }

    fn is_cross_site(&self) -> bool {
        match (self.header(&FETCH_SITE), self.header(&ORIGIN)) {
            (Some(site), _) => !matches!(site, "same-origin" | "none"),
            (None, None) => false,
            // Over plain HTTP a browser sends no `Sec-Fetch-Site`, and a proxy may have replaced
            // the `Host` that `Origin` would be compared with.
            (None, Some(_)) if self.header(&CONSOLE).is_some() => false,
            (None, Some(origin)) => {
                let host = origin.split_once("://").map(|(_, host)| host);
                host.is_none()
                    || ![&HOST, &FORWARDED_HOST].iter().any(|name| self.header(name) == host)
            }
        }
    }
}
