//! What a verified token proves, and a connection's memory of its last token.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use rollcall_core::Registry;
use rollcall_core::runtime::Clock;
use rollcall_model::User;

use super::{Authenticator, Denied};

/// When a token ends, in milliseconds since 1970. It is valid while either time is still to come.
///
/// There are two times because either clock can jump. The cluster's date ignores steps of the
/// system's clock, but leaps if a machine boots alone with a clock that is ahead. The system's
/// clock ignores that leap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// The end by the cluster's date.
    pub by_date_ms: u64,
    /// The end by the system's clock.
    pub by_system_ms: u64,
}

impl Expiry {
    /// The expiry of a token that is issued now and lasts for `life`.
    pub fn after(life: Duration, clock: &Clock) -> Self {
        let by_date_us = (clock.now() + life).epoch_us;
        // A system clock that has stepped ahead must not make the token last longer.
        let by_system_us = clock.to_system_us(by_date_us).min(by_date_us);
        Self { by_date_ms: by_date_us / 1000, by_system_ms: by_system_us / 1000 }
    }

    /// Whether both clocks say that the token has ended.
    pub fn has_passed(self, clock: &Clock) -> bool {
        let now = clock.now();
        now.epoch_ms() >= self.by_date_ms
            && clock.to_system_us(now.epoch_us) / 1000 >= self.by_system_ms
    }
}

/// What a token proves.
#[derive(Debug)]
pub struct Claims {
    /// The user to whom the token was issued.
    pub user: Arc<User>,
    /// When the token ends.
    pub expiry: Expiry,
    /// Whether the user's password is still the one with which the token was got. After a restore
    /// that is not known, as the backup has brought an old password back.
    pub has_current_password: bool,
}

/// The last token of one connection. A client shows the same token with every request, and this
/// saves verifying its signature each time.
#[derive(Debug, Default)]
pub struct TokenCache(RefCell<Option<(Box<[u8]>, Claims)>>);

impl TokenCache {
    pub(super) fn verify(
        &self,
        authenticator: &dyn Authenticator,
        registry: &Registry,
        token: &[u8],
    ) -> Result<Arc<User>, Denied> {
        let mut last = self.0.borrow_mut();
        let accounts = registry.durable().accounts();
        let claims = match &mut *last {
            Some((known, claims)) if is_same(known, token) && accounts.has(&claims.user) => claims,
            last => {
                let verified = authenticator.verify_token(token, &accounts)?;
                let (_, claims) = last.insert((token.into(), verified));
                claims
            }
        };
        let is_live = !claims.expiry.has_passed(registry.clock());
        is_live.then(|| claims.user.clone()).ok_or(Denied::ExpiredToken)
    }
}

/// Compares two tokens in constant time. A proxy's connection carries many clients' tokens, and one
/// client must not learn another's from how long the comparison takes.
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
}
