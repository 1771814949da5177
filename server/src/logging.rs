//! The log, on standard error.

use std::io::{IsTerminal, stderr};

use clap::{Parser, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, Parser)]
pub(crate) struct Logging {
    /// How much to log: error, warn, info or debug. No level logs requests
    #[arg(long, env = "ROLLCALL_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// How to write each line of the log
    #[arg(long, env = "ROLLCALL_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    #[arg(default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    /// Returns what changes the level.
    pub(crate) fn start(&self) -> impl Fn(Level) + use<> {
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let targets =
            |level| Targets::new().with_default(Level::ERROR).with_target("rollcall", level);
        let (levels, handle) = tracing_subscriber::reload::Layer::new(targets(self.log_level));
        tracing_subscriber::registry().with(lines).with(levels).init();
        // This fails only if the subscriber is gone.
        move |level| handle.reload(targets(level)).unwrap_or_default()
    }
}
