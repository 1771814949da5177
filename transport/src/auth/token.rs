//! Tokens: JWTs with `sub` and `exp`, signed with a key that only their user's record holds.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use rollcall_core::durable::Accounts;
use rollcall_core::model::User;
use serde::{Deserialize, Serialize};

use super::Denied;

/// `{"alg":"HS256"}`. It is signed with the rest, and never read.
const HEADER: &str = "eyJhbGciOiJIUzI1NiJ9";
const TOKEN_BYTES_MAX: usize = 1024;

/// What a token proves.
#[derive(Debug)]
pub(super) struct Claims {
    pub(super) user: Arc<User>,
    pub(super) expires_ms: u64,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    sub: String,
    /// In seconds, with a fraction, so that a token lasts exactly as long as it is said to.
    exp: f64,
}

pub(super) fn sign(user: &User, expires_ms: u64) -> Option<String> {
    let payload = Payload { sub: user.name.as_str().into(), exp: expires_ms as f64 / 1000.0 };
    let signed = format!("{HEADER}.{}", BASE64.encode(serde_json::to_vec(&payload).ok()?));
    Some(format!("{signed}.{}", BASE64.encode(hmac::sign(&key(user)?, signed.as_bytes()))))
}

/// It does not look at the time.
pub(super) fn verify(token: &[u8], accounts: &Accounts) -> Result<Claims, Denied> {
    let claims = || {
        let token = str::from_utf8(token).ok().filter(|token| token.len() <= TOKEN_BYTES_MAX)?;
        let (signed, signature) = token.rsplit_once('.')?;
        let payload: Payload =
            serde_json::from_slice(&BASE64.decode(signed.split_once('.')?.1).ok()?).ok()?;
        let user = accounts.user(&payload.sub)?;
        hmac::verify(&key(user)?, signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        Some(Claims { user: user.clone(), expires_ms: (payload.exp * 1000.0).round() as u64 })
    };
    claims().ok_or(Denied::InvalidToken)
}

fn key(user: &User) -> Option<hmac::Key> {
    Some(hmac::Key::new(hmac::HMAC_SHA256, user.token_key.as_ref()?))
}

#[cfg(test)]
mod tests {
    use rollcall_core::durable::{Row, Tables};

    use super::*;

    fn accounts(key: u8) -> Arc<Accounts> {
        let mut tables = Tables::default();
        for (name, key) in [("ann", key), ("bob", 9)] {
            let name = name.to_owned().try_into().unwrap();
            let user = User { name, password_hash: String::new(), token_key: Some([key; 32]) };
            tables.put(Row::User(user)).unwrap();
        }
        tables.take_changes().accounts.unwrap()
    }

    #[test]
    fn a_token_holds_to_the_millisecond_and_no_byte_of_it_can_change() {
        let accounts = accounts(1);
        let token = sign(accounts.user("ann").unwrap(), 1_800_000_000_123).unwrap().into_bytes();
        let claims = verify(&token, &accounts).unwrap();
        assert_eq!((claims.user.name.as_str(), claims.expires_ms), ("ann", 1_800_000_000_123));
        for index in 0..token.len() {
            let mut changed = token.clone();
            changed[index] ^= 1;
            assert!(
                verify(&changed, &accounts).is_err() && verify(&token[..index], &accounts).is_err()
            );
        }
        assert_eq!(verify(&token, &self::accounts(2)).err(), Some(Denied::InvalidToken));
    }
}
