//! The settings that an operator changes while the cluster runs.

use serde::{Deserialize, Serialize};

use super::{BeatTiming, Invalid};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switches {
    /// For instances that set none of their own.
    pub beat_interval_ms: u32,
    /// How long clients may keep a list before they poll.
    pub cache_ms: u32,
    pub light_beats: bool,
    pub pushes: bool,
    /// The kind of an HTTP registration that names none.
    pub default_ephemeral: bool,
    /// Whether probes run, and missed beats count.
    pub health_checks: bool,
    /// How many probes in a row change an instance's health.
    pub check_times: u32,
    pub tcp_pace: Pace,
    pub http_pace: Pace,
    pub mysql_pace: Pace,
    /// Whether nodes report that they are not ready, while they go on serving.
    pub reports_down: bool,
}

/// Nacos's defaults.
impl Default for Switches {
    fn default() -> Self {
        Self {
            beat_interval_ms: BeatTiming::DEFAULT.interval.as_millis() as u32,
            cache_ms: 10_000,
            light_beats: true,
            pushes: true,
            default_ephemeral: true,
            health_checks: true,
            check_times: 3,
            tcp_pace: Pace { min: 1000, max: 5000, factor: 0.75 },
            http_pace: Pace { min: 500, max: 5000, factor: 0.85 },
            mysql_pace: Pace { min: 2000, max: 3000, factor: 0.65 },
            reports_down: false,
        }
    }
}

/// The range of milliseconds between two probes, and the weight of the last interval in the next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub min: u32,
    pub max: u32,
    pub factor: f32,
}

/// A new value for one of the [`Switches`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    BeatIntervalMs(u32),
    CacheMs(u32),
    LightBeats(bool),
    Pushes(bool),
    DefaultEphemeral(bool),
    HealthChecks(bool),
    CheckTimes(u32),
    TcpPace(Pace),
    HttpPace(Pace),
    MysqlPace(Pace),
    ReportsDown(bool),
}

impl Switches {
    pub fn with(mut self, switch: Switch) -> Result<Self, Invalid> {
        match switch {
            Switch::BeatIntervalMs(millis) => self.beat_interval_ms = millis,
            Switch::CacheMs(millis) => self.cache_ms = millis,
            Switch::LightBeats(on) => self.light_beats = on,
            Switch::Pushes(on) => self.pushes = on,
            Switch::DefaultEphemeral(on) => self.default_ephemeral = on,
            Switch::HealthChecks(on) => self.health_checks = on,
            Switch::CheckTimes(times) => self.check_times = times,
            Switch::TcpPace(pace) => self.tcp_pace = pace,
            Switch::HttpPace(pace) => self.http_pace = pace,
            Switch::MysqlPace(pace) => self.mysql_pace = pace,
            Switch::ReportsDown(on) => self.reports_down = on,
        }
        self.checked()
    }

    pub fn checked(self) -> Result<Self, Invalid> {
        let is_sound =
            |pace: Pace| (100..=pace.max).contains(&pace.min) && (0.0..=1.0).contains(&pace.factor);
        // An interval near the timeout would have live instances turn unhealthy between beats.
        let expected = if !(100..=10_000).contains(&self.beat_interval_ms) {
            "between 100 and 10000"
        } else if self.cache_ms < 10_000 {
            "at least 10000"
        } else if self.check_times == 0 {
            "at least 1"
        } else if ![self.tcp_pace, self.http_pace, self.mysql_pace].into_iter().all(is_sound) {
            "{min, max, factor}, with min from 100 to max, and factor from 0 to 1"
        } else {
            return Ok(self);
        };
        Err(Invalid::Value { param: "value", expected })
    }
}
