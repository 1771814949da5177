//! Logs in, and keeps the token for all the clients that share the login.

use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::{Error, Params};

/// How long the old token is used after a renewal has failed, before the next try.
const RENEWAL_RETRY_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Login {
    /// The user's name and password.
    pub(super) form: Params,
    token: Mutex<Option<Token>>,
    /// Held during a login, so that calls that overlap share one.
    logging_in: tokio::sync::Mutex<()>,
}

struct Token {
    text: Bytes,
    renew_at: Instant,
}

/// A server's answer to a login.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LoginAnswer {
    access_token: String,
    /// The token's life in seconds.
    token_ttl: u32,
}

impl Login {
    pub(super) fn new(user: &str, password: &str) -> Self {
        let form = Params::default().with("username", user).with("password", password);
        Self { form, token: Mutex::new(None), logging_in: tokio::sync::Mutex::new(()) }
    }

    /// The latest token, even if it is due for renewal.
    pub(super) fn held_token(&self) -> Option<Bytes> {
        self.token.lock().as_ref().map(|token| token.text.clone())
    }

    /// The latest token, unless half of its life has passed.
    pub(super) fn fresh_token(&self) -> Option<Bytes> {
        let token = self.token.lock();
        let fresh = token.as_ref().filter(|token| Instant::now() < token.renew_at)?;
        Some(fresh.text.clone())
    }

    /// Drops a token that a server has refused, unless another call has already replaced it.
    pub(super) fn forget(&self, refused: &Bytes) {
        self.token.lock().take_if(|token| token.text == refused);
    }

    /// Gets a token by awaiting `log_in`, unless another call has just got one.
    ///
    /// If the login fails, a token that no server has refused stays in use. It may well be good:
    /// with `keepLogins`, tokens outlast a change of password.
    pub(super) async fn renew(
        &self,
        log_in: impl Future<Output = Result<LoginAnswer, Error>>,
    ) -> Result<Bytes, Error> {
        let _one_at_a_time = self.logging_in.lock().await;
        if let Some(token) = self.fresh_token() {
            return Ok(token);
        }
        let (text, renew_after) = match log_in.await {
            Ok(answer) => {
                let life = Duration::from_secs(answer.token_ttl.into());
                (answer.access_token.into(), life / 2)
            }
            Err(error) => {
                let Some(old) = self.held_token() else { return Err(error) };
                tracing::warn!(error = error.to_string(), "cannot renew the token");
                (old, RENEWAL_RETRY_WAIT)
            }
        };
        let renew_at = Instant::now() + renew_after;
        *self.token.lock() = Some(Token { text: text.clone(), renew_at });
        Ok(text)
    }
}
