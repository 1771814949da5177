//! Ways to ask for several services at once.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use super::{Address, Invalid, Namespace, Resource, ServiceKey};

const PATTERN_BYTES_MAX: usize = 1024;
/// Room for the longest name, in any letter case. The time to match grows with it.
const COMPILED_BYTES_MAX: usize = 48 * 1024;

/// Selects services. The default selects all.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub namespace: Option<String>,
    pub group: Option<NameMatch>,
    pub name: Option<NameMatch>,
    /// Only those with an instance.
    pub is_populated: bool,
    /// Only those that list this address.
    pub address: Option<Address>,
}

impl Search {
    /// Whether its names are matched by a regular expression. That may be slow, so no shard does it.
    pub fn has_expression(&self) -> bool {
        [&self.group, &self.name].iter().any(|it| matches!(it, Some(NameMatch::ContainsLike(_))))
    }

    /// What the key of each service that it selects starts with.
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

    pub fn matches_name(&self, service: &ServiceKey) -> bool {
        self.group.as_ref().is_none_or(|group| group.matches(service.group()))
            && self.name.as_ref().is_none_or(|name| name.matches(service.name()))
    }
}

#[derive(Clone, Debug)]
pub enum NameMatch {
    Is(String),
    StartsWith(String),
    EndsWith(String),
    Contains(String),
    ContainsLike(Regex),
}

impl NameMatch {
    /// Names in which the regular expression `text` is found.
    pub fn like(param: &'static str, text: &str) -> Result<Self, Invalid> {
        let compile = |text| {
            RegexBuilder::new(text).unicode(false).size_limit(COMPILED_BYTES_MAX).build().ok()
        };
        let expression =
            Some(text).filter(|text| text.len() <= PATTERN_BYTES_MAX).and_then(compile);
        expression
            .map(Self::ContainsLike)
            .ok_or(Invalid::Value { param, expected: "a regular expression of at most 1024 bytes, without look-around or large repeats" })
    }

    /// Nacos's rule, which the SDK applies too: only stars at the ends count.
    fn starred(text: &str) -> Self {
        let bare = text.replace('*', "");
        match (text.starts_with('*'), text.ends_with('*')) {
            (true, true) => Self::Contains(bare),
            (true, false) => Self::EndsWith(bare),
            (false, true) => Self::StartsWith(bare),
            // No name is empty.
            (false, false) => Self::Is(if bare == text { bare } else { String::new() }),
        }
    }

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

/// What a fuzzy watch is for: `namespace>>group>>service`. Cheap to clone.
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
    /// As the client wrote it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, service: &ServiceKey) -> bool {
        self.search.namespace.as_deref() == Some(service.namespace())
            && self.search.matches_name(service)
    }

    /// All that it could match.
    pub fn resource(&self) -> Resource<'_> {
        let [group, service] = [&self.search.group, &self.search.name].map(|part| match part {
            Some(NameMatch::Is(name)) => Some(name.as_str()),
            _ => None,
        });
        Resource { namespace: self.search.namespace.as_deref(), group, service }
    }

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
