//! The display name and description of a namespace.

use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, NameRule};
use super::service::{DEFAULT_NAMESPACE, NAMESPACE};

const NAME: NameRule = NameRule {
    param: "namespaceShowName",
    chars_max: 256,
    allows: |c| !"@#$%^&*".contains(c),
    allowed: "any but @ # $ % ^ & *",
};
const DESCRIPTION: NameRule =
    NameRule { param: "namespaceDesc", chars_max: 1024, allows: |_| true, allowed: "any" };

/// A namespace as an operator has created it.
///
/// It is only a label. Services can be registered under an id that has no `Namespace`, and they
/// stay when their namespace is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Namespace {
    id: String,
    name: String,
    description: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    id: String,
    name: String,
    #[serde(default)]
    description: String,
}

impl TryFrom<Unchecked> for Namespace {
    type Error = Invalid;

    fn try_from(Unchecked { id, name, description }: Unchecked) -> Result<Self, Invalid> {
        Self::new(&id, &name, &description)
    }
}

impl Namespace {
    /// Validates a namespace. Only `description` may be blank.
    pub fn new(id: &str, name: &str, description: &str) -> Result<Self, Invalid> {
        Ok(Self {
            id: NAMESPACE.required(id)?.into(),
            name: NAME.required(name)?.into(),
            description: DESCRIPTION.or(description, "")?.into(),
        })
    }

    /// Validates a namespace's id. For a blank one, returns [`DEFAULT_NAMESPACE`].
    pub fn check_id(id: &str) -> Result<&str, Invalid> {
        NAMESPACE.or(id, DEFAULT_NAMESPACE)
    }

    /// The id by which requests name the namespace.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name that the console shows.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The operator's description, which may be empty.
    pub fn description(&self) -> &str {
        &self.description
    }
}

/// The `public` namespace, which always exists and cannot be changed.
impl Default for Namespace {
    fn default() -> Self {
        Self {
            id: DEFAULT_NAMESPACE.into(),
            name: DEFAULT_NAMESPACE.into(),
            description: "Default Namespace".into(),
        }
    }
}
