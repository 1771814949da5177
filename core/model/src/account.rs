//! Who may do what: users, the roles that they have, and the permissions of those roles.

use std::fmt;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, NameRule};
use super::{DEFAULT_NAMESPACE, Group, ServiceKey};

/// The user that every cluster with accounts has, and that is always an administrator.
pub const ADMIN: &str = "nacos";
/// The role whose users may do anything.
pub const ADMIN_ROLE: &str = "ROLE_ADMIN";

const NAME: NameRule = NameRule {
    param: "username/role",
    chars_max: 64,
    allows: |c| !c.is_control() && c != ':',
    allowed: "any but colons and control characters",
};
const RESOURCE: NameRule = NameRule {
    param: "resource",
    chars_max: 1024,
    allows: |c| !c.is_control(),
    allowed: "any but control characters",
};
const REGEX_BYTES_MAX: usize = 256 * 1024;

/// The valid name of a user or a role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct AccountName(Arc<str>);

impl TryFrom<String> for AccountName {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        NAME.required(&name)?;
        Ok(Self(name.into()))
    }
}

impl AccountName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for AccountName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// A user who can log in. `Debug` shows only the name.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// The name with which the user logs in.
    pub name: AccountName,
    /// The password's hash, as a PHC string.
    pub password_hash: String,
    /// The key that signs this user's tokens, so deleting the user invalidates them. Backups leave
    /// it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_key: Option<[u8; 32]>,
    /// Keys that can verify tokens but not sign them. A backup carries these in place of
    /// `token_key`, so the tokens issued before the backup still work after a restore.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub public_keys: Vec<[u8; 32]>,
}

impl User {
    /// A new user, who has no tokens from before a backup.
    pub fn new(name: AccountName, password_hash: String, token_key: [u8; 32]) -> Self {
        Self { name, password_hash, token_key: Some(token_key), public_keys: Vec::new() }
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// What a request does. Permission to write does not include permission to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Looks at services or instances, or subscribes to them.
    Read,
    /// Changes services or instances.
    Write,
}

/// The actions that a [`Permission`] grants: Nacos's `r`, `w` and `rw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Actions {
    /// Reading only.
    R,
    /// Writing only.
    W,
    /// Reading and writing.
    Rw,
}

/// What a request is about. A part that is `None` stands for all names, so only a `*` in that part
/// of a [`ResourcePattern`] permits it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resource<'a> {
    /// The namespace's id.
    pub namespace: Option<&'a str>,
    /// The group's name.
    pub group: Option<&'a str>,
    /// The service's name, without its group.
    pub service: Option<&'a str>,
}

impl<'a> From<&'a ServiceKey> for Resource<'a> {
    fn from(key: &'a ServiceKey) -> Self {
        Self {
            namespace: Some(key.namespace()),
            group: Some(key.group()),
            service: Some(key.name()),
        }
    }
}

impl<'a> From<&'a Group> for Resource<'a> {
    fn from(group: &'a Group) -> Self {
        Self { namespace: Some(group.namespace()), group: Some(group.name()), service: None }
    }
}

/// Lets the users that have a role act on some services.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Permission {
    /// The role that has the permission.
    pub role: AccountName,
    /// The services that the permission covers.
    pub resource: ResourcePattern,
    /// What the role may do with those services.
    pub action: Actions,
}

impl Permission {
    /// Whether this permission covers `action` on all of `resource`.
    pub fn allows(&self, action: Action, resource: Resource) -> bool {
        let [namespace, group, service] = &*self.resource.parts;
        !matches!((self.action, action), (Actions::R, Action::Write) | (Actions::W, Action::Read))
            && namespace.matches(resource.namespace)
            && group.matches(resource.group)
            && service.matches(resource.service)
    }

    /// Whether this permission covers anything in `namespace`.
    pub fn concerns(&self, namespace: &str) -> bool {
        self.resource.parts[0].matches(Some(namespace))
    }
}

/// A pattern of the form `namespace:group:naming/service`, where `*` stands for any text.
///
/// Nacos matches the whole pattern against one string. Here each part is matched by itself, so that
/// a service named `x:team:y` does not pass for a service in group `team`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ResourcePattern {
    text: Arc<str>,
    parts: Arc<[Part; 3]>,
}

#[derive(Debug)]
enum Part {
    Any,
    Exact(Box<str>),
    Like(Regex),
}

impl TryFrom<String> for ResourcePattern {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        const MALFORMED: Invalid = Invalid::Value {
            param: "resource",
            expected: "namespace:group:naming/service, with * for any",
        };
        let full = match RESOURCE.required(&text)? {
            "*" => "*:*:*",
            text => text,
        };
        let (namespace, rest) = full.split_once(':').ok_or(MALFORMED)?;
        let (group, service) = match (rest.split_once(":naming/"), rest) {
            (Some(both), _) => both,
            (None, "*") => ("*", "*"),
            (None, _) => (rest.strip_suffix(":*").ok_or(MALFORMED)?, "*"),
        };
        let namespace = if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace };
        let [namespace, group, service] =
            [namespace, group, service].map(|part| Part::new(part).ok_or(MALFORMED));
        Ok(Self { parts: [namespace?, group?, service?].into(), text: text.into() })
    }
}

impl From<ResourcePattern> for String {
    fn from(pattern: ResourcePattern) -> Self {
        pattern.text.as_ref().into()
    }
}

impl PartialEq for ResourcePattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Part {
    /// Compiles one part of a pattern. As in Nacos, a part may be a regular expression. In a part
    /// that has no other sign of being one, a dot matches only a dot.
    fn new(text: &str) -> Option<Self> {
        let expression = match text {
            "" => return None,
            "*" => return Some(Self::Any),
            _ if text.contains(['|', '(', '[', '\\', '?', '+', '{']) => text.replace('*', ".*"),
            _ if text.contains('*') => {
                Vec::from_iter(text.split('*').map(regex::escape)).join(".*")
            }
            _ => return Some(Self::Exact(text.into())),
        };
        // The expression must be valid alone. Otherwise `a)|(b` could escape the anchors below.
        regex_within_limit(&expression)?;
        regex_within_limit(&format!("^(?s:{expression})$")).map(Self::Like)
    }

    fn matches(&self, name: Option<&str>) -> bool {
        match (self, name) {
            (Self::Any, _) => true,
            (_, None) => false,
            (Self::Exact(exact), Some(name)) => **exact == *name,
            (Self::Like(expression), Some(name)) => expression.is_match(name),
        }
    }
}

/// Returns `None` if `expression` is not a regular expression, or compiles to too large a one.
fn regex_within_limit(expression: &str) -> Option<Regex> {
    RegexBuilder::new(expression).size_limit(REGEX_BYTES_MAX).build().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permission(pattern: &str, action: Actions) -> Result<Permission, Invalid> {
        Ok(Permission {
            role: "r".to_owned().try_into()?,
            resource: pattern.to_owned().try_into()?,
            action,
        })
    }

    #[test]
    fn patterns() {
        for (pattern, service, is_allowed) in [
            (":*:*", "public##g@@pay", true),
            ("public:*", "public##g@@pay", true),
            (":*:*", "dev##g@@pay", false),
            ("*", "dev##g@@pay", true),
            ("dev:*:*", "dev2##g@@pay", false),
            ("dev:g:naming/pay*", "dev##g@@payroll", true),
            ("dev:g:naming/pay*", "dev##g@@repay", false),
            ("dev:g:naming/a.b*", "dev##g@@axb", false),
            ("dev:*:naming/providers:a:*", "dev##g@@providers:a:1.0:", true),
            ("(dev|test):a:b:*", "test##a:b@@pay", true),
            ("dev|test:*:*", "development##g@@pay", false),
            ("*:team:*", "dev##g@@x:team:y", false),
        ] {
            let service: ServiceKey = service.parse().unwrap();
            let allowed =
                permission(pattern, Actions::Rw).unwrap().allows(Action::Read, (&service).into());
            assert_eq!(allowed, is_allowed, "{pattern} {service:?}");
        }
        for wrong in ["dev", "dev:g", "dev:g:config/*", "dev::*", "a)|(b:*:*"] {
            assert!(permission(wrong, Actions::R).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_whole_group_takes_a_star_and_writing_is_not_reading() {
        let group = Group::new("dev", "g").unwrap();
        let allows = |pattern, action| {
            permission(pattern, action).unwrap().allows(Action::Read, (&group).into())
        };
        assert!(allows("dev:g:*", Actions::R) && !allows("dev:g:*", Actions::W));
        assert!(!allows("dev:g:naming/pay*", Actions::Rw));
    }
}
