//! Who a request comes from, and whether they may make it. Every transport asks the node's one
//! [`Authenticator`] for the first, and [`permit`] for the second.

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
    /// Also for a wrong password, so that names cannot be tried out.
    #[error("user not found!")]
    UnknownUser,
    #[error("token invalid!")]
    InvalidToken,
    #[error("token expired!")]
    ExpiredToken,
    #[error("authorization failed!")]
    Forbidden,
    #[error(
        "this token is from before a new password or a restore, and cannot manage accounts; log in again"
    )]
    OutdatedToken,
    #[error("too many logins; try again in a few seconds")]
    TooManyLogins,
    /// The same to the client, whose password is right: others at its address have been guessing.
    #[error("{}", Self::TooManyLogins)]
    LockedOut,
}

impl Denied {
    /// For the log, which may say more than the client is told.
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

/// What a request shows for itself.
pub enum Credentials<'a> {
    None,
    Token(&'a [u8]),
    Password { user: Cow<'a, str>, password: Cow<'a, str> },
}

/// What a request takes, beyond a known user.
#[derive(Clone, Copy, Debug)]
pub enum Need<'a> {
    Admin,
    To(Action, Resource<'a>),
}

/// Who made a request. With auth off nobody is asked, and `None` may do anything.
pub type Identity = Option<Arc<User>>;

/// Verifies tokens and passwords. Transports call [`identify`](#method.identify), which picks one.
pub trait Authenticator: Debug + Send + Sync + 'static {
    /// Whether clients must log in. Even with auth off, the account routes take a login.
    fn is_on(&self) -> bool;

    /// Checks a token's signature, but not its time.
    fn verify_token(&self, token: &[u8], accounts: &Accounts) -> Result<Claims, Denied>;

    /// Checks a password. `user` is the account that is called `name`, if there is one.
    fn verify_password<'a>(
        &'a self,
        client: IpAddr,
        name: &'a str,
        user: Option<Arc<User>>,
        password: &'a str,
    ) -> LocalBoxFuture<'a, Result<Arc<User>, Denied>>;

    /// The name that `credentials` give, which nothing has verified.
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

    /// Refuses a token that `keepLogins` or a restore has carried past a change of password. Whoever
    /// has stolen such a token must not be able to take the account over.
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

/// The one check of what a user may do. It looks at the accounts as they are now.
pub fn permit(registry: &Registry, identity: &Identity, need: Need) -> Result<(), Denied> {
    let Some(user) = identity else { return Ok(()) };
    let accounts = registry.durable().accounts();
    let is_allowed = match need {
        Need::Admin => accounts.is_admin(user),
        Need::To(action, resource) => accounts.allows(user, action, resource),
    };
    is_allowed.then_some(()).ok_or(Denied::Forbidden)
}

/// Names the kind and leaves out the secret, so that no log can have it.
impl Debug for Credentials<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Token(_) => "Token",
            Self::Password { .. } => "Password",
        })
    }
}
