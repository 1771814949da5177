//! Why a value is refused, in Nacos's words where it has some.

use super::WEIGHT_MAX;

/// A parameter that the registry does not accept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// The named parameter is absent or blank.
    #[error("Param '{0}' is required.")]
    Missing(&'static str),
    /// A parameter is too long.
    #[error("Param '{param}' is illegal, the param length should not exceed {max}.")]
    TooLong {
        /// The parameter's name.
        param: &'static str,
        /// The greatest length allowed: in characters for a name, and otherwise in bytes.
        max: usize,
    },
    #[error(
        "Param '{param}' is illegal, illegal characters should not appear in the param. \
         It may have {allowed}."
    )]
    /// A name has a character that is not allowed in it.
    Characters {
        /// The parameter's name.
        param: &'static str,
        /// The characters that are allowed, in words.
        allowed: &'static str,
    },
    /// A parameter holds JSON that cannot be read.
    #[error("Param '{param}' is illegal, {cause}.")]
    Json {
        /// The parameter's name.
        param: &'static str,
        /// Names the field at fault, and says what belongs there.
        cause: Box<str>,
    },
    /// A list has too many entries.
    #[error("Param '{param}' is illegal, it may have at most {max} entries.")]
    TooMany {
        /// The parameter's name.
        param: &'static str,
        /// The most entries allowed.
        max: usize,
    },
    /// A parameter is out of range or malformed.
    #[error("Param '{param}' is illegal, the value should be {expected}.")]
    Value {
        /// The parameter's name.
        param: &'static str,
        /// The values that are allowed, in words.
        expected: &'static str,
    },
    /// A [`Weight`](crate::Weight) is out of range.
    #[error("instance format invalid: The weights range from 0.0 to {WEIGHT_MAX:.1}")]
    Weight,
    /// An instance's cluster has an underscore in its name, which is given.
    #[error("Instance 'clusterName' should be characters with only 0-9a-zA-Z-. (current: {0})")]
    InstanceCluster(String),
    #[error(
        "Instance 'heart beat interval' must less than 'heart beat timeout' and 'ip delete timeout'."
    )]
    /// The metadata sets a beat interval that is longer than one of the timeouts.
    BeatTiming,
}

impl Invalid {
    /// The refusal of a port that is not a number, or is out of range.
    pub const PORT: Self = Self::Value { param: "port", expected: "between 0 and 65535" };
}

/// The length and alphabet of one kind of name. Its checks are always inlined, so that `allows` is
/// inlined too, and is not called through a pointer for each character.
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
