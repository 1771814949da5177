//! What a route takes, and how a request shows that it has it.

use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::StatusCode;
use http::header::{AUTHORIZATION, HeaderName};
use rollcall_core::history::Author;
use rollcall_model::{Action, Resource, User};

use super::{Call, Refusal};
use crate::auth::{Credentials, Denied, Identity, Need, TokenCache, permit};

const ACCESS_TOKEN: HeaderName = HeaderName::from_static("accesstoken");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Every route names one.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Open,
    /// Open even to a link on another site. It holds nothing of the registry.
    Page,
    /// Any user. The operation shows each only what is theirs.
    User,
    Admin,
    /// A user even with auth off, or a stranger could make accounts for when it is on.
    AnyAccount,
    /// An administrator, likewise.
    AdminAccount,
    /// The same, except with auth off in a cluster that has no accounts.
    AllData,
    Read(Scope),
    Write(Scope),
}

impl Access {
    /// Whether the route can read or change accounts.
    fn manages_accounts(self) -> bool {
        matches!(self, Self::AnyAccount | Self::AdminAccount | Self::AllData)
    }
}

/// What a request is about, by the same parameters that its operation reads.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Service,
    /// The service in `key`.
    Key,
    Group,
    Namespace,
    /// A namespace, or all if none is named.
    Namespaces,
    /// A service, or as the one before if none is named.
    Services,
}

impl Call<'_> {
    /// Returns who has made the request, if they may.
    pub async fn check(
        &self,
        access: Access,
        token_cache: &TokenCache,
    ) -> Result<Identity, Refusal> {
        let registry = self.registry;
        let params = &self.params;
        let needs_login = match access {
            Access::Open | Access::Page => false,
            Access::AnyAccount | Access::AdminAccount => true,
            Access::AllData if !registry.durable().accounts().is_empty() => true,
            _ => self.context.authenticator.is_on(),
        };
        if !needs_login {
            return Ok(None);
        }
        let identity = Some(self.identify(access, token_cache).await?);
        let (action, scope) = match access {
            Access::Open | Access::Page | Access::User | Access::AnyAccount => return Ok(identity),
            Access::Admin | Access::AdminAccount | Access::AllData => {
                return Ok(permit(registry, &identity, Need::Admin).map(|()| identity)?);
            }
            Access::Read(scope) => (Action::Read, scope),
            Access::Write(scope) => (Action::Write, scope),
        };
        let permit = |resource| permit(registry, &identity, Need::To(action, resource));
        let within = |namespace| Resource { namespace, ..Resource::default() };
        let (service, group);
        match scope {
            Scope::Services if params.service_if_any()?.is_none() => {
                permit(within(params.namespace_if_any()?))
            }
            Scope::Service | Scope::Services | Scope::Key => {
                service = if let Scope::Key = scope { params.key() } else { params.service() }?;
                permit((&service).into())
            }
            Scope::Group => {
                group = params.group()?;
                permit((&group).into())
            }
            Scope::Namespace => permit(within(Some(params.namespace()?))),
            Scope::Namespaces => permit(within(params.namespace_if_any()?)),
        }?;
        Ok(identity)
    }

    /// A request may show several credentials, as when a proxy adds a login of its own to the
    /// client's. The first that proves a user counts. If none does, the first says why.
    async fn identify(
        &self,
        access: Access,
        token_cache: &TokenCache,
    ) -> Result<Arc<User>, Denied> {
        let mut refusal = None;
        for credentials in self.credentials(access) {
            let from = || self.client_ip();
            let mut user = self
                .context
                .authenticator
                .identify(self.registry, token_cache, from, &credentials)
                .await;
            if user.is_ok() && access.manages_accounts() {
                user =
                    self.context.authenticator.check_current(self.registry, &credentials).and(user);
            }
            match user {
                Ok(user) => return Ok(user),
                Err(denied) => refusal = refusal.or(Some(denied)),
            }
        }
        Err(refusal.unwrap_or(Denied::UnknownUser))
    }

    /// Logs `refusal` if it is for want of a right, and not for a mistake in the request.
    pub(super) fn log_refusal(&self, access: Access, refusal: &Refusal) {
        let cause = match refusal {
            Refusal::Denied(denied) => denied.explanation(),
            other if other.code().0 == StatusCode::FORBIDDEN => &other.to_string(),
            _ => return,
        };
        let authenticator = &self.context.authenticator;
        let user = || self.credentials(access).find_map(|one| authenticator.claimed_user(&one));
        authenticator.log_refusal(self.client_ip(), cause, &user);
    }

    /// Tokens come before passwords, as in Nacos.
    fn credentials(&self, access: Access) -> impl Iterator<Item = Credentials<'_>> {
        let tokens = [
            self.authorization("bearer"),
            self.params.get("accessToken"),
            self.header(&ACCESS_TOKEN),
        ];
        // The account routes name another user with the same parameters as a login.
        let passwords: [fn(&Self) -> Credentials; 2] = if access.manages_accounts() {
            [Self::basic, Self::password]
        } else {
            [Self::password, Self::basic]
        };
        let tokens = tokens.into_iter().flatten().map(|token| Credentials::Token(token.as_bytes()));
        let passwords = passwords.into_iter().map(|read| read(self));
        tokens.chain(passwords).filter(|found| !matches!(found, Credentials::None))
    }

    /// What follows `scheme` in the `Authorization` header.
    fn authorization(&self, scheme: &str) -> Option<&str> {
        let line = self.header(&AUTHORIZATION).or_else(|| self.params.get("Authorization"))?;
        let (given, value) = line.split_once(' ')?;
        given.eq_ignore_ascii_case(scheme).then(|| value.trim())
    }

    fn basic(&self) -> Credentials<'_> {
        let read = || {
            let both = String::from_utf8(BASE64.decode(self.authorization("basic")?).ok()?).ok()?;
            let (user, password) = both.split_once(':')?;
            Some(Credentials::Password {
                user: user.to_owned().into(),
                password: password.to_owned().into(),
            })
        };
        read().unwrap_or(Credentials::None)
    }

    pub fn password(&self) -> Credentials<'_> {
        let field =
            |name| self.params.get(name).or_else(|| self.header(&HeaderName::from_static(name)));
        match (field("username"), field("password")) {
            (Some(user), Some(password)) => {
                Credentials::Password { user: user.into(), password: password.into() }
            }
            _ => Credentials::None,
        }
    }

    /// The address that the request came from, or that a trusted proxy vouches for.
    pub fn client_ip(&self) -> IpAddr {
        if !self.context.acceptor.trusts(self.peer) {
            return self.peer.to_canonical();
        }
        let lines = self
            .head
            .headers
            .get_all(FORWARDED_FOR)
            .into_iter()
            .map(|line| line.to_str().unwrap_or(""));
        self.context.acceptor.client_of(self.peer, lines.flat_map(|line| line.split(',')))
    }

    /// Who the history is to name.
    pub fn author(&self) -> Author {
        Author { ip: self.client_ip(), user: self.identity.as_ref().map(|user| user.name.clone()) }
    }

    /// `None` if it is blank.
    pub fn header(&self, name: &HeaderName) -> Option<&str> {
        str::from_utf8(self.head.headers.get(name)?.as_bytes())
            .ok()
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }
}
