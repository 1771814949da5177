//! Logins: passwords, tokens, and the routes that manage accounts.

mod accounts;
mod passwords;
mod refusal_log;
mod routes;
mod throttle;
mod token;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use passwords::Passwords;
pub(crate) use passwords::{PasswordError, hash_password, new_token_key};
use refusal_log::RefusalLog;
use rollcall_core::Registry;
use rollcall_core::durable::Accounts;
use rollcall_model::User;
use rollcall_transport::auth::{Authenticator, Claims, Credentials, Denied, Expiry};
pub(crate) use routes::OPERATIONS;
pub(crate) use token::prepare_for_backup;

/// Authenticates clients against the cluster's own accounts.
#[derive(Debug)]
pub(crate) struct Logins {
    is_on: bool,
    token_life: Duration,
    passwords: Passwords,
    refusals: RefusalLog,
}

impl Logins {
    pub(crate) fn new(is_on: bool, token_life: Duration) -> Self {
        Self { is_on, token_life, passwords: Passwords::new(), refusals: RefusalLog::new() }
    }

    /// Makes a token for `user`, which every node accepts until it expires.
    fn issue(&self, registry: &Registry, user: &User) -> Result<String, Denied> {
        let expiry = Expiry::after(self.token_life, registry.clock());
        token::sign(user, expiry).ok_or(Denied::UnknownUser)
    }
}

impl Authenticator for Logins {
    fn is_on(&self) -> bool {
        self.is_on
    }

    fn verify_token(&self, token: &[u8], accounts: &Accounts) -> Result<Claims, Denied> {
        token::verify(token, accounts)
    }

    fn verify_password<'a>(
        &'a self,
        client: IpAddr,
        name: &'a str,
        user: Option<Arc<User>>,
        password: &'a str,
    ) -> LocalBoxFuture<'a, Result<Arc<User>, Denied>> {
        Box::pin(self.passwords.verify(client, name, user, password))
    }

    fn claimed_user(&self, credentials: &Credentials) -> Option<String> {
        match credentials {
            Credentials::None => None,
            Credentials::Token(token) => token::claimed_user(token),
            Credentials::Password { user, .. } => Some(user.trim().into()),
        }
    }

    fn log_refusal(&self, client: IpAddr, cause: &str, user: &dyn Fn() -> Option<String>) {
        self.refusals.note(client, cause, user);
    }
}
