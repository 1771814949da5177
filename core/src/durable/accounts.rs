//! All users, roles and permissions, and the rules by which they change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rollcall_model::{ADMIN, ADMIN_ROLE, AccountName, Action, Permission, Resource, User};
use serde::{Deserialize, Serialize};

use super::write::check_room;
use super::{Rejection, Row, Verdict};

const USERS_MAX: usize = 10_000;
const ROLES_PER_USER_MAX: usize = 1_000;
const PERMISSIONS_PER_ROLE_MAX: usize = 1_000;

/// A change to users, roles or permissions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountEdit {
    CreateUser(User),
    /// Changes a user's password. The user's tokens stay valid, but can no longer manage accounts.
    SetPassword {
        user: AccountName,
        password_hash: PasswordHash,
    },
    /// Replaces the password and the token key of an existing user, which invalidates its tokens.
    ResetUser(User),
    DeleteUser(AccountName),
    AddRole {
        role: AccountName,
        user: AccountName,
    },
    /// Takes the role from `user`. With no `user`, takes it from all users and deletes its
    /// permissions.
    DeleteRole {
        role: AccountName,
        user: Option<AccountName>,
    },
    AddPermission(Permission),
    DeletePermission(Permission),
}

/// A password's hash, as a PHC string. `Debug` leaves it out.
#[derive(Clone, Serialize, Deserialize)]
pub struct PasswordHash(pub String);

impl std::fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Accounts {
    users: BTreeMap<AccountName, Account>,
    /// The permissions of each role.
    permissions: BTreeMap<AccountName, Arc<Vec<Permission>>>,
}

#[derive(Clone, Debug)]
struct Account {
    user: Arc<User>,
    roles: Arc<BTreeSet<AccountName>>,
}

impl Accounts {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty()
    }

    pub fn user(&self, name: &str) -> Option<&Arc<User>> {
        Some(&self.users.get(name)?.user)
    }

    /// Whether `user` still exists. A user that was deleted and created again under the same name
    /// has another token key, and does not count.
    pub fn has(&self, user: &User) -> bool {
        self.account(user).is_some()
    }

    pub fn is_admin(&self, user: &User) -> bool {
        self.account(user).is_some_and(Account::is_admin)
    }

    pub fn allows(&self, user: &User, action: Action, resource: Resource) -> bool {
        self.any_permission(user, |permission| permission.allows(action, resource))
    }

    /// Whether `user` may do anything at all in `namespace`.
    pub fn reaches(&self, user: &User, namespace: &str) -> bool {
        self.any_permission(user, |permission| permission.concerns(namespace))
    }

    pub fn user_names(&self) -> impl Iterator<Item = &str> {
        self.users.keys().map(AccountName::as_str)
    }

    /// Yields a pair of role and user for each role that a user has.
    pub fn roles(&self) -> impl Iterator<Item = (&str, &str)> {
        let given = self.users.iter().flat_map(|(user, account)| {
            account.roles.iter().map(|role| (role.as_str(), user.as_str()))
        });
        self.user(ADMIN).map(|_| (ADMIN_ROLE, ADMIN)).into_iter().chain(given)
    }

    pub fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.permissions.values().flat_map(|permissions| permissions.iter())
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row> {
        let users = self.users.iter().flat_map(|(name, Account { user, roles })| {
            let role = |role: &AccountName| Row::Role { role: role.clone(), user: name.clone() };
            [Row::User(User::clone(user))].into_iter().chain(roles.iter().map(role))
        });
        users.chain(self.permissions().cloned().map(Row::Permission))
    }

    pub(super) fn apply(&mut self, edit: AccountEdit) -> Verdict {
        match edit {
            AccountEdit::CreateUser(user) if self.users.contains_key(&user.name) => {
                return Err(Rejection::UserExists(user.name.as_str().into()));
            }
            AccountEdit::CreateUser(user) => self.put_user(user)?,
            AccountEdit::SetPassword { user, password_hash } => {
                Arc::make_mut(&mut self.account_mut(&user)?.user).password_hash = password_hash.0;
            }
            AccountEdit::ResetUser(user) => {
                self.account_mut(&user.name)?.user = user.clone().into()
            }
            AccountEdit::DeleteUser(user) if user.as_str() == ADMIN => {
                return Err(Rejection::Admin);
            }
            AccountEdit::DeleteUser(user) => drop(self.users.remove(&user)),
            AccountEdit::AddRole { role, user }
                if (role.as_str(), user.as_str()) == (ADMIN_ROLE, ADMIN) => {}
            AccountEdit::AddRole { role, user } => {
                let roles = Arc::make_mut(&mut self.account_mut(&user)?.roles);
                check_room(
                    roles.len(),
                    roles.contains(&role),
                    "roles of a user",
                    ROLES_PER_USER_MAX,
                )?;
                roles.insert(role);
            }
            AccountEdit::DeleteRole { role, user } => self.delete_role(&role, user.as_ref())?,
            AccountEdit::AddPermission(permission) => {
                let permissions =
                    Arc::make_mut(self.permissions.entry(permission.role.clone()).or_default());
                let is_known = permissions.contains(&permission);
                check_room(
                    permissions.len(),
                    is_known,
                    "permissions of a role",
                    PERMISSIONS_PER_ROLE_MAX,
                )?;
                if !is_known {
                    permissions.push(permission);
                }
            }
            AccountEdit::DeletePermission(permission) => {
                if let Some(permissions) = self.permissions.get_mut(&permission.role) {
                    Arc::make_mut(permissions).retain(|other| *other != permission);
                }
                self.permissions.retain(|_, permissions| !permissions.is_empty());
            }
        }
        Ok(())
    }

    /// Adds or replaces a user. An existing user keeps its roles and its token key.
    pub(super) fn put_user(&mut self, mut user: User) -> Verdict {
        let before = self.users.get(&user.name);
        check_room(self.users.len(), before.is_some(), "users", USERS_MAX)?;
        user.token_key = before.and_then(|before| before.user.token_key).or(user.token_key);
        let roles = before.map(|before| before.roles.clone()).unwrap_or_default();
        self.users.insert(user.name.clone(), Account { user: user.into(), roles });
        Ok(())
    }

    fn delete_role(&mut self, role: &AccountName, from: Option<&AccountName>) -> Verdict {
        if role.as_str() == ADMIN_ROLE && from.is_none_or(|user| user.as_str() == ADMIN) {
            return Err(Rejection::Admin);
        }
        for (name, Account { roles, .. }) in &mut self.users {
            if roles.contains(role) && from.is_none_or(|user| user == name) {
                Arc::make_mut(roles).remove(role);
            }
        }
        if from.is_none() {
            self.permissions.remove(role);
        }
        Ok(())
    }

    fn any_permission(&self, user: &User, fits: impl Fn(&Permission) -> bool) -> bool {
        self.account(user).is_some_and(|account| {
            let mut of_roles = account.roles.iter().filter_map(|role| self.permissions.get(role));
            of_roles.any(|permissions| permissions.iter().any(&fits)) || account.is_admin()
        })
    }

    fn account(&self, user: &User) -> Option<&Account> {
        self.users.get(&user.name).filter(|account| account.user.token_key == user.token_key)
    }

    fn account_mut(&mut self, name: &AccountName) -> Result<&mut Account, Rejection> {
        self.users.get_mut(name).ok_or_else(|| Rejection::NoUser(name.as_str().into()))
    }
}

impl Account {
    fn is_admin(&self) -> bool {
        self.user.name.as_str() == ADMIN || self.roles.contains(ADMIN_ROLE)
    }
}
