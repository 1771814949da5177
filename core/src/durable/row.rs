//! Durable data as lines of JSON, which is how snapshots and backups hold it.

use rollcall_model::{
    AccountName, Address, Checker, ClusterName, ClusterSettings, Instance, Namespace, Overlay,
    Permission, ServiceKey, ServiceSettings, Switches, User,
};
use serde::{Deserialize, Serialize};

/// The first line of a backup.
pub const BACKUP_START: &str = r#"{"rollcall_backup":1}"#;
/// The last line of a backup, which shows that the file was not cut short.
pub const BACKUP_END: &str = r#"{"end":true}"#;

/// One self-contained piece of durable data. A user's row comes before those of its roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Row {
    Switches(Switches),
    Namespace(Namespace),
    User(User),
    Role { role: AccountName, user: AccountName },
    Permission(Permission),
    Service { service: ServiceKey, ephemeral: bool, settings: ServiceSettings },
    Cluster { service: ServiceKey, name: ClusterName, settings: ClusterSettings },
    Overlay { service: ServiceKey, address: Address, overlay: Overlay },
    Instance { service: ServiceKey, instance: Instance },
}

impl Row {
    pub fn is_account(&self) -> bool {
        matches!(self, Self::User(_) | Self::Role { .. } | Self::Permission(_))
    }

    pub fn user_mut(&mut self) -> Option<&mut User> {
        if let Self::User(user) = self { Some(user) } else { None }
    }

    /// Whether the row holds a password, a password's hash, or headers that may be credentials.
    pub fn has_secret(&self) -> bool {
        match self {
            Self::User(_) => true,
            Self::Cluster { settings, .. } => match &settings.checker {
                Checker::Mysql { password, .. } => !password.is_empty(),
                Checker::Http { headers, .. } => !headers.trim().is_empty(),
                Checker::None | Checker::Tcp => false,
            },
            _ => false,
        }
    }
}

/// Why rows cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error("line {line}: {cause}")]
    Row { line: usize, cause: String },
    #[error("it is not a backup: the first line should be {BACKUP_START}")]
    NoBackup,
    #[error("it has format {0}, and this release reads format 1")]
    Format(u64),
    #[error("it is cut short: the last line should be {BACKUP_END}")]
    CutShort,
}

/// Appends one line of JSON to `out` for each row.
pub fn write_rows(rows: &[Row], out: &mut Vec<u8>) -> serde_json::Result<()> {
    rows.iter().try_for_each(|row| serde_json::to_writer(&mut *out, row).map(|()| out.push(b'\n')))
}

/// Parses one row from each line of `text` that is not blank.
pub fn read_rows(text: &str) -> impl Iterator<Item = Result<Row, RowError>> {
    lines(text).map(parse)
}

/// Parses a backup, after checking by its first and last lines that it is whole.
pub fn read_backup(text: &str) -> Result<Vec<Row>, RowError> {
    let field = |line: Option<(usize, &str)>, name: &str| {
        serde_json::from_str::<serde_json::Value>(line?.1).ok()?.get(name).cloned()
    };
    let mut lines = Vec::from_iter(lines(text.trim_start_matches('\u{feff}'))).into_iter();
    match field(lines.next(), "rollcall_backup").and_then(|format| format.as_u64()) {
        None => Err(RowError::NoBackup),
        Some(1) if field(lines.next_back(), "end").is_some() => lines.map(parse).collect(),
        Some(1) => Err(RowError::CutShort),
        Some(format) => Err(RowError::Format(format)),
    }
}

/// Yields the lines that are not blank, each with its number from 1.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
}

fn parse((line, json): (usize, &str)) -> Result<Row, RowError> {
    serde_json::from_str(json).map_err(|error| RowError::Row {
        line,
        cause: error
            .to_string()
            .replace(" at line 1 column", " at column")
            .escape_debug()
            .collect(),
    })
}
