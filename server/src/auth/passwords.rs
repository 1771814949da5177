//! Hashes and verifies passwords with Argon2, off the event loop and one at a time.
//!
//! Whole fleets log in with one password, and the Node SDK sends it with every call. So the verdict
//! on each password is cached. The cache also keeps an app with an outdated password from locking
//! others out, because a wrong password counts as a guess only the first time it is seen.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc};
use hashbrown::HashMap;
use parking_lot::Mutex;
use ring::digest;
use rollcall_model::{Invalid, User};
use rollcall_transport::auth::Denied;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::throttle::Throttle;

const PASSWORD_BYTES_MAX: usize = 1024;
/// The limit on wrong passwords for one user from one address, as a burst and then one in each
/// interval.
const USER_GUESSES: (u32, Duration) = (10, Duration::from_secs(5));
/// The limit on wrong passwords from one address, for all users together.
const ADDRESS_GUESSES: (u32, Duration) = (60, Duration::from_secs(1));
/// A login that has waited this long for its turn at hashing is refused.
const HASHING_WAIT_MAX: Duration = Duration::from_secs(2);
/// When the cache has this many verdicts, the verdicts on wrong passwords are dropped.
const VERDICTS_MAX: usize = 50_000;

/// Allows one hash at a time, because each takes 19 MiB and some tens of milliseconds of a core.
static HASHING: Semaphore = Semaphore::const_new(1);

#[derive(Debug, thiserror::Error)]
pub enum PasswordError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("cannot hash the password, or make a key")]
    System,
}

/// Hashes a new password. White space at either end is ignored, as it is in every parameter.
pub(crate) async fn hash_password(password: &str) -> Result<String, PasswordError> {
    let password = password.trim().to_owned();
    match password.len() {
        0 => return Err(Invalid::Missing("password").into()),
        1..=PASSWORD_BYTES_MAX => {}
        _ => return Err(Invalid::TooLong { param: "password", max: PASSWORD_BYTES_MAX }.into()),
    }
    let _permit = HASHING.acquire().await;
    let hashing = spawn_blocking(move || Argon2::default().hash_password(password.as_bytes()));
    let Ok(Ok(hash)) = hashing.await else { return Err(PasswordError::System) };
    Ok(hash.to_string())
}

pub(crate) fn new_token_key() -> Result<[u8; 32], PasswordError> {
    let key = ring::rand::generate(&ring::rand::SystemRandom::new());
    key.map(ring::rand::Random::expose).map_err(|_| PasswordError::System)
}

#[derive(Debug)]
pub(super) struct Passwords(Arc<Mutex<State>>);

/// A client's address, and a hash of the user name that it tries to log in as.
type Guesser = (IpAddr, u64);

#[derive(Debug)]
struct State {
    /// Whether each attempt was right. The key is a digest of the name, the stored hash and the
    /// password, so a change of password makes the old verdicts unreachable.
    verdicts: HashMap<Box<[u8]>, bool>,
    by_user: Throttle<Guesser>,
    by_address: Throttle<IpAddr>,
    /// Limits how often each user changes their own password.
    changes: Throttle<String>,
}

impl Passwords {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            verdicts: HashMap::new(),
            by_user: Throttle::new(USER_GUESSES.0, USER_GUESSES.1),
            by_address: Throttle::new(ADDRESS_GUESSES.0, ADDRESS_GUESSES.1),
            changes: Throttle::new(USER_GUESSES.0, USER_GUESSES.1),
        })))
    }

    /// Checks `password`. `user` is the account called `name`, if there is one. The check takes as
    /// long without an account, so that its duration does not reveal which names exist.
    pub(super) async fn verify(
        &self,
        from: IpAddr,
        name: &str,
        user: Option<Arc<User>>,
        password: &str,
    ) -> Result<Arc<User>, Denied> {
        if name.len().max(password.len()) > PASSWORD_BYTES_MAX {
            return Err(Denied::UnknownUser);
        }
        let stored = user.as_ref().map_or("", |user| &user.password_hash);
        let attempt = format!("{}:{name}:{stored}:{password}", name.len());
        let attempt = digest::digest(&digest::SHA256, attempt.as_bytes());
        let guesser = (from, xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
        let verdict = match self.cached_verdict(guesser, attempt.as_ref())? {
            Some(verdict) => verdict,
            None => self.hash_and_compare(guesser, attempt.as_ref(), stored, password).await?,
        };
        user.filter(|_| verdict).ok_or(Denied::UnknownUser)
    }

    async fn hash_and_compare(
        &self,
        guesser: Guesser,
        attempt: &[u8],
        stored: &str,
        password: &str,
    ) -> Result<bool, Denied> {
        let permit = tokio::time::timeout(HASHING_WAIT_MAX, HASHING.acquire()).await;
        // While this login waited, those ahead of it may have tried the same password, or used up
        // the allowed guesses.
        if let Some(verdict) = self.cached_verdict(guesser, attempt)? {
            return Ok(verdict);
        }
        let permit = permit.map_err(|_| Denied::TooManyLogins)?;
        let state = self.0.clone();
        let attempt = Box::from(attempt);
        let stored = stored.to_owned();
        let password = password.to_owned();
        // The blocking task holds the permit and counts the guess, so both happen even if the
        // client hangs up.
        let comparing = spawn_blocking(move || {
            let _permit = permit;
            let is_right = is_right(&stored, &password);
            state.lock().note(guesser, attempt, is_right);
            is_right
        });
        Ok(comparing.await.unwrap_or(false))
    }

    /// Looks up the verdict on an earlier attempt. A client that has used up its guesses is refused
    /// even with the right password. Otherwise it could go on guessing at the speed of this lookup.
    fn cached_verdict(&self, guesser: Guesser, attempt: &[u8]) -> Result<Option<bool>, Denied> {
        let state = self.0.lock();
        let now = Instant::now();
        let is_allowed =
            state.by_user.allows(&guesser, now) && state.by_address.allows(&guesser.0, now);
        match state.verdicts.get(attempt).copied() {
            verdict if is_allowed => Ok(verdict),
            Some(true) => Err(Denied::LockedOut),
            _ => Err(Denied::TooManyLogins),
        }
    }

    /// Counts a change of the user's own password, or refuses it if there have been too many.
    pub(super) fn count_change(&self, name: &str) -> Result<(), Denied> {
        let changes = &mut self.0.lock().changes;
        let name = name.to_owned();
        let now = Instant::now();
        if !changes.allows(&name, now) {
            return Err(Denied::TooManyLogins);
        }
        changes.note_failure(name, now);
        Ok(())
    }
}

impl State {
    fn note(&mut self, guesser: Guesser, attempt: Box<[u8]>, is_right: bool) {
        if self.verdicts.len() >= VERDICTS_MAX {
            self.verdicts.retain(|_, is_right| *is_right);
        }
        self.verdicts.insert(attempt, is_right);
        if !is_right {
            self.by_user.note_failure(guesser, Instant::now());
            self.by_address.note_failure(guesser.0, Instant::now());
        }
    }
}

/// Without a valid `stored` hash, the password is hashed all the same, so that it takes as long.
fn is_right(stored: &str, password: &str) -> bool {
    match phc::PasswordHash::new(stored) {
        Ok(stored) => Argon2::default().verify_password(password.as_bytes(), &stored).is_ok(),
        Err(_) => Argon2::default().hash_password(password.as_bytes()).is_ok_and(|_| false),
    }
}
