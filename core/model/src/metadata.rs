//! An instance's string map, and the `preserved.*` keys that the registry acts on.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serializer;

use super::Invalid;

/// The most bytes of keys and values on one instance.
pub const METADATA_BYTES_MAX: usize = 64 * 1024;

const NOT_STRINGS: Invalid = Invalid::Value { param: "metadata", expected: "an object of strings" };

/// How often an HTTP registration beats, and how long it may be silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BeatTiming {
    /// The time between beats, from `preserved.heart.beat.interval`.
    pub interval: Duration,
    /// The silence after which the instance is unhealthy, from `preserved.heart.beat.timeout`.
    pub unhealthy_after: Duration,
    /// The silence after which the instance is removed, from `preserved.ip.delete.timeout`.
    pub expires_after: Duration,
}

impl BeatTiming {
    /// Nacos's defaults.
    pub const DEFAULT: Self = Self {
        interval: Duration::from_secs(5),
        unhealthy_after: Duration::from_secs(15),
        expires_after: Duration::from_secs(30),
    };

    /// How long a healthy instance may be silent before it turns unhealthy or is removed.
    pub fn silence_max(self) -> Duration {
        self.unhealthy_after.min(self.expires_after)
    }
}

/// A map of strings to strings.
///
/// It is held as the text of a JSON object with sorted keys. So a list is encoded by copying that
/// text, and equal maps have equal bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The empty map is the empty string, which needs no allocation.
    json: Box<str>,
    /// The parsed `preserved.*` keys, or `None` if they leave everything at its default.
    preserved: Option<Box<Preserved>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Preserved {
    timing: BeatTiming,
    id_generator: Option<Box<str>>,
}

impl Metadata {
    /// Builds the map, and sorts `entries` in doing so. Of equal keys, the last wins.
    ///
    /// Fails if the entries exceed [`METADATA_BYTES_MAX`], or set a beat interval that is longer
    /// than a timeout.
    pub fn new<S: AsRef<str>>(entries: &mut [(S, S)]) -> Result<Self, Invalid> {
        let metadata = Self::within(METADATA_BYTES_MAX, entries)?;
        let timing = metadata.beat_timing();
        if timing.silence_max() < timing.interval {
            return Err(Invalid::BeatTiming);
        }
        Ok(metadata)
    }

    /// Returns this map with the entries of `other` laid over it. This cannot fail: if the result
    /// would have a timeout below its beat interval, the interval becomes a third of that timeout.
    pub(crate) fn shadowed_by(&self, other: &Self) -> Self {
        if other.is_empty() {
            return self.clone();
        }
        let mut entries = Vec::from_iter(self.to_map().into_iter().chain(other.to_map()));
        let mut both = Self::within(usize::MAX, &mut entries).unwrap_or_else(|_| self.clone());
        if let Some(Preserved { timing, .. }) = both.preserved.as_deref_mut()
            && timing.silence_max() < timing.interval
        {
            timing.interval = timing.silence_max() / 3;
        }
        both
    }

    fn within<S: AsRef<str>>(bytes_max: usize, entries: &mut [(S, S)]) -> Result<Self, Invalid> {
        if entries.is_empty() {
            return Ok(Self::default());
        }
        let bytes: usize = entries.iter().map(|(k, v)| k.as_ref().len() + v.as_ref().len()).sum();
        if bytes > bytes_max {
            return Err(Invalid::TooLong { param: "Metadata", max: bytes_max });
        }
        entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let distinct = || {
            let runs = entries.chunk_by(|a, b| a.0.as_ref() == b.0.as_ref());
            runs.filter_map(<[_]>::last).map(|(key, value)| (key.as_ref(), value.as_ref()))
        };

        // Each entry adds four quotes, a colon and a comma. Only escapes can exceed this capacity.
        let mut json = Vec::with_capacity(bytes + 6 * entries.len() + 1);
        let written = serde_json::Serializer::new(&mut json).collect_map(distinct());
        let json = written.ok().and_then(|()| String::from_utf8(json).ok());
        Ok(Self { json: json.ok_or(NOT_STRINGS)?.into(), preserved: Preserved::find(distinct()) })
    }

    /// Reads what [`as_json`](Self::as_json) wrote.
    pub fn from_json(json: &str) -> Result<Self, Invalid> {
        let map: BTreeMap<String, String> = serde_json::from_str(json).map_err(|_| NOT_STRINGS)?;
        map.try_into()
    }

    /// Whether the map has no entries.
    pub fn is_empty(&self) -> bool {
        self.json.is_empty()
    }

    /// The map as a JSON object.
    pub fn as_json(&self) -> &str {
        if self.is_empty() { "{}" } else { &self.json }
    }

    /// Copies the entries into a map. Each call parses the JSON again.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        serde_json::from_str(self.as_json()).unwrap_or_default()
    }

    /// The timing that the `preserved.*` keys set, with Nacos's default for each that is absent.
    pub fn beat_timing(&self) -> BeatTiming {
        self.preserved.as_ref().map_or(BeatTiming::DEFAULT, |preserved| preserved.timing)
    }

    /// The value of `preserved.instance.id.generator`.
    pub fn id_generator(&self) -> Option<&str> {
        self.preserved.as_ref()?.id_generator.as_deref()
    }
}

impl TryFrom<BTreeMap<String, String>> for Metadata {
    type Error = Invalid;

    fn try_from(map: BTreeMap<String, String>) -> Result<Self, Invalid> {
        Self::new(&mut Vec::from_iter(map))
    }
}

impl Preserved {
    fn find<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Option<Box<Self>> {
        const NONE: Preserved = Preserved { timing: BeatTiming::DEFAULT, id_generator: None };
        let mut found = NONE;
        for (key, value) in entries {
            let duration = match key {
                "preserved.heart.beat.interval" => &mut found.timing.interval,
                "preserved.heart.beat.timeout" => &mut found.timing.unhealthy_after,
                "preserved.ip.delete.timeout" => &mut found.timing.expires_after,
                "preserved.instance.id.generator" => {
                    found.id_generator = Some(value.into());
                    continue;
                }
                _ => continue,
            };
            // SDKs take the default for a value that is not a number, and beat accordingly.
            if let Ok(millis) = value.trim().parse() {
                *duration = Duration::from_millis(millis);
            }
        }
        (found != NONE).then(|| Box::new(found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sorted_and_the_last_value_wins() {
        let metadata = Metadata::new(&mut [("b", "1"), ("a", "\"雪\n"), ("b", "2")]).unwrap();
        assert_eq!(metadata.as_json(), r#"{"a":"\"雪\n","b":"2"}"#);
        assert_eq!(metadata.to_map()["a"], "\"雪\n");
    }

    #[test]
    fn preserved_keys_override_the_timing() {
        let metadata = Metadata::new(&mut [
            ("preserved.heart.beat.interval", " 1000"),
            ("preserved.heart.beat.timeout", "3000"),
            ("preserved.ip.delete.timeout", "soon"),
        ]);
        let expected = BeatTiming {
            interval: Duration::from_secs(1),
            unhealthy_after: Duration::from_secs(3),
            expires_after: Duration::from_secs(30),
        };
        assert_eq!(metadata.unwrap().beat_timing(), expected);
    }

    #[test]
    fn a_timeout_below_the_interval_is_refused() {
        for key in ["preserved.heart.beat.timeout", "preserved.ip.delete.timeout"] {
            assert_eq!(Metadata::new(&mut [(key, "4999")]), Err(Invalid::BeatTiming));
        }
    }

    #[test]
    fn an_overlay_cannot_make_beats_too_rare_for_the_timeout() {
        let interval = "preserved.heart.beat.interval";
        let timeout = "preserved.heart.beat.timeout";
        let registered = Metadata::new(&mut [(interval, "500"), (timeout, "3000")]).unwrap();
        let both = registered.shadowed_by(&Metadata::new(&mut [(interval, "5000")]).unwrap());
        assert_eq!(both.beat_timing().interval, Duration::from_secs(1));
    }

    #[test]
    fn the_size_limit_counts_keys_and_values() {
        let value = "v".repeat(METADATA_BYTES_MAX - 1);
        assert!(Metadata::new(&mut [("k", &*value)]).is_ok());
        assert_eq!(
            Metadata::new(&mut [("kk", &*value)]),
            Err(Invalid::TooLong { param: "Metadata", max: METADATA_BYTES_MAX })
        );
    }
}
