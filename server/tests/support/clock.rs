//! A system clock for one server, which a test can step. libfaketime provides it.

use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

pub(crate) struct FakeClock(NamedTempFile);

impl FakeClock {
    pub(crate) fn new() -> Self {
        let clock = Self(NamedTempFile::new().unwrap());
        clock.set_ahead(0);
        clock
    }

    /// Steps the clock to `seconds` from the true time.
    pub(crate) fn set_ahead(&self, seconds: i64) {
        // The file is replaced whole, as the server may read it at any moment.
        let draft = self.0.path().with_extension("new");
        std::fs::write(&draft, format!("{seconds:+}")).unwrap();
        std::fs::rename(draft, &self.0).unwrap();
    }

    pub(crate) fn install<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        // The `faketime` command would stand between the test and the server's process.
        let mut ask = Command::new("faketime");
        let library = ask.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap();
        command
            .env("LD_PRELOAD", String::from_utf8(library.stdout).unwrap().trim())
            .env("FAKETIME_TIMESTAMP_FILE", self.0.path())
            .envs(["FAKETIME_NO_CACHE", "DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|it| (it, "1")))
    }
}

/// Whether a time in milliseconds since 1970 is the true time, give or take a slow test.
pub(crate) fn is_about_now(epoch_ms: u64) -> bool {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    now.abs_diff(Duration::from_millis(epoch_ms)) < Duration::from_secs(100)
}
