//! Why a value is refused, in Nacos's words where it has some.

use super::WEIGHT_MAX;

/// A parameter that the registry does not accept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("Param '{0}' is required.")]
    Missing(&'static str),
    #[error("Param '{param}' is illegal, the param length should not exceed {max}.")]
    TooLong { param: &'static str, max: usize },
    #[error(
        "Param '{param}' is illegal, illegal characters should not appear in the param. \
         It may have {allowed}."
    )]
    Characters { param: &'static str, allowed: &'static str },
    /// JSON that cannot be read. The cause names the field, and what belongs there.
    #[error("Param '{param}' is illegal, {cause}.")]
    Json { param: &'static str, cause: Box<str> },
    #[error("Param '{param}' is illegal, it may have at most {max} entries.")]
    TooMany { param: &'static str, max: usize },
    #[error("Param '{param}' is illegal, the value should be {expected}.")]
    Value { param: &'static str, expected: &'static str },
    #[error("instance format invalid: The weights range from 0.0 to {WEIGHT_MAX:.1}")]
    Weight,
    #[error("Instance 'clusterName' should be characters with only 0-9a-zA-Z-. (current: {0})")]
    InstanceCluster(String),
    #[error(
        "Instance 'heart beat interval' must less than 'heart beat timeout' and 'ip delete timeout'."
    )]
    BeatTiming,
}

impl Invalid {
    /// A port that is no number, or out of range.
    pub const PORT: Self = Self::Value { param: "port", expected: "between 0 and 65535" };
}

/// The length and alphabet of one kind of name. Its checks are inlined, and `allows` with them.
pub(crate) struct NameRule {
    pub(crate) param: &'static str,
    pub(crate) chars_max: usize,
    pub(crate) allows: fn(char) -> bool,
    /// What `allows` allows, in words that complete "It may have".
    pub(crate) allowed: &'static str,
}

impl NameRule {
    /// The refusal of a name that has a character outside the alphabet.
    pub(crate) const fn bad_character(&self) -> Invalid {
        Invalid::Characters { param: self.param, allowed: self.allowed }
    }
    /// Checks a name that has no default.
    #[inline(always)]
    pub(crate) fn required<'a>(&self, name: &'a str) -> Result<&'a str, Invalid> {
        if name.trim().is_empty() {
            return Err(Invalid::Missing(self.param));
        }
        if name.len() > self.chars_max && name.chars().nth(self.chars_max).is_some() {
            return Err(Invalid::TooLong { param: self.param, max: self.chars_max });
        }
        if !name.chars().all(self.allows) {
            return Err(self.bad_character());
        }
        Ok(name)
    }

    /// Checks a name for which blank means `default`.
    #[inline(always)]
    pub(crate) fn or<'a>(&self, name: &'a str, default: &'a str) -> Result<&'a str, Invalid> {
        if name.trim().is_empty() { Ok(default) } else { self.required(name) }
    }
}

/// Nacos's alphabet for service names and hosts: all but white space and the main Chinese block.
pub(crate) fn is_name_char(c: char) -> bool {
    !matches!(c, ' ' | '\t'..='\r' | '\u{4E00}'..='\u{9FA5}')
}
