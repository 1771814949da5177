//! The log, on standard error.

use std::fmt;
use std::io::{self, IsTerminal, Write, stderr};

use clap::{Parser, ValueEnum};
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use rollcall::printable;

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
        let lines = tracing_subscriber::fmt::layer().with_target(false);
        let lines = match self.log_format {
            Format::Text => {
                let lines = lines.fmt_fields(debug_fn(write_field).delimited(" "));
                lines.with_ansi(stderr().is_terminal()).with_writer(stderr).boxed()
            }
            Format::Json => lines.json().flatten_event(true).with_writer(|| JsonLines).boxed(),
        };
        let targets =
            |level| Targets::new().with_default(Level::ERROR).with_target("rollcall", level);
        let (levels, handle) = tracing_subscriber::reload::Layer::new(targets(self.log_level));
        tracing_subscriber::registry().with(lines).with(levels).init();
        // This fails only if the subscriber is gone.
        move |level| handle.reload(targets(level)).unwrap_or_default()
    }
}

fn write_field(out: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let value = printable(&format!("{value:?}"));
    match field.name() {
        "message" => out.write_str(&value),
        name => write!(out, "{name}={value}"),
    }
}

/// Standard error, for a formatter that writes one whole line of JSON at a time.
struct JsonLines;

impl Write for JsonLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = printable(String::from_utf8_lossy(bytes).trim_end()) + "\n";
        stderr().write_all(line.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        stderr().flush()
    }
}
