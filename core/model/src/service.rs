//! The name of a service: namespace, group and name.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use compact_str::CompactString;

use super::invalid::{Invalid, NameRule, is_name_char};

/// The namespace of a request that names none.
pub const DEFAULT_NAMESPACE: &str = "public";
/// The group of a request that names none.
pub const DEFAULT_GROUP: &str = "DEFAULT_GROUP";

const NAMESPACE_END: &str = "##";
const GROUP_END: &str = "@@";

pub(crate) const NAMESPACE: NameRule = NameRule {
    param: "namespaceId/tenant",
    chars_max: 64,
    allows: |c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'),
    allowed: "A-Z a-z 0-9 _ -",
};
const GROUP: NameRule = NameRule {
    param: "group",
    chars_max: 128,
    allows: |c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | ':' | '.'),
    allowed: "A-Z a-z 0-9 _ - : and .",
};
const NAME: NameRule = NameRule {
    param: "serviceName",
    chars_max: 512,
    allows: is_name_char,
    allowed: "any but white space, Chinese characters, @@ and a leading @",
};

/// A group within a namespace: the scope in which services are listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    namespace: CompactString,
    name: CompactString,
}

impl Group {
    /// Validates both names. A blank one takes its default.
    pub fn new(namespace: &str, name: &str) -> Result<Self, Invalid> {
        Ok(Self {
            namespace: NAMESPACE.or(namespace, DEFAULT_NAMESPACE)?.into(),
            name: GROUP.or(name, DEFAULT_GROUP)?.into(),
        })
    }

    /// The id of the group's namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The group of `service`.
    pub fn of(service: &ServiceKey) -> Self {
        Self { namespace: service.namespace().into(), name: service.group().into() }
    }
}

/// Identifies a service by its namespace, group and name. A key is cheap to clone, and the keys of
/// one group sort by name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceKey {
    /// `namespace##group@@name`
    text: Arc<str>,
    /// Where in `text` the group starts.
    group_at: u8,
    /// Where in `text` the name starts.
    name_at: u8,
}

const _: () = assert!(
    NAMESPACE.chars_max + NAMESPACE_END.len() + GROUP.chars_max + GROUP_END.len()
        <= u8::MAX as usize,
    "both names are ASCII, and the offsets past them fit a byte"
);

impl ServiceKey {
    /// Validates the three names. A blank namespace or group takes its default.
    pub fn new(namespace: &str, group: &str, name: &str) -> Result<Self, Invalid> {
        let namespace = NAMESPACE.or(namespace, DEFAULT_NAMESPACE)?;
        let group = GROUP.or(group, DEFAULT_GROUP)?;
        let name = NAME.required(name)?;
        if name.starts_with('@') || name.contains(GROUP_END) {
            return Err(NAME.bad_character());
        }
        let text = [namespace, NAMESPACE_END, group, GROUP_END, name].concat();
        let group_at = namespace.len() + NAMESPACE_END.len();
        Ok(Self {
            text: text.into(),
            group_at: group_at as u8,
            name_at: (group_at + group.len() + GROUP_END.len()) as u8,
        })
    }

    /// As [`new`](Self::new), but a name of the form `group@@name` overrides `group`.
    pub fn from_grouped(namespace: &str, group: &str, name: &str) -> Result<Self, Invalid> {
        match name.split_once(GROUP_END) {
            Some((group, name)) if !group.is_empty() => Self::new(namespace, group, name),
            _ => Self::new(namespace, group, name),
        }
    }

    /// The id of the service's namespace.
    pub fn namespace(&self) -> &str {
        &self.text[..usize::from(self.group_at) - NAMESPACE_END.len()]
    }

    /// The name of the service's group.
    pub fn group(&self) -> &str {
        &self.text[usize::from(self.group_at)..usize::from(self.name_at) - GROUP_END.len()]
    }

    /// The service's name, without its group.
    pub fn name(&self) -> &str {
        &self.text[usize::from(self.name_at)..]
    }

    /// The group and name as Nacos writes them: `group@@name`.
    pub fn grouped_name(&self) -> &str {
        &self.text[usize::from(self.group_at)..]
    }

    /// The whole key: `namespace##group@@name`.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The text with which every key in `namespace`, or in its `group`, starts.
    pub fn prefix(namespace: &str, group: Option<&str>) -> String {
        [namespace, NAMESPACE_END, group.unwrap_or(""), group.map_or("", |_| GROUP_END)].concat()
    }

    /// A hash that is the same on every node and in every release.
    pub fn stable_hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.text.as_bytes())
    }
}

// The offsets follow from the text, so a key compares and hashes as its text does.
impl Borrow<str> for ServiceKey {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl Hash for ServiceKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// Reads `namespace##group@@name`, where the namespace, or both it and the group, may be left out.
impl FromStr for ServiceKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (scope, name) = text.split_once(GROUP_END).unwrap_or(("", text));
        let (namespace, group) = scope.split_once(NAMESPACE_END).unwrap_or(("", scope));
        Self::new(namespace, group, name)
    }
}

impl fmt::Debug for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(key: &ServiceKey) -> [&str; 4] {
        [key.namespace(), key.group(), key.name(), key.grouped_name()]
    }

    #[test]
    fn blank_names_take_defaults() {
        let key = ServiceKey::new(" ", "", "pay").unwrap();
        assert_eq!(parts(&key), ["public", "DEFAULT_GROUP", "pay", "DEFAULT_GROUP@@pay"]);
    }

    #[test]
    fn a_grouped_name_overrides_the_group() {
        let key = ServiceKey::from_grouped("dev", "other", "shop@@pay##é").unwrap();
        assert_eq!(parts(&key), ["dev", "shop", "pay##é", "shop@@pay##é"]);
        assert_eq!(key.as_str().parse(), Ok(key));
    }

    #[test]
    fn the_longest_names_fit() {
        let namespace = "n".repeat(64);
        let group = "g".repeat(128);
        let name = "é".repeat(512);
        let key = ServiceKey::new(&namespace, &group, &name).unwrap();
        assert_eq!(parts(&key)[..3], [&namespace, &group, &name]);
    }

    #[test]
    fn refusals_name_the_parameter() {
        let long = "x".repeat(513);
        for (namespace, group, name, refusal) in [
            ("", "", " ", Invalid::Missing("serviceName")),
            ("", "", "a b", NAME.bad_character()),
            ("", "", "服务", NAME.bad_character()),
            ("", "", "@@pay", NAME.bad_character()),
            ("", "", "g@@a@@b", NAME.bad_character()),
            ("", "", "g@@", Invalid::Missing("serviceName")),
            ("", "", &long, Invalid::TooLong { param: "serviceName", max: 512 }),
            ("", "a/b", "pay", GROUP.bad_character()),
            ("a.b", "", "pay", NAMESPACE.bad_character()),
        ] {
            assert_eq!(ServiceKey::from_grouped(namespace, group, name), Err(refusal), "{name}");
        }
    }
}
