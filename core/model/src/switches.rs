//! The settings that an operator changes while the cluster runs.

use serde::{Deserialize, Serialize};

use super::{BeatTiming, Invalid};

/// The cluster-wide settings that Nacos calls switches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switches {
    /// The beat interval for HTTP instances whose metadata sets none.
    pub beat_interval_ms: u32,
    /// How long clients may keep a list before they poll.
    pub cache_ms: u32,
    /// Whether HTTP clients are told that their beats may leave out the instance's description.
    pub light_beats: bool,
    /// Whether changes are pushed to subscribers.
    pub pushes: bool,
    /// Whether an HTTP registration is ephemeral if it does not say.
    pub default_ephemeral: bool,
    /// Whether persistent instances are checked, and missed beats count against HTTP instances.
    pub health_checks: bool,
    /// How many health checks in a row it takes to change an instance's health.
    pub check_times: u32,
    /// How often TCP health checks run.
    pub tcp_pace: Pace,
    /// How often HTTP health checks run.
    pub http_pace: Pace,
    /// How often health checks of the `MYSQL` kind run.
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

/// How often an instance's health is checked. The interval is a moving average of the instance's
/// response times, kept within a range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// The shortest interval, in milliseconds.
    pub min: u32,
    /// The longest interval, in milliseconds.
    pub max: u32,
    /// The weight of the previous interval in the average, from 0 to 1.
    pub factor: f32,
}

/// A new value for one of the [`Switches`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// Sets [`Switches::beat_interval_ms`].
    BeatIntervalMs(u32),
    /// Sets [`Switches::cache_ms`].
    CacheMs(u32),
    /// Sets [`Switches::light_beats`].
    LightBeats(bool),
    /// Sets [`Switches::pushes`].
    Pushes(bool),
    /// Sets [`Switches::default_ephemeral`].
    DefaultEphemeral(bool),
    /// Sets [`Switches::health_checks`].
    HealthChecks(bool),
    /// Sets [`Switches::check_times`].
    CheckTimes(u32),
    /// Sets [`Switches::tcp_pace`].
    TcpPace(Pace),
    /// Sets [`Switches::http_pace`].
    HttpPace(Pace),
    /// Sets [`Switches::mysql_pace`].
    MysqlPace(Pace),
    /// Sets [`Switches::reports_down`].
    ReportsDown(bool),
}

impl Switches {
    /// Returns the switches with one of them changed. Fails if its new value is out of range.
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

    /// Returns the switches if every value is in range.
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
