//! Who may use a route, and how a request's credentials are read and checked.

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

/// Who may use a route. With auth off anyone may, unless the variant says otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// Anyone, without a login. A browser's request for a page of another site is still refused.
    Open,
    /// Anyone, even by a link on another site. This is for pages that hold no data of the registry.
    Page,
    /// Any user. The operation itself has to show each user only what that user may see.
    User,
    /// An administrator.
    Admin,
    /// Any user, who must log in even with auth off. Otherwise a stranger could make accounts for
    /// use when auth is on.
    AnyAccount,
    /// An administrator, who must log in even with auth off.
    AdminAccount,
    /// An administrator, who must log in unless auth is off and the cluster has no accounts. This
    /// is for routes whose data includes the accounts.
    AllData,
    /// A user who may read what the request is about.
    Read(Scope),
    /// A user who may write what the request is about.
    Write(Scope),
}

impl Access {
    /// Whether the route can read or change accounts.
    fn manages_accounts(self) -> bool {
        matches!(self, Self::AnyAccount | Self::AdminAccount | Self::AllData)
    }
}

/// What a request is about. The check reads it from the same parameters as the operation does.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    /// The service in `namespaceId`, `groupName` and `serviceName`.
    Service,
    /// The service in `key`.
    Key,
    /// The group in `namespaceId` and `groupName`.
    Group,
    /// The namespace in `namespaceId`, which is `public` by default.
    Namespace,
    /// The namespace in `namespaceId`, or all namespaces if the request names none.
    Namespaces,
    /// The service that the request names. Without one, this is [`Namespaces`](Self::Namespaces).
    Services,
}

impl Call<'_> {
    /// Checks that the sender has `access`, and returns the user. The result is `None` if the route
    /// needs no login.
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

    /// Finds the request's user. A request may have several credentials, as when a proxy adds its
    /// own login to the client's. The first that proves a user counts. If none does, the error is
    /// that of the first.
    async fn identify(
        &self,
        access: Access,
        token_cache: &TokenCache,
    ) -> Result<Arc<User>, Denied> {
        let mut refusal = None;
        for credentials in self.credentials(access) {
            let from = || self.client_ip();
            let authenticator = &self.context.authenticator;
            let mut user =
                authenticator.identify(self.registry, token_cache, from, &credentials).await;
            if user.is_ok() && access.manages_accounts() {
                user = authenticator.check_current(self.registry, &credentials).and(user);
            }
            match user {
                Ok(user) => return Ok(user),
                Err(denied) => refusal = refusal.or(Some(denied)),
            }
        }
        Err(refusal.unwrap_or(Denied::UnknownUser))
    }

    /// Logs `refusal` if its cause is a missing login or permission. Mistakes in a request are not
    /// logged.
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

    /// All credentials of the request, in the order in which they are tried. Tokens come before
    /// passwords, as in Nacos.
    fn credentials(&self, access: Access) -> impl Iterator<Item = Credentials<'_>> {
        let tokens = [
            self.authorization("bearer"),
            self.params.get("accessToken"),
            self.header(&ACCESS_TOKEN),
        ];
        // On the account routes, `username` and `password` may describe the account to be changed.
        // So there, Basic authentication is tried first.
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

    /// The `username` and `password` in the request's parameters or headers, if it has both.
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

    /// The client's address. If the request comes from a trusted proxy, it is read from
    /// `X-Forwarded-For`.
    pub fn client_ip(&self) -> IpAddr {
        if !self.context.acceptor.trusts(self.peer) {
            return self.peer.to_canonical();
        }
        let lines = self.head.headers.get_all(FORWARDED_FOR);
        let lines = lines.into_iter().map(|line| line.to_str().unwrap_or(""));
        self.context.acceptor.client_of(self.peer, lines.flat_map(|line| line.split(',')))
    }

    /// The address and user that the history records for a change that this request makes.
    pub fn author(&self) -> Author {
        Author { ip: self.client_ip(), user: self.identity.as_ref().map(|user| user.name.clone()) }
    }

    /// The trimmed value of a header. Returns `None` if it is missing, blank or not UTF-8.
    pub fn header(&self, name: &HeaderName) -> Option<&str> {
        str::from_utf8(self.head.headers.get(name)?.as_bytes())
            .ok()
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }
}
