//! Ways to ask for several services at once.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use super::{Address, Invalid, Namespace, Resource, ServiceKey};

const PATTERN_BYTES_MAX: usize = 1024;
/// The size limit of a compiled regular expression. It has room for the longest service name in any
/// letter case, and is no higher because the time to match grows with the size.
const COMPILED_BYTES_MAX: usize = 48 * 1024;

/// Selects the services that meet all of its conditions. The default selects every service.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Selects only services in the namespace with this id.
    pub namespace: Option<String>,
    /// Selects only services whose group matches.
    pub group: Option<NameMatch>,
    /// Selects only services whose name matches.
    pub name: Option<NameMatch>,
    /// Selects only services that have an instance.
    pub is_populated: bool,
    /// Selects only services that list this address.
    pub address: Option<Address>,
}

impl Search {
    /// Whether the group or name is matched by a regular expression. Such matching may be slow, so
    /// the server keeps it off the shard threads.
    pub fn has_expression(&self) -> bool {
        [&self.group, &self.name].iter().any(|it| matches!(it, Some(NameMatch::ContainsLike(_))))
    }

    /// The text with which the [`ServiceKey`] of every selected service starts. It lets the server
    /// skip the other keys.
    pub fn prefix(&self) -> String {
        let Some(namespace) = &self.namespace else { return String::new() };
        let Some(NameMatch::Is(group)) = &self.group else {
            return ServiceKey::prefix(namespace, None);
        };
        let name = match &self.name {
            Some(NameMatch::Is(start) | NameMatch::StartsWith(start)) => start,
            _ => "",
        };
        ServiceKey::prefix(namespace, Some(group)) + name
    }

    /// Whether the group and name of `service` match. The other conditions are not checked.
    pub fn matches_name(&self, service: &ServiceKey) -> bool {
        self.group.as_ref().is_none_or(|group| group.matches(service.group()))
            && self.name.as_ref().is_none_or(|name| name.matches(service.name()))
    }
}

/// A condition on the name of a group or a service.
#[derive(Clone, Debug)]
pub enum NameMatch {
    /// The name equals this text.
    Is(String),
    /// The name starts with this text.
    StartsWith(String),
    /// The name ends with this text.
    EndsWith(String),
    /// The name contains this text.
    Contains(String),
    /// The name contains a match of this regular expression.
    ContainsLike(Regex),
}

impl NameMatch {
    /// Matches the names in which the regular expression `text` is found. If that is invalid or too
    /// large, the refusal names the parameter `param`.
    pub fn like(param: &'static str, text: &str) -> Result<Self, Invalid> {
        let compile = |text| {
            RegexBuilder::new(text).unicode(false).size_limit(COMPILED_BYTES_MAX).build().ok()
        };
        let expression =
            Some(text).filter(|text| text.len() <= PATTERN_BYTES_MAX).and_then(compile);
        let expected =
            "a regular expression of at most 1024 bytes, without look-around or large repeats";
        expression.map(Self::ContainsLike).ok_or(Invalid::Value { param, expected })
    }

    /// Reads one part of a fuzzy pattern by Nacos's rule, which the SDK applies too: only stars at
    /// the ends are wildcards.
    fn starred(text: &str) -> Self {
        let bare = text.replace('*', "");
        match (text.starts_with('*'), text.ends_with('*')) {
            (true, true) => Self::Contains(bare),
            (true, false) => Self::EndsWith(bare),
            (false, true) => Self::StartsWith(bare),
            // A star in the middle matches nothing, and so does the empty name.
            (false, false) => Self::Is(if bare == text { bare } else { String::new() }),
        }
    }

    /// Whether `name` meets the condition.
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Is(text) => name == text,
            Self::StartsWith(text) => name.starts_with(text),
            Self::EndsWith(text) => name.ends_with(text),
            Self::Contains(text) => name.contains(text),
            Self::ContainsLike(expression) => expression.is_match(name.as_bytes()),
        }
    }
}

/// The services that a fuzzy watch follows, written as `namespace>>group>>service`. The group and
/// the service may start or end with `*`, as in `dev>>shop>>pay*`. A pattern is cheap to clone.
#[derive(Clone)]
pub struct FuzzyPattern {
    text: Arc<str>,
    search: Arc<Search>,
}

impl FromStr for FuzzyPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        const PARAM: &str = "groupKeyPattern";
        if text.len() > PATTERN_BYTES_MAX {
            return Err(Invalid::TooLong { param: PARAM, max: PATTERN_BYTES_MAX });
        }
        let [namespace, group, name] = Vec::from_iter(text.splitn(3, ">>"))[..] else {
            return Err(Invalid::Value { param: PARAM, expected: "namespace>>group>>service" });
        };
        let search = Search {
            namespace: Some(Namespace::check_id(namespace)?.into()),
            group: Some(NameMatch::starred(group)),
            name: Some(NameMatch::starred(name)),
            is_populated: true,
            address: None,
        };
        Ok(Self { text: text.into(), search: search.into() })
    }
}

impl FuzzyPattern {
    /// The pattern as the client wrote it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the namespace, group and name of `service` fit the pattern.
    pub fn matches(&self, service: &ServiceKey) -> bool {
        self.search.namespace.as_deref() == Some(service.namespace())
            && self.search.matches_name(service)
    }

    /// The resource that a watcher needs permission to read. A part with a wildcard counts as all
    /// names.
    pub fn resource(&self) -> Resource<'_> {
        let [group, service] = [&self.search.group, &self.search.name].map(|part| match part {
            Some(NameMatch::Is(name)) => Some(name.as_str()),
            _ => None,
        });
        Resource { namespace: self.search.namespace.as_deref(), group, service }
    }

    /// The search for the services that fit the pattern and have an instance.
    pub fn search(&self) -> Arc<Search> {
        self.search.clone()
    }
}

impl PartialEq for FuzzyPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for FuzzyPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stars_at_the_ends_count() {
        let service = "dev##shop@@payroll".parse().unwrap();
        let matches = |text: &str| text.parse::<FuzzyPattern>().unwrap().matches(&service);
        for name in ["payroll", "*", "pay*", "*roll", "*yr*", "p*ay*"] {
            assert!(matches(&format!("dev>>sh*>>{name}")), "{name}");
        }
        for pattern in ["dev>>shop>>pay", "dev>>shop>>p*l", "dev>>sh>>*", ">>*>>*"] {
            assert!(!matches(pattern), "{pattern}");
        }
    }

    #[test]
    fn a_search_looks_only_where_its_services_can_be() {
        for (pattern, prefix) in [
            ("dev>>shop>>pay*", "dev##shop@@pay"),
            ("dev>>shop>>*pay", "dev##shop@@"),
            ("dev>>sh*>>pay", "dev##"),
        ] {
            assert_eq!(pattern.parse::<FuzzyPattern>().unwrap().search.prefix(), prefix);
        }
    }
}
