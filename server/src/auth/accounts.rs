//! Logging in, and managing users, roles and permissions.

use std::time::Duration;

use http::StatusCode;
use http::header::AUTHORIZATION;
use rollcall_core::durable::{AccountEdit, PasswordHash, Write};
use rollcall_model::{AccountName, Actions, Invalid, Permission, User};
use rollcall_transport::auth::{Authenticator, Denied, Need, TokenCache, permit};
use rollcall_transport::nacos::http::{Call, Code, Dialect, Outcome, Paging, Params, Refusal};
use serde::Serialize;
use serde_json::json;

use super::{Logins, PasswordError};
use crate::auth::{hash_password, new_token_key};

/// The lifetime that is reported for the placeholder token, which a failed login gets while auth is
/// off. Most SDKs log in again only when that time is nearly over, so this is how soon they get a
/// real token once their account exists. At 10 s or less, the Python SDK would log in before every
/// request.
const PLACEHOLDER_LIFE: Duration = Duration::from_secs(11);

/// Exchanges a password for a token. With auth off any login passes, so that SDKs can be given
/// their credentials before auth is turned on.
pub(super) async fn log_in(
    call @ Call { registry, context, .. }: &Call<'_>,
    logins: &Logins,
) -> Outcome {
    let has_accounts = !registry.durable().accounts().is_empty();
    let credentials = call.password();
    let user = if has_accounts {
        context
            .authenticator
            .identify(registry, &TokenCache::default(), || call.client_ip(), &credentials)
            .await
    } else {
        Err(Denied::UnknownUser)
    };
    let (token, life) = match &user {
        Ok(user) => (logins.issue(registry, user)?, logins.token_life),
        Err(cause) if context.authenticator.is_on() => {
            context.authenticator.log_refusal(call.client_ip(), cause.explanation(), &|| {
                logins.claimed_user(&credentials)
            });
            return Ok(Dialect::V1.refuse(&(*cause).into()));
        }
        Err(_) => ("AUTH_DISABLED".into(), PLACEHOLDER_LIFE),
    };
    let is_admin = user.is_ok_and(|user| registry.durable().accounts().is_admin(&user));
    let name = logins.claimed_user(&credentials).unwrap_or_default();
    let mut response = Dialect::V1.data(&json!({
        "accessToken": token,
        "tokenTtl": life.as_secs(),
        "globalAdmin": is_admin,
        "username": name,
    }));
    if let Ok(bearer) = http::HeaderValue::try_from(format!("Bearer {token}")) {
        response.headers_mut().insert(AUTHORIZATION, bearer);
    }
    Ok(response)
}

/// Always refuses. In Nacos, whoever calls this route first becomes the administrator. In Rollcall,
/// the operator sets the administrator's password when starting a node.
pub(super) async fn create_admin(_: &Call<'_>) -> Outcome {
    let message = "the administrator is made when a node starts; see ROLLCALL_ADMIN_PASSWORD";
    Ok(Dialect::V1.data(&json!({ "code": 409, "message": message, "data": null })))
}

pub(super) async fn create_user(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    let name = name(params, "username")?;
    let password_hash = hash_password(params.required("password")?).await?;
    let user = User::new(name, password_hash, new_token_key()?);
    edit(call, AccountEdit::CreateUser(user), "create user ok!").await
}

/// Sets a user's password. Administrators may set anyone's, and other users only their own. The
/// user's tokens become invalid, unless `keepLogins` is true.
pub(super) async fn set_password(
    call @ Call { params, identity, .. }: &Call<'_>,
    logins: &Logins,
) -> Outcome {
    let user = name(params, "username")?;
    match (permit(call.registry, identity, Need::Admin), identity) {
        (Err(_), Some(caller)) if caller.name == user => {
            // A node hashes only one password at a time, so users may change theirs only at a
            // limited rate.
            logins.passwords.count_change(caller.name.as_str())?
        }
        (verdict, _) => verdict?,
    }
    let keeps_logins = params.flag("keepLogins")? == Some(true);
    let password_hash = hash_password(params.required("newPassword")?).await?;
    // While this request waited for its turn at hashing, an administrator may have ended its login.
    if identity.as_ref().is_some_and(|caller| !call.registry.durable().accounts().has(caller)) {
        return Err(Denied::InvalidToken.into());
    }
    let change = if keeps_logins {
        AccountEdit::SetPassword { user, password_hash: PasswordHash(password_hash) }
    } else {
        AccountEdit::ResetUser(User::new(user, password_hash, new_token_key()?))
    };
    edit(call, change, "update user ok!").await
}

pub(super) async fn delete_user(call: &Call<'_>) -> Outcome {
    edit(call, AccountEdit::DeleteUser(name(&call.params, "username")?), "delete user ok!").await
}

pub(super) async fn list_users(call: &Call<'_>) -> Outcome {
    let accounts = call.registry.durable().accounts();
    let users = accounts.user_names().filter(|name| is_wanted(&call.params, "username", name));
    page(call, users.map(|name| json!({ "username": name })))
}

pub(super) async fn search_users(call: &Call<'_>) -> Outcome {
    let accounts = call.registry.durable().accounts();
    let part = call.params.text(&["username"]);
    Ok(call.dialect.data(&Vec::from_iter(accounts.user_names().filter(|name| name.contains(part)))))
}

pub(super) async fn add_role(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    let role = name(params, "role")?;
    let user = name(params, "username")?;
    edit(call, AccountEdit::AddRole { role, user }, "add role ok!").await
}

pub(super) async fn delete_role(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    let user = params.get("username").map(|_| name(params, "username")).transpose()?;
    let done = format!("delete role of user {} ok!", params.text(&["username"]));
    edit(call, AccountEdit::DeleteRole { role: name(params, "role")?, user }, &done).await
}

pub(super) async fn list_roles(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    let accounts = call.registry.durable().accounts();
    let roles = accounts.roles().filter(|(role, user)| {
        is_wanted(params, "role", role) && is_wanted(params, "username", user)
    });
    page(call, roles.map(|(role, user)| json!({ "role": role, "username": user })))
}

pub(super) async fn search_roles(call: &Call<'_>) -> Outcome {
    let accounts = call.registry.durable().accounts();
    let part = call.params.text(&["role"]);
    let roles = accounts.roles().map(|(role, _)| role).filter(|role| role.contains(part));
    Ok(call.dialect.data(&std::collections::BTreeSet::from_iter(roles)))
}

pub(super) async fn add_permission(call: &Call<'_>) -> Outcome {
    edit(call, AccountEdit::AddPermission(permission(&call.params)?), "add permission ok!").await
}

pub(super) async fn delete_permission(call: &Call<'_>) -> Outcome {
    edit(call, AccountEdit::DeletePermission(permission(&call.params)?), "delete permission ok!")
        .await
}

/// Lists permissions. With the parameter `resource`, it answers instead whether that one permission
/// exists, because Nacos's v1 uses the same route for both.
pub(super) async fn list_permissions(call @ Call { params, .. }: &Call<'_>) -> Outcome {
    let accounts = call.registry.durable().accounts();
    if params.get("resource").is_some() {
        let wanted = permission(params)?;
        return Ok(Dialect::V3.data(&accounts.permissions().any(|one| *one == wanted)));
    }
    page(call, accounts.permissions().filter(|one| is_wanted(params, "role", one.role.as_str())))
}

async fn edit(call: &Call<'_>, edit: AccountEdit, done: &str) -> Outcome {
    call.registry.durable().commit(Write::Account(edit)).await?;
    Ok(call.dialect.result(&done))
}

fn page(call: &Call, all: impl Iterator<Item: Serialize>) -> Outcome {
    let paging = Paging::read(&call.params, call.dialect, Some(100))?;
    let all = Vec::from_iter(all);
    Ok(call.dialect.data(&paging.page(all.len(), &paging.of(&all))))
}

/// Whether `name` matches the parameter `param`, if that is given. With `search=blur`, the name
/// only has to contain each part of the parameter between `*` signs.
fn is_wanted(params: &Params, param: &str, name: &str) -> bool {
    params.get(param).is_none_or(|wanted| match params.get("search") {
        Some("blur") => wanted.split('*').all(|part| name.contains(part)),
        _ => name == wanted,
    })
}

fn name(params: &Params, param: &'static str) -> Result<AccountName, Invalid> {
    params.required(param)?.to_owned().try_into()
}

fn permission(params: &Params) -> Result<Permission, Invalid> {
    let action = match &*params.required("action")?.to_ascii_lowercase() {
        "r" => Actions::R,
        "w" => Actions::W,
        "rw" => Actions::Rw,
        _ => return Err(Invalid::Value { param: "action", expected: "r, w or rw" }),
    };
    Ok(Permission {
        role: name(params, "role")?,
        resource: params.required("resource")?.to_owned().try_into()?,
        action,
    })
}

impl From<PasswordError> for Refusal {
    fn from(error: PasswordError) -> Self {
        match error {
            PasswordError::Invalid(invalid) => invalid.into(),
            PasswordError::System => {
                Code::other(StatusCode::INTERNAL_SERVER_ERROR).saying(error.to_string())
            }
        }
    }
}
