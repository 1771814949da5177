//! `rollcall backup`, `restore` and `recover`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;
use rollcall_client::HttpClient;
use rollcall_core::durable::{Row, read_backup, write_rows};

use super::Remote;
use super::output::line;
use crate::cli::Error;
use crate::disk::files;
use crate::node;

/// A request takes no further row once it has this many bytes. Even URL-encoded, it then stays
/// below the server's limit on a body.
const REQUEST_BYTES: usize = 128 * 1024;

#[derive(Debug, Args)]
pub struct Transfer {
    /// The backup, as lines of JSON
    file: PathBuf,
    #[command(flatten)]
    remote: Remote,
}

impl Transfer {
    /// Fetches a backup, and checks that it is complete before it replaces the file.
    pub(super) async fn back_up(&self) -> Result<(), Error> {
        let file = &self.file;
        let backup = self.remote.http()?.backup().await?;
        let rows = read(file, &backup)?.len();
        files::replace(file, &[&backup]).map_err(about(file))?;
        Ok(line(format!("saved {rows} rows"))?)
    }

    /// Checks all of the file, and then adds its rows to the cluster's.
    pub(super) async fn restore(&self) -> Result<(), Error> {
        let backup = fs::read(&self.file).map_err(about(&self.file))?;
        let mut rows = read(&self.file, &backup)?;
        // The caller's own account goes last. Its row may change the caller's password, after which
        // no further request would be accepted.
        rows.sort_by_key(
            |row| matches!(row, Row::User(one) if one.name.as_str() == self.remote.options.user()),
        );
        put(&self.remote.http()?, &rows).await?;
        Ok(line(format!("restored {} rows", rows.len()))?)
    }
}

/// Makes a stopped node's copy of the durable data the start of a new cluster.
pub(super) fn recover(data_dir: &Path) -> Result<(), Error> {
    node::recover(data_dir)?;
    Ok(line("start this node, and the others on empty data directories")?)
}

/// Sends `rows` to the cluster, in as many requests as their size needs.
pub(super) async fn put(client: &HttpClient, rows: &[Row]) -> Result<(), Error> {
    let mut lines = Vec::new();
    for (count, row) in (1..).zip(rows) {
        write_rows(std::slice::from_ref(row), &mut lines).map_err(io::Error::from)?;
        if lines.len() >= REQUEST_BYTES || count == rows.len() {
            client.restore(&String::from_utf8_lossy(&std::mem::take(&mut lines))).await?;
        }
    }
    Ok(())
}

pub(super) fn read(file: &Path, backup: &[u8]) -> Result<Vec<Row>, Error> {
    let text = std::str::from_utf8(backup).map_err(io::Error::other).map_err(about(file))?;
    read_backup(text).map_err(io::Error::other).map_err(about(file))
}

fn about(file: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::File { path: file.into(), source }
}
