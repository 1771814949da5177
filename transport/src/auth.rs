//! Authentication and authorization. Every transport asks the node's one [`Authenticator`] who a
//! request comes from, and asks [`permit`] whether that user may make it.

mod token_cache;

use std::borrow::Cow;
use std::fmt::Debug;
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use rollcall_core::Registry;
use rollcall_core::durable::Accounts;
use rollcall_model::{Action, Resource, User};
pub use token_cache::{Claims, Expiry, TokenCache};

/// Why a request is turned away, in Nacos's words where it has some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    /// The request has no credentials, an unknown user or a wrong password. All three get the same
    /// answer, so that nobody can find out which names exist.
    #[error("user not found!")]
    UnknownUser,
    /// The token is malformed or forged, or has ended with its user or password.
    #[error("token invalid!")]
    InvalidToken,
    /// The token is genuine, but its time is over.
    #[error("token expired!")]
    ExpiredToken,
    /// The user is known, but lacks the permission.
    #[error("authorization failed!")]
    Forbidden,
    /// The token is from before a new password or a restore. It is still good for everything but
    /// managing accounts.
    #[error(
        "this token is from before a new password or a restore, and cannot manage accounts; log in again"
    )]
    OutdatedToken,
    /// The limit on checks of passwords has been reached.
    #[error("too many logins; try again in a few seconds")]
    TooManyLogins,
    /// The password is right, but others at the client's address have been guessing passwords. The
    /// client is told the same as for [`TooManyLogins`](Self::TooManyLogins).
    #[error("{}", Self::TooManyLogins)]
    LockedOut,
}

impl Denied {
    /// The cause as the log gives it, which may say more than the client is told.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::UnknownUser => "no login, no such user or a wrong password",
            Self::InvalidToken => "the token is invalid, or has ended with its user or password",
            Self::ExpiredToken => "the token has expired",
            Self::Forbidden => "the user lacks the permission",
            Self::OutdatedToken => "the token is from before a new password or a restore",
            Self::TooManyLogins => "too many logins",
            Self::LockedOut => "others at this address have been guessing passwords",
        }
    }
}

/// What a request offers as proof of who has sent it.
pub enum Credentials<'a> {
    /// The request offers nothing.
    None,
    /// An access token from an earlier login.
    Token(&'a [u8]),
    /// A login that comes with the request itself.
    Password {
        /// The user's name.
        user: Cow<'a, str>,
        /// The password, in plain text.
        password: Cow<'a, str>,
    },
}

/// The permission that a request needs, beyond coming from a known user.
#[derive(Clone, Copy, Debug)]
pub enum Need<'a> {
    /// The user must be an administrator.
    Admin,
    /// The user must be allowed to read, or to write, this resource.
    To(Action, Resource<'a>),
}

/// The user who made a request. It is `None` if no login was asked for, as with auth off, and
/// [`permit`] then allows everything.
pub type Identity = Option<Arc<User>>;

/// Verifies tokens and passwords. Transports call [`identify`](#method.identify), which picks one.
pub trait Authenticator: Debug + Send + Sync + 'static {
    /// Whether clients must log in. Even with auth off, the account routes take a login.
    fn is_on(&self) -> bool;

    /// Checks a token's signature. The caller has to check [`Claims::expiry`].
    fn verify_token(&self, token: &[u8], accounts: &Accounts) -> Result<Claims, Denied>;

    /// Checks a password. `user` is the account that is called `name`, if there is one.
    fn verify_password<'a>(
        &'a self,
        client: IpAddr,
        name: &'a str,
        user: Option<Arc<User>>,
        password: &'a str,
    ) -> LocalBoxFuture<'a, Result<Arc<User>, Denied>>;

    /// The user's name as `credentials` give it. Nothing has verified it, so it is only for the
    /// log.
    fn claimed_user(&self, credentials: &Credentials) -> Option<String>;

    /// Logs that `client` was refused, at a limited rate. `user` gives the name for the log, and is
    /// called only if a line is written.
    fn log_refusal(&self, client: IpAddr, cause: &str, user: &dyn Fn() -> Option<String>);
}

impl dyn Authenticator {
    /// The user that `credentials` prove, whether or not auth is on. `client` gives the client's
    /// address, which only the check of a password needs.
    pub async fn identify(
        &self,
        registry: &Registry,
        token_cache: &TokenCache,
        client: impl FnOnce() -> IpAddr,
        credentials: &Credentials<'_>,
    ) -> Result<Arc<User>, Denied> {
        match credentials {
            Credentials::None => Err(Denied::UnknownUser),
            Credentials::Token(token) => token_cache.verify(self, registry, token),
            Credentials::Password { user: name, password } => {
                let name = name.trim();
                let user = registry.durable().accounts().user(name).cloned();
                self.verify_password(client(), name, user, password.trim()).await
            }
        }
    }

    /// Refuses a token that `keepLogins` or a restore has carried past a change of password.
    /// Whoever has stolen such a token must not be able to take the account over.
    pub fn check_current(
        &self,
        registry: &Registry,
        credentials: &Credentials,
    ) -> Result<(), Denied> {
        let Credentials::Token(token) = credentials else { return Ok(()) };
        let claims = self.verify_token(token, &registry.durable().accounts())?;
        claims.has_current_password.then_some(()).ok_or(Denied::OutdatedToken)
    }
}

/// Checks that `identity` has the permission `need`. All transports use this one check. It reads
/// the current accounts, so a change of permissions also applies to tokens that were issued
/// earlier.
pub fn permit(registry: &Registry, identity: &Identity, need: Need) -> Result<(), Denied> {
    let Some(user) = identity else { return Ok(()) };
    let accounts = registry.durable().accounts();
    let is_allowed = match need {
        Need::Admin => accounts.is_admin(user),
        Need::To(action, resource) => accounts.allows(user, action, resource),
    };
    is_allowed.then_some(()).ok_or(Denied::Forbidden)
}

/// Prints only the kind of credentials, so that no token or password can reach a log.
impl Debug for Credentials<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Token(_) => "Token",
            Self::Password { .. } => "Password",
        })
    }
}
