//! The label of a namespace. Services need none, and outlive it.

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
    pub fn new(id: &str, name: &str, description: &str) -> Result<Self, Invalid> {
        Ok(Self {
            id: NAMESPACE.required(id)?.into(),
            name: NAME.required(name)?.into(),
            description: DESCRIPTION.or(description, "")?.into(),
        })
    }

    /// Checks an id. Blank stands for the default namespace.
    pub fn check_id(id: &str) -> Result<&str, Invalid> {
        NAMESPACE.or(id, DEFAULT_NAMESPACE)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> &str {
        &self.description
    }
}

/// The one that always exists, and cannot be changed.
impl Default for Namespace {
    fn default() -> Self {
        let (id, name) = (DEFAULT_NAMESPACE.into(), DEFAULT_NAMESPACE.into());
        Self { id, name, description: "Default Namespace".into() }
    }
}
