//! Reads JSON as leniently as Jackson, with which Nacos reads it.
//!
//! Clients rely on that: the C++ SDK quotes every number, and the Node and Python SDKs pass a port
//! on as text if they were given it as text.
//!
//! | Wanted | Also taken |
//! |---|---|
//! | Whole number | A string that holds one; a fraction, which is cut off |
//! | Number | A string that holds one |
//! | Boolean | `"true"` and `"false"`; a whole number, of which all but 0 are true |
//! | String | A number or boolean, as it was written |
//! | Object | A field that is repeated, of which the last counts |
//!
//! A string that is blank or says `null` stands for 0 and for false.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess, Unexpected,
    Visitor,
};
use serde_json::Error;
use serde_json::value::RawValue;

use super::Text;

/// A JSON value that converts itself to the type that is asked of it.
#[derive(Clone, Copy)]
pub(super) struct Coerced<'de>(pub(super) &'de RawValue);

/// Reads a decimal number as Java does, which allows a suffix for its type, as in `0.1f`.
pub fn parse_decimal(text: &str) -> Option<f64> {
    text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok()
}

impl<'de> Coerced<'de> {
    /// A string's content, or any other scalar as it was written. `None` for a list or an object.
    pub(super) fn text(self) -> Option<Cow<'de, str>> {
        let json = self.0.get();
        match json.as_bytes() {
            [b'"', content @ .., b'"'] if !content.contains(&b'\\') => {
                Some(json[1..=content.len()].into())
            }
            [b'"', ..] => self.strict().deserialize_bytes(LossyString).ok().map(Cow::Owned),
            [b'{' | b'[', ..] => None,
            _ => Some(json.into()),
        }
    }

    fn strict(self) -> serde_json::Deserializer<serde_json::de::StrRead<'de>> {
        serde_json::Deserializer::from_str(self.0.get())
    }

    fn is_string(self) -> bool {
        self.0.get().starts_with('"')
    }

    /// Reads a number or a boolean with `parse`, which is given the value's trimmed text.
    fn scalar<T: Default>(
        self,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Error> {
        let value = self.text().and_then(|text| match text.trim() {
            "" | "null" => Some(T::default()),
            text => parse(text),
        });
        value.ok_or_else(|| Error::custom(format_args!("expected {expected}")))
    }

    fn whole_number(self) -> Result<i64, Error> {
        self.scalar("a whole number", |text| match text.parse() {
            Ok(number) => Some(number),
            Err(_) if self.is_string() => None,
            Err(_) => text.parse::<f64>().ok().map(|fraction| fraction as i64),
        })
    }

    fn boolean(self) -> Result<bool, Error> {
        self.scalar("true or false", |text| match text {
            "true" | "True" | "TRUE" => Some(true),
            "false" | "False" | "FALSE" => Some(false),
            _ if self.is_string() => None,
            _ => text.parse::<i64>().ok().map(|number| number != 0),
        })
    }
}

/// Implements each `Deserializer` method after the colon as a call of the method before it.
macro_rules! same_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Coerced<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.strict().deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.boolean()?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.whole_number()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.scalar("a number", parse_decimal)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text() {
            Some(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Some(Cow::Owned(text)) => visitor.visit_string(text),
            None => Err(Error::invalid_type(Unexpected::Other("list or object"), &visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.get() == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.strict().deserialize_seq(Items(visitor))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let values = self.strict().deserialize_map(LastValues(fields))?;
        visitor.visit_map(MapDeserializer::new(values.into_iter()))
    }

    /// A `RawValue` is read through this method, and only `serde_json` can supply one.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.strict().deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    same_as!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32);
    same_as!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    same_as!(deserialize_f64: deserialize_f32);
    same_as!(deserialize_str: deserialize_string);

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct map enum identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for Coerced<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Wraps a list, and the visitor of that list, so that each item is coerced.
struct Items<T>(T);

impl<'de, V: Visitor<'de>> Visitor<'de> for Items<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(Items(list))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(item) = self.0.next_element()? else { return Ok(None) };
        seed.deserialize(Coerced(item)).map(Some).map_err(A::Error::custom)
    }
}

/// Collects the last value that an object has for each of the named fields.
struct LastValues(&'static [&'static str]);

impl<'de> Visitor<'de> for LastValues {
    type Value = BTreeMap<&'static str, Coerced<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut values = BTreeMap::new();
        while let Some((name, value)) = object.next_entry::<Text, &RawValue>()? {
            if let Some(field) = self.0.iter().find(|field| **field == &*name) {
                values.insert(*field, Coerced(value));
            }
        }
        Ok(values)
    }
}

/// Reads a string in which half of a surrogate pair may stand alone, as it can in Java.
struct LossyString;

impl Visitor<'_> for LossyString {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: serde::de::Error>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde::de::DeserializeOwned;

    use crate::json::parse;

    #[derive(Debug, Deserialize)]
    struct Holder<T> {
        value: T,
    }

    fn read<T: DeserializeOwned>(value: &str) -> Option<T> {
        let json = format!(r#"{{"value":{value}}}"#);
        parse::<Holder<T>>(json.as_bytes()).ok().map(|holder| holder.value)
    }

    /// The expected values are those of Nacos 2.5.1's `JacksonUtils`.
    #[test]
    fn each_value_converts_as_it_does_in_jackson() {
        for (json, whole, decimal, boolean, text) in [
            (r#""""#, Some(0), Some(0.0), Some(false), Some("")),
            (r#""null""#, Some(0), Some(0.0), Some(false), Some("null")),
            (r#"" 80 ""#, Some(80), Some(80.0), None, Some(" 80 ")),
            (r#""+080""#, Some(80), Some(80.0), None, Some("+080")),
            (r#""80.0""#, None, Some(80.0), None, Some("80.0")),
            (r#""1.5f""#, None, Some(1.5), None, Some("1.5f")),
            (r#""0x10""#, None, None, None, Some("0x10")),
            (r#""True""#, None, None, Some(true), Some("True")),
            (r#"" false ""#, None, None, Some(false), Some(" false ")),
            (r#""yes""#, None, None, None, Some("yes")),
            (r#""1""#, Some(1), Some(1.0), None, Some("1")),
            ("80.9", Some(80), Some(80.9), None, Some("80.9")),
            ("8e1", Some(80), Some(80.0), None, Some("8e1")),
            ("1.10", Some(1), Some(1.1), None, Some("1.10")),
            ("0", Some(0), Some(0.0), Some(false), Some("0")),
            ("2", Some(2), Some(2.0), Some(true), Some("2")),
            ("true", None, None, Some(true), Some("true")),
            ("[80]", None, None, None, None),
            ("{}", None, None, None, None),
        ] {
            assert_eq!(read::<i32>(json), whole, "{json}");
            assert_eq!(read::<f64>(json), decimal, "{json}");
            assert_eq!(read::<bool>(json), boolean, "{json}");
            assert_eq!(read::<String>(json).as_deref(), text, "{json}");
        }
    }

    #[test]
    fn repeats_a_byte_order_mark_and_trailing_text_are_passed_over() {
        for json in [r#"{"value":1,"value":2}"#, "\u{feff}{\"value\":2}", r#"{"value":2} more"#] {
            assert_eq!(parse::<Holder<u8>>(json.as_bytes()).unwrap().value, 2, "{json}");
        }
    }

    #[test]
    fn a_refusal_names_the_place_and_what_belongs_there() {
        let json = br#"{"value":[{"value":"1"},{"value":"one"}]}"#;
        let refusal = parse::<Holder<Vec<Holder<u8>>>>(json).unwrap_err();
        assert_eq!(refusal.to_string(), "value[1].value: expected a whole number");
    }
}
