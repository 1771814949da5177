//! Creates the administrator's account when a node starts, so that no caller of the API can ever
//! claim it first.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rollcall_core::durable::{AccountEdit, Write};
use rollcall_core::runtime::Durable;
use rollcall_model::{ADMIN, User};

use super::NodeError;
use crate::auth::{hash_password, new_token_key};
use crate::disk::files::create_private;

const PASSWORD_FILE: &str = "admin-password";
const RETRY_WAIT: Duration = Duration::from_millis(250);

/// The operator's settings for the administrator's account.
pub(crate) struct Administrator {
    /// If this is `None`, a random password is written to the data directory.
    pub(crate) password: Option<String>,
    /// Whether the password replaces that of an account that exists, whose tokens then end.
    pub(crate) is_reset: bool,
}

impl Administrator {
    /// Completes when the account exists, whichever node has made it. That takes a quorum.
    pub(crate) async fn ensure(self, durable: &Durable, data_dir: &Path) -> Result<(), NodeError> {
        let stored_hash = || durable.accounts().user(ADMIN).map(|user| user.password_hash.clone());
        if stored_hash().is_some() && !self.is_reset {
            return Ok(());
        }
        let (password, file) = match self.password {
            Some(password) => (password, None),
            None => generate(data_dir).map(|(password, file)| (password, Some(file)))?,
        };
        let user = ADMIN.to_owned().try_into()?;
        let password_hash = hash_password(&password).await?;
        let administrator = User::new(user, password_hash.clone(), new_token_key()?);
        loop {
            let edit = match stored_hash() {
                Some(hash) if hash == password_hash => break,
                // Another node has created the account first, so this node's password is unused.
                Some(_) if !self.is_reset => return Ok(file.map_or(Ok(()), std::fs::remove_file)?),
                Some(_) => AccountEdit::ResetUser(administrator.clone()),
                None => AccountEdit::CreateUser(administrator.clone()),
            };
            if durable.commit(Write::Account(edit)).await.is_err() {
                tokio::time::sleep(RETRY_WAIT).await;
            }
        }
        match file {
            Some(file) => {
                tracing::info!(user = ADMIN, ?file, "the administrator's password is in a file")
            }
            None => {
                tracing::info!(user = ADMIN, "the administrator has the password that was given")
            }
        }
        Ok(())
    }
}

/// Makes a random password and syncs it to a file, so that a crash cannot leave an account whose
/// password nobody knows.
fn generate(data_dir: &Path) -> Result<(String, PathBuf), NodeError> {
    let path = data_dir.join(PASSWORD_FILE);
    let password =
        String::from_iter(new_token_key()?[..16].iter().map(|byte| format!("{byte:02x}")));
    let written = || -> io::Result<()> {
        let mut file = create_private(&path)?;
        writeln!(file, "{password}")?;
        file.sync_all()
    };
    written().map_err(|source| NodeError::File { path: path.clone(), source })?;
    Ok((password, path))
}
