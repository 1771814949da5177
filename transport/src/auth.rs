//! Who a request comes from, and whether they may make it. Every transport asks the one [`Authenticator`].

mod passwords;
mod refusal_log;
mod throttle;
mod token;

use std::borrow::Cow;
use std::cell::RefCell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use passwords::Passwords;
pub use passwords::{PasswordError, hash_password, new_token_key};
use refusal_log::RefusalLog;
use rollcall_core::Registry;
use rollcall_model::{Action, Resource, User};
pub use token::prepare_for_backup;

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
    pub(crate) fn explanation(self) -> &'static str {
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
pub(crate) enum Credentials<'a> {
    None,
    Token(&'a [u8]),
    Password { user: Cow<'a, str>, password: Cow<'a, str> },
}

impl Credentials<'_> {
    /// The name that they give, which nothing has verified.
    pub(crate) fn claimed_user(&self) -> Option<String> {
        match self {
            Self::None => None,
            Self::Token(token) => token::claimed_user(token),
            Self::Password { user, .. } => Some(user.trim().into()),
        }
    }

    /// Refuses a token that `keepLogins` or a restore has carried past a change of password. Whoever
    /// has stolen such a token must not be able to take the account over.
    pub(crate) fn check_current(&self, registry: &Registry) -> Result<(), Denied> {
        let Self::Token(token) = self else { return Ok(()) };
        let claims = token::verify(token, &registry.durable().accounts())?;
        claims.has_current_password.then_some(()).ok_or(Denied::OutdatedToken)
    }
}

/// What a request takes, beyond a known user.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need<'a> {
    Admin,
    To(Action, Resource<'a>),
}

/// Who made a request. With auth off nobody is asked, and `None` may do anything.
pub(crate) type Identity = Option<Arc<User>>;

/// One connection. It shows the same token over and over, which is verified only once.
#[derive(Debug, Default)]
pub(crate) struct TokenCache(RefCell<Option<(Box<[u8]>, token::Claims)>>);

#[derive(Debug)]
pub struct Authenticator {
    is_on: bool,
    token_life: Duration,
    passwords: Passwords,
    refusals: RefusalLog,
}

impl Authenticator {
    pub fn new(is_on: bool, token_life: Duration) -> Self {
        Self { is_on, token_life, passwords: Passwords::new(), refusals: RefusalLog::new() }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub(crate) fn token_life(&self) -> Duration {
        self.token_life
    }

    /// The user that `credentials` prove, whether or not auth is on. `from` is the client.
    pub(crate) async fn identify(
        &self,
        registry: &Registry,
        token_cache: &TokenCache,
        from: impl FnOnce() -> IpAddr,
        credentials: &Credentials<'_>,
    ) -> Result<Arc<User>, Denied> {
        match credentials {
            Credentials::None => Err(Denied::UnknownUser),
            Credentials::Token(token) => token_cache.verify(registry, token),
            Credentials::Password { user, password } => {
                let known = registry.durable().accounts().user(user.trim()).cloned();
                Box::pin(self.passwords.verify(from(), user.trim(), known, password.trim())).await
            }
        }
    }

    /// Logs that `client` was refused, unless it or others have been too often of late.
    pub(crate) fn log_refusal(
        &self,
        client: IpAddr,
        cause: &str,
        user: impl FnOnce() -> Option<String>,
    ) {
        self.refusals.note(client, cause, user);
    }

    /// Limits how often `user` sets its own password, as each takes the one turn at hashing.
    pub(crate) fn count_new_password(&self, user: &User) -> Result<(), Denied> {
        self.passwords.count_change(user.name.as_str())
    }

    /// A token for `user`, which every node takes until its life is over.
    pub(crate) fn issue(&self, registry: &Registry, user: &User) -> Result<String, Denied> {
        token::sign(user, token::Expiry::after(self.token_life, registry.clock()))
            .ok_or(Denied::UnknownUser)
    }
}

/// The one check of what a user may do. It looks at the accounts as they are now.
pub(crate) fn permit(registry: &Registry, identity: &Identity, need: Need) -> Result<(), Denied> {
    let Some(user) = identity else { return Ok(()) };
    let accounts = registry.durable().accounts();
    let is_allowed = match need {
        Need::Admin => accounts.is_admin(user),
        Need::To(action, resource) => accounts.allows(user, action, resource),
    };
    is_allowed.then_some(()).ok_or(Denied::Forbidden)
}

impl TokenCache {
    fn verify(&self, registry: &Registry, token: &[u8]) -> Result<Arc<User>, Denied> {
        let (mut last, accounts) = (self.0.borrow_mut(), registry.durable().accounts());
        let claims = match &mut *last {
            Some((known, claims)) if is_same(known, token) && accounts.has(&claims.user) => claims,
            last => &mut last.insert((token.into(), token::verify(token, &accounts)?)).1,
        };
        let is_live = !claims.expiry.has_passed(registry.clock());
        is_live.then(|| claims.user.clone()).ok_or(Denied::ExpiredToken)
    }
}

/// Takes as long wherever they differ, since a proxy's connection carries many clients' tokens.
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
}
