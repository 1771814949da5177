//! Writes files so that a crash leaves the old one or the whole new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// Replaces the file at `path` with `parts`, readable only by its owner. If `path` is a symbolic
/// link, its target is replaced.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let draft = path.with_added_extension("part");
    let written = create_private(&draft).and_then(|mut file| {
        parts.iter().try_for_each(|part| file.write_all(part))?;
        rename_durably(&draft, &path)
    });
    // A partly written draft is of no use, and would only take up disk space.
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Writes over the start of a file, without a sync. That needs no free room, once the file exists.
pub(crate) fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    file.write_all_at(bytes, 0)
}

/// Renames `draft` to `path`. The file and its directory are synced, so that the new contents
/// survive a power failure.
pub(crate) fn rename_durably(draft: &Path, path: &Path) -> io::Result<()> {
    File::open(draft)?.sync_all()?;
    fs::rename(draft, path)?;
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}

/// Creates or empties a file that only its owner can read, since it may hold passwords.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, symlink};
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn links_and_special_files_stay_what_they_are() {
        let home = tempfile::tempdir().unwrap();
        let [file, link, socket] = ["file", "link", "socket"].map(|name| home.path().join(name));
        replace(&file, &[b"old"]).unwrap();
        symlink(&file, &link).unwrap();
        replace(&link, &[b"n", b"ew"]).unwrap();
        assert!(link.is_symlink() && fs::read(&file).unwrap() == b"new");

        let _listener = UnixListener::bind(&socket).unwrap();
        assert!(replace(&socket, &[]).is_err());
        assert!(fs::metadata(&socket).unwrap().file_type().is_socket());
    }
}
