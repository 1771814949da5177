//! Tokens: JWTs, signed with a secret key that only their user's record holds.
//!
//! A backup has no secret keys, or its reader could make tokens. But most SDKs never log in again
//! after a refusal, so their tokens must outlive a restore. Each token therefore carries a second,
//! Ed25519 signature as a claim, and a backup holds the public key for that.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use ring::{digest, hmac};
use rollcall_core::durable::Accounts;
use rollcall_model::User;
use rollcall_transport::auth::{Claims, Denied, Expiry};
use serde::{Deserialize, Serialize};

/// The JWT header `{"alg":"HS256"}`, in Base64. It is signed with the payload, and never parsed.
const HEADER: &str = "eyJhbGciOiJIUzI1NiJ9";
const TOKEN_BYTES_MAX: usize = 1024;
/// How many public keys a user keeps. A token stays valid through this many rounds of backup and
/// restore.
const PUBLIC_KEYS_MAX: usize = 4;

#[derive(Serialize, Deserialize)]
struct Payload {
    sub: String,
    /// The expiry by the system's clock. It is in seconds with a fraction, so that a token lasts
    /// exactly as long as the client was told.
    exp: f64,
    /// The expiry by the cluster's date, in milliseconds.
    #[serde(default)]
    end: Option<u64>,
    /// The [`password_version`] at the login.
    #[serde(default)]
    pwv: String,
    /// The Ed25519 signature of the claims above.
    #[serde(default)]
    sig: String,
}

impl Payload {
    fn expiry(&self) -> Expiry {
        let by_system_ms = (self.exp * 1000.0).round() as u64;
        Expiry { by_date_ms: self.end.unwrap_or(by_system_ms), by_system_ms }
    }

    /// Returns the text that the Ed25519 signature covers. A user's name has no colon, so no two
    /// payloads give the same text.
    fn signed_claims(&self) -> String {
        let Expiry { by_date_ms, by_system_ms } = self.expiry();
        format!("{}:{by_date_ms}:{by_system_ms}:{}", self.sub, self.pwv)
    }

    fn is_signed_by(&self, public_key: &[u8; 32]) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, public_key);
        let signature = BASE64.decode(&self.sig).unwrap_or_default();
        key.verify(self.signed_claims().as_bytes(), &signature).is_ok()
    }
}

pub(super) fn sign(user: &User, expiry: Expiry) -> Option<String> {
    let mut payload = Payload {
        sub: user.name.as_str().into(),
        exp: expiry.by_system_ms as f64 / 1000.0,
        end: Some(expiry.by_date_ms),
        pwv: password_version(user),
        sig: String::new(),
    };
    payload.sig = BASE64.encode(key_pair(user)?.sign(payload.signed_claims().as_bytes()));
    let signed = format!("{HEADER}.{}", BASE64.encode(serde_json::to_vec(&payload).ok()?));
    let signature = hmac::sign(&key(user)?, signed.as_bytes());
    Some(format!("{signed}.{}", BASE64.encode(signature)))
}

/// Checks a token's signatures, and returns its claims. The caller has to check the expiry.
pub(super) fn verify(token: &[u8], accounts: &Accounts) -> Result<Claims, Denied> {
    let claims = || {
        let (signed, payload, signature) = parse(token)?;
        let user = accounts.user(&payload.sub)?;
        let has_own_key = hmac::verify(&key(user)?, signed.as_bytes(), &signature).is_ok();
        let is_authentic =
            has_own_key || user.public_keys.iter().any(|key| payload.is_signed_by(key));
        is_authentic.then(|| Claims {
            user: user.clone(),
            expiry: payload.expiry(),
            has_current_password: has_own_key && payload.pwv == password_version(user),
        })
    };
    claims().ok_or(Denied::InvalidToken)
}

/// The user that a token names, whether or not it is valid.
pub(super) fn claimed_user(token: &[u8]) -> Option<String> {
    parse(token).map(|(_, payload, _)| payload.sub)
}

/// Takes the secret key out of `user`, and leaves a public one that can only verify its tokens.
pub(crate) fn prepare_for_backup(user: &mut User) {
    let public_key = key_pair(user).and_then(|pair| pair.public_key().as_ref().try_into().ok());
    user.token_key = None;
    user.public_keys.splice(..0, public_key);
    user.public_keys.truncate(PUBLIC_KEYS_MAX);
}

/// Splits a token into the text that its signature covers, its payload, and that signature.
fn parse(token: &[u8]) -> Option<(&str, Payload, Vec<u8>)> {
    let token = str::from_utf8(token).ok().filter(|token| token.len() <= TOKEN_BYTES_MAX)?;
    let (signed, signature) = token.rsplit_once('.')?;
    let (_, payload) = signed.split_once('.')?;
    let payload = serde_json::from_slice(&BASE64.decode(payload).ok()?).ok()?;
    Some((signed, payload, BASE64.decode(signature).ok()?))
}

/// Returns a short digest of the password's hash, which changes whenever the password is set. The
/// hash has a random salt, so the digest reveals nothing about the password.
fn password_version(user: &User) -> String {
    BASE64.encode(&digest::digest(&digest::SHA256, user.password_hash.as_bytes()).as_ref()[..9])
}

fn key(user: &User) -> Option<hmac::Key> {
    Some(hmac::Key::new(hmac::HMAC_SHA256, user.token_key.as_ref()?))
}

fn key_pair(user: &User) -> Option<Ed25519KeyPair> {
    let seed = hmac::sign(&key(user)?, b"Ed25519 seed");
    Ed25519KeyPair::from_seed_unchecked(seed.as_ref()).ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rollcall_core::durable::{Row, Tables};

    use super::*;

    const EXPIRY: Expiry =
        Expiry { by_date_ms: 1_800_000_300_123, by_system_ms: 1_800_000_000_123 };

    fn ann(key: u8) -> User {
        User::new("ann".to_owned().try_into().unwrap(), String::new(), [key; 32])
    }

    fn accounts(user: User) -> Arc<Accounts> {
        let mut tables = Tables::default();
        tables.put(Row::User(user)).unwrap();
        tables.take_changes().accounts.unwrap()
    }

    #[test]
    fn a_token_holds_to_the_millisecond_and_no_byte_of_it_can_change() {
        let accounts = accounts(ann(1));
        let token = sign(&ann(1), EXPIRY).unwrap().into_bytes();
        let claims = verify(&token, &accounts).unwrap();
        assert_eq!((claims.user.name.as_str(), claims.expiry), ("ann", EXPIRY));
        for index in 0..token.len() {
            let mut changed = token.clone();
            changed[index] ^= 1;
            assert!(verify(&changed, &accounts).is_err());
            assert!(verify(&token[..index], &accounts).is_err());
        }
        assert_eq!(verify(&token, &self::accounts(ann(2))).err(), Some(Denied::InvalidToken));
    }

    #[test]
    fn a_restored_user_keeps_its_tokens_and_their_claims_cannot_change() {
        let token = sign(&ann(1), EXPIRY).unwrap();
        let mut saved = ann(1);
        prepare_for_backup(&mut saved);
        assert_eq!(sign(&saved, EXPIRY), None);
        let restored = accounts(User { token_key: Some([2; 32]), ..saved });
        let claims = verify(token.as_bytes(), &restored).unwrap();
        assert_eq!((claims.expiry, claims.has_current_password), (EXPIRY, false));

        let (_, mut payload, _) = parse(token.as_bytes()).unwrap();
        payload.exp += 1.0;
        let longer = format!("{HEADER}.{}.", BASE64.encode(serde_json::to_vec(&payload).unwrap()));
        assert!(verify(longer.as_bytes(), &restored).is_err());
    }

    #[test]
    fn a_token_with_only_a_name_and_an_expiry_is_valid_but_not_current() {
        let signed = format!("{HEADER}.{}", BASE64.encode(r#"{"sub":"ann","exp":1.5}"#));
        let signature = BASE64.encode(hmac::sign(&key(&ann(1)).unwrap(), signed.as_bytes()));
        let claims = verify(format!("{signed}.{signature}").as_bytes(), &accounts(ann(1))).unwrap();
        assert_eq!((claims.expiry.by_date_ms, claims.has_current_password), (1500, false));
    }
}
