//! The log, on standard error.

use std::fmt;
use std::io::{self, IsTerminal, Write, stderr};

use clap::{Parser, ValueEnum};
use rollcall::printable;
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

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
    /// Installs the logger. Returns a function that changes its level.
    pub(crate) fn start(&self) -> impl Fn(Level) + use<> {
        let lines = self.log_format.layer(stderr, stderr().is_terminal());
        let targets =
            |level| Targets::new().with_default(Level::ERROR).with_target("rollcall", level);
        let (levels, handle) = tracing_subscriber::reload::Layer::new(targets(self.log_level));
        tracing_subscriber::registry().with(lines).with(levels).init();
        // This fails only if the subscriber is gone.
        move |level| handle.reload(targets(level)).unwrap_or_default()
    }
}

impl Format {
    /// Writes lines in which every value is [`printable`], however the code that logs it formats it.
    fn layer<W: Write + 'static>(
        self,
        writer: impl Fn() -> W + Send + Sync + 'static,
        has_colour: bool,
    ) -> Box<dyn Layer<Registry> + Send + Sync> {
        let lines = tracing_subscriber::fmt::layer().with_target(false);
        match self {
            Self::Text => {
                let lines = lines.fmt_fields(debug_fn(write_field).delimited(" "));
                lines.with_ansi(has_colour).with_writer(writer).boxed()
            }
            Self::Json => {
                lines.json().flatten_event(true).with_writer(move || JsonLines(writer())).boxed()
            }
        }
    }
}

fn write_field(out: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let value = printable(&format!("{value:?}"));
    match field.name() {
        "message" => out.write_str(&value),
        name => write!(out, "{name}={value}"),
    }
}

/// The writer of a formatter that writes one whole line of JSON at a time.
struct JsonLines<W>(W);

impl<W: Write> Write for JsonLines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = printable(String::from_utf8_lossy(bytes).trim_end()) + "\n";
        self.0.write_all(line.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_field_can_break_or_reorder_a_line() {
        let name = "a\u{202e}b\n\u{9b}";
        for format in [Format::Text, Format::Json] {
            let log = tempfile::NamedTempFile::new().unwrap();
            let file = log.reopen().unwrap();
            let layer = format.layer(move || file.try_clone().unwrap(), false);
            tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
                tracing::warn!(plain = name, displayed = %name, "about {name}");
            });
            let text = std::fs::read_to_string(&log).unwrap();
            assert!(text.is_ascii() && text.lines().count() == 1, "{text}");
            assert_eq!(text.matches("202e").count(), 3, "{text}");
        }
    }
}
