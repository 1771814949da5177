//! `rollcall backup`, `restore` and `recover`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rollcall_core::durable::{Row, read_backup, write_rows};
use rollcall_transport::client::HttpClient;

use crate::Error;
use crate::data_dir::{DataDir, create_private, rename_durably};

/// A request takes no further row once it has this much. Encoded, it stays below the body's limit.
const REQUEST_BYTES: usize = 128 * 1024;

/// Writes all durable data to `file`, which is replaced only by a whole backup. Returns how many
/// rows it has.
pub async fn backup(client: &HttpClient, file: &Path) -> Result<usize, Error> {
    let backup = client.backup().await?;
    let rows = read(file, &backup)?.len();
    let mut draft = file.as_os_str().to_owned();
    draft.push(".part");
    let draft = PathBuf::from(draft);
    let written = create_private(&draft)
        .and_then(|mut draft| draft.write_all(&backup))
        .and_then(|()| rename_durably(&draft, file));
    written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(about(file))?;
    Ok(rows)
}

/// Checks all of `file`, and then adds its rows to the cluster's. Returns how many there were.
pub async fn restore(client: &HttpClient, file: &Path) -> Result<usize, Error> {
    let rows = read(file, &fs::read(file).map_err(about(file))?)?;
    put(client, &rows).await.map(|()| rows.len())
}

/// Makes a stopped node's copy of the durable data the start of a new cluster.
pub fn recover(data_dir: &Path) -> Result<(), Error> {
    DataDir::recover(data_dir).map_err(|source| Error::DataDir { path: data_dir.into(), source })
}

async fn put(client: &HttpClient, rows: &[Row]) -> Result<(), Error> {
    let mut lines = Vec::new();
    for (count, row) in (1..).zip(rows) {
        write_rows(std::slice::from_ref(row), &mut lines).map_err(io::Error::from)?;
        if lines.len() >= REQUEST_BYTES || count == rows.len() {
            client.restore(&String::from_utf8_lossy(&std::mem::take(&mut lines))).await?;
        }
    }
    Ok(())
}

fn read(file: &Path, backup: &[u8]) -> Result<Vec<Row>, Error> {
    let text = std::str::from_utf8(backup).map_err(io::Error::other).map_err(about(file))?;
    read_backup(text).map_err(io::Error::other).map_err(about(file))
}

fn about(file: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::File { path: file.into(), source }
}
