//! Prints commands' output. Text is escaped, so that nothing a client has registered can break a
//! line or control the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;
use tabwriter::TabWriter;

use crate::cli::printable;

/// A heading, and how to fill the cells below it.
pub(super) type Column = (&'static str, fn(&Value) -> String);

#[derive(Debug, Args)]
pub(super) struct Format {
    /// Print JSON instead of a table
    #[arg(long)]
    pub(super) json: bool,
}

impl Format {
    pub(super) fn print(&self, rows: &[Value], columns: &[Column]) -> io::Result<()> {
        if self.json {
            return line(Value::from(rows));
        }
        let mut table = TabWriter::new(io::BufWriter::new(io::stdout().lock()));
        let headings = Vec::from_iter(columns.iter().map(|(heading, _)| *heading));
        writeln!(table, "{}", headings.join("\t"))?;
        rows.iter().try_for_each(|row| writeln!(table, "{}", cells(row, columns).join("\t")))?;
        table.flush()
    }
}

pub(super) fn cells(row: &Value, columns: &[Column]) -> Vec<String> {
    columns.iter().map(|(_, fill)| printable(&fill(row))).collect()
}

/// Prints a line. Unlike `println!`, this does not panic when the reader has closed the pipe.
pub(super) fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

/// Formats a value for a cell: a string without its quotes, and `null` as a dash.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn local_time(epoch_us: u64) -> String {
    let time = epoch_us.try_into().ok().and_then(|micros| Timestamp::from_microsecond(micros).ok());
    time.unwrap_or_default().to_zoned_datetime(TimeZone::system()).strftime("%F %T%.3f").to_string()
}
