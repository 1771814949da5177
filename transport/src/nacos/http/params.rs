//! A request's parameters, from its path, its query and its form body.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use rollcall_model::{
    Address, DEFAULT_CLUSTER, Group, Invalid, Metadata, Namespace, ServiceKey, Weight,
};
use rollcall_wire::json;
use rollcall_wire::json::{METADATA_ENTRIES_MAX, MetadataJson};
use smallvec::SmallVec;

use super::{PARAMS_MAX, Refusal};

/// A type of number that a parameter can hold.
pub trait Number: Sized {
    /// The values of the type, in the words of a refusal.
    const EXPECTED: &str;

    /// Reads a parameter's value. Returns `None` if it is not a number of this type.
    fn parse(text: &str) -> Option<Self>;
}

macro_rules! whole_numbers {
    ($($type:ty => $expected:literal,)*) => {$(
        impl Number for $type {
            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

whole_numbers! {
    u16 => "between 0 and 65535",
    u32 => "a whole number between 0 and 4294967295",
    u64 => "a whole number, 0 or more",
    usize => "a whole number, 0 or more",
    i64 => "a whole number",
}

impl Number for f64 {
    const EXPECTED: &str = "a number";

    fn parse(text: &str) -> Option<Self> {
        json::parse_decimal(text)
    }
}

/// The parameters of one request. Names match in any letter case, values are trimmed, and a blank
/// value counts as absent. If a name has several values, the first counts: the path comes before
/// the query, and the query before the form.
#[derive(Debug)]
pub struct Params<'a>(SmallVec<[(Cow<'a, str>, Cow<'a, str>); 12]>);

impl<'a> Params<'a> {
    pub(super) fn new(
        path: impl Iterator<Item = (&'a str, &'a str)>,
        query: &'a str,
        form: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>,
    ) -> Result<Self, Refusal> {
        let path =
            path.map(|(name, value)| (name.into(), percent_decode_str(value).decode_utf8_lossy()));
        let mut all = path.chain(form_urlencoded::parse(query.as_bytes())).chain(form);
        let mut params = Self(all.by_ref().take(PARAMS_MAX).collect());
        for (name, _) in
            params.0.iter_mut().filter(|(name, _)| name.trim_ascii().len() < name.len())
        {
            *name = name.trim_ascii().to_owned().into();
        }
        if all.next().is_some() { Err(Refusal::TooLarge) } else { Ok(params) }
    }

    /// The value of `name`, unless it is absent or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        let named = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.trim()).find(|value| !value.is_empty())
    }

    /// The value of `name`, or an error that says it is missing.
    pub fn required(&self, name: &'static str) -> Result<&str, Invalid> {
        self.get(name).ok_or(Invalid::Missing(name))
    }

    /// The value under the first of `names` that has one, or `""`.
    pub fn text(&self, names: &[&str]) -> &str {
        names.iter().find_map(|name| self.get(name)).unwrap_or("")
    }

    /// The value of `param` as a number, or `None` if it is absent.
    pub fn number<T: Number>(&self, param: &'static str) -> Result<Option<T>, Invalid> {
        let Some(text) = self.get(param) else { return Ok(None) };
        T::parse(text).map(Some).ok_or(Invalid::Value { param, expected: T::EXPECTED })
    }

    /// The parameter `weight`, checked against the range that Nacos allows.
    pub fn weight(&self) -> Result<Option<Weight>, Invalid> {
        self.number::<f64>("weight")?.map(Weight::try_from).transpose()
    }

    /// The value of `param` as a boolean, or `None` if it is absent. Besides `true` and `false`, it
    /// may be spelt `yes`, `on`, `1` and so on.
    pub fn flag(&self, param: &'static str) -> Result<Option<bool>, Invalid> {
        let Some(value) = self.get(param) else { return Ok(None) };
        let is_any = |words: [&str; 6]| words.iter().any(|word| value.eq_ignore_ascii_case(word));
        if is_any(["true", "t", "yes", "y", "on", "1"]) {
            Ok(Some(true))
        } else if is_any(["false", "f", "no", "n", "off", "0"]) {
            Ok(Some(false))
        } else {
            Err(Invalid::Value { param, expected: "true or false" })
        }
    }

    /// The service in `namespaceId`, `groupName` and `serviceName`. The last may be `group@@name`.
    pub fn service(&self) -> Result<ServiceKey, Invalid> {
        let [namespace, group, name] =
            ["namespaceId", "groupName", "serviceName"].map(|name| self.text(&[name]));
        ServiceKey::from_grouped(namespace, group, name)
    }

    /// As [`service`](Self::service), but `None` if the request has no `serviceName`.
    pub fn service_if_any(&self) -> Result<Option<ServiceKey>, Invalid> {
        self.get("serviceName").map(|_| self.service()).transpose()
    }

    /// The service in `key`, as `[namespace##]group@@name`.
    pub fn key(&self) -> Result<ServiceKey, Invalid> {
        let key = Some(self.required("key")?).filter(|key| key.contains("@@"));
        key.ok_or(Invalid::Value { param: "key", expected: "[namespace##]group@@service" })?.parse()
    }

    /// The group in `namespaceId` and `groupName`, each of which has a default.
    pub fn group(&self) -> Result<Group, Invalid> {
        Group::new(self.text(&["namespaceId"]), self.text(&["groupName"]))
    }

    /// The namespace in `namespaceId`, which is `public` by default.
    pub fn namespace(&self) -> Result<&str, Invalid> {
        Namespace::check_id(self.text(&["namespaceId"]))
    }

    /// The namespace in `namespaceId`, or `None` for all namespaces if the request names none.
    pub fn namespace_if_any(&self) -> Result<Option<&str>, Invalid> {
        self.get("namespaceId").map(Namespace::check_id).transpose()
    }

    /// The address in `ip` and `port`, both of which are required.
    pub fn address(&self) -> Result<Address, Invalid> {
        let ip = self.required("ip")?;
        let port: u16 = self.number("port")?.ok_or(Invalid::Missing("port"))?;
        Address::new(ip, port.into())
    }

    /// The cluster in `clusterName` or `cluster`, or `""` if the request names none.
    pub fn cluster(&self) -> &str {
        self.text(&["clusterName", "cluster"])
    }

    /// As [`cluster`](Self::cluster), but `DEFAULT` if the request names none.
    pub fn cluster_or_default(&self) -> &str {
        Some(self.cluster()).filter(|name| !name.is_empty()).unwrap_or(DEFAULT_CLUSTER)
    }

    /// The flag `enabled`, which 1.x SDKs spell `enable`.
    pub fn enabled(&self) -> Result<Option<bool>, Invalid> {
        Ok(self.flag("enabled")?.or(self.flag("enable")?))
    }

    /// The parameter `metadata`, which is a JSON object or `key=value,key=value`. Without it, the
    /// metadata is empty.
    pub fn metadata(&self) -> Result<Metadata, Invalid> {
        const MALFORMED: Invalid = Invalid::Value {
            param: "metadata",
            expected: "a JSON object of strings, or key=value,key=value",
        };
        let text = self.text(&["metadata"]);
        if text.starts_with('{') || text == "null" {
            return json::parse_param::<MetadataJson>("metadata", text)?.validate();
        }
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        let entries = entries.map(|entry| entry.split_once('=').map(|(k, v)| (k.trim(), v.trim())));
        let mut entries = entries.collect::<Option<SmallVec<[_; 4]>>>().ok_or(MALFORMED)?;
        if entries.len() > METADATA_ENTRIES_MAX {
            return Err(Invalid::TooMany { param: "metadata", max: METADATA_ENTRIES_MAX });
        }
        Metadata::new(&mut entries)
    }
}
