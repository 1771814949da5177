//! The journal of ephemeral instances. From it, a restarted node lists the same instances as
//! before, until their clients have registered again.
//!
//! The file is never synced. Its contents are useful for only a few minutes, and clients and peers
//! make up for whatever it loses.

mod file;

use std::fs::{self, File};
use std::future::poll_fn;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use file::{JournalFile, replay};
use rollcall_core::replication::{HOLD, JournalRecord};
use rollcall_core::runtime::{Builder, JournalEvent, JournalPort};
use rollcall_transport::worker::Worker;

/// The least time between two writes. Under load, a killed node loses about this much.
const WRITE_INTERVAL: Duration = Duration::from_millis(2);
/// How often the file's modification time is set, so that after a reboot it tells when the node
/// last ran.
const TOUCH_INTERVAL: Duration = Duration::from_secs(5);
/// The file is rewritten when it has grown by its last rewritten size, and at least this much.
const GROWTH_BYTES_MIN: u64 = 32 * 1024 * 1024;

#[derive(Debug)]
pub(crate) struct Journal {
    path: PathBuf,
    /// The file that a restart would read. It is `None` after an error or a long pause, until a
    /// rewrite succeeds.
    current: Option<JournalFile>,
    rewrite: Option<Rewrite>,
    /// The size at which the file is rewritten. It is 0 while the file lacks some changes, which
    /// makes a rewrite due at once.
    rewrite_at_bytes: u64,
    touched_at: Instant,
    failed_at: Option<Instant>,
}

/// A new file, which gets a snapshot and all changes since it began, and then replaces the old.
#[derive(Debug)]
struct Rewrite {
    /// The new file, or `None` if an error or a long pause has made it useless.
    file: Option<JournalFile>,
    /// How many shards have yet to finish their snapshots.
    shards_left: usize,
    /// Whether changes were dropped during the rewrite, so that another must follow.
    has_gap: bool,
}

impl Journal {
    /// Opens the journal, and replays it into shards made by `new_shards`. The shards stay empty if
    /// the last run ended too long ago, or its journal is damaged. If `downtime` is not known, the
    /// file's modification time stands in for it.
    pub(crate) fn open(
        directory: &Path,
        downtime: Option<Duration>,
        new_shards: impl Fn() -> Builder,
    ) -> io::Result<(Self, Builder)> {
        let path = directory.join("journal");
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        // A modification time far in the future means that the clock has been set back. The real
        // age is then unknown, so the journal is treated as old.
        let age = file.metadata()?.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
        let mut shards = new_shards();
        let mut bytes = 0;
        if downtime.unwrap_or(age) < HOLD {
            match replay(&file, |frame| shards.restore(frame)) {
                Ok(whole) => bytes = whole,
                Err(why) => {
                    tracing::error!(%why, "the journal is damaged, so none of it is used");
                    shards = new_shards();
                }
            }
        }
        file.set_len(bytes)?;
        file.seek(SeekFrom::End(0))?;
        let current = Some(JournalFile::new(file, bytes));
        let journal = Self {
            path,
            current,
            rewrite: None,
            rewrite_at_bytes: GROWTH_BYTES_MIN,
            touched_at: Instant::now(),
            failed_at: None,
        };
        Ok((journal, shards))
    }

    /// Writes what comes through `port`, on a thread of its own.
    pub(crate) fn start(
        mut self,
        mut port: JournalPort,
        on_death: impl FnOnce() + Send + 'static,
    ) -> io::Result<Worker> {
        Worker::spawn("journal", on_death, async move |mut stopped| {
            loop {
                let news = tokio::time::timeout(TOUCH_INTERVAL, poll_fn(|cx| port.poll_events(cx)));
                let is_last = tokio::select! { _ = news => false, _ = &mut stopped => true };
                self.write_pending(&mut port);
                if is_last {
                    // A journal that lacks changes is removed, because it would bring deregistered
                    // instances back.
                    return if self.rewrite_at_bytes == 0 {
                        fs::remove_file(&self.path).or(Ok(()))
                    } else {
                        Ok(())
                    };
                }
                std::thread::sleep(WRITE_INTERVAL);
            }
        })
    }

    /// Writes the events that are waiting. A journal that cannot be written must not stop the
    /// registry, so errors are only logged.
    fn write_pending(&mut self, port: &mut JournalPort) {
        for event in port.events() {
            self.handle(event).unwrap_or_else(|error| self.fail(&error));
        }
        self.maintain(port).unwrap_or_else(|error| self.fail(&error));
    }

    fn handle(&mut self, event: JournalEvent) -> io::Result<()> {
        let next = self.rewrite.as_mut().and_then(|rewrite| rewrite.file.as_mut());
        match event {
            JournalEvent::Record(JournalRecord::Changes(frame)) => {
                self.current.iter_mut().chain(next).try_for_each(|file| file.append(&frame))
            }
            JournalEvent::Record(JournalRecord::Snapshot(frame)) => {
                next.map_or(Ok(()), |file| file.append(&frame))
            }
            JournalEvent::Record(JournalRecord::SnapshotEnd) => {
                self.rewrite.iter_mut().for_each(|rewrite| rewrite.shards_left -= 1);
                let Some(Rewrite { file: Some(mut file), has_gap, .. }) =
                    self.rewrite.take_if(|done| done.shards_left == 0)
                else {
                    return Ok(());
                };
                file.writer.flush()?;
                fs::rename(self.draft_path(), &self.path)?;
                self.rewrite_at_bytes =
                    if has_gap { 0 } else { file.bytes + file.bytes.max(GROWTH_BYTES_MIN) };
                self.current = Some(file);
                self.failed_at = None;
                Ok(())
            }
            JournalEvent::Record(JournalRecord::Outdated) => {
                self.discard();
                Ok(())
            }
            JournalEvent::Gap => {
                self.rewrite.iter_mut().for_each(|rewrite| rewrite.has_gap = true);
                self.rewrite_at_bytes = 0;
                Ok(())
            }
        }
    }

    /// Flushes the file, updates its modification time, and starts a rewrite if one is due.
    fn maintain(&mut self, port: &mut JournalPort) -> io::Result<()> {
        if let Some(file) = &mut self.current {
            file.writer.flush()?;
            if self.touched_at.elapsed() >= TOUCH_INTERVAL {
                self.touched_at = Instant::now();
                file.writer.get_ref().set_modified(SystemTime::now())?;
            }
        }
        let is_due = match &self.current {
            Some(file) => file.bytes >= self.rewrite_at_bytes,
            None => self.failed_at.is_none_or(|at| at.elapsed() >= TOUCH_INTERVAL),
        };
        if is_due && self.rewrite.is_none() {
            let file = Some(JournalFile::new(File::create(self.draft_path())?, 0));
            self.rewrite =
                Some(Rewrite { file, shards_left: port.request_snapshot(), has_gap: false });
        }
        Ok(())
    }

    fn fail(&mut self, error: &io::Error) {
        if self.failed_at.replace(Instant::now()).is_none() {
            tracing::warn!(%error, "cannot write the journal: a restart would begin with empty lists");
        }
        self.discard();
    }

    /// Removes the current file and the draft. An outdated file would bring deregistered instances
    /// back at a restart.
    fn discard(&mut self) {
        self.current = None;
        self.rewrite.iter_mut().for_each(|rewrite| rewrite.file = None);
        let _ = [self.path.clone(), self.draft_path()].map(fs::remove_file);
    }

    fn draft_path(&self) -> PathBuf {
        self.path.with_extension("new")
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU16;

    use rollcall_core::layout::Layout;
    use rollcall_core::shard::ShardConfig;
    use rollcall_model::Origin;
    use rollcall_wire::json::encode_hosts;

    use super::*;

    #[test]
    fn an_outdated_journal_is_gone_until_a_snapshot_has_ended() {
        let home = tempfile::tempdir().unwrap();
        let mut port = JournalPort::default();
        let origin = Origin { node: 1, run: 1 };
        let layout = Layout::new(NonZeroU16::MIN);
        let config = ShardConfig { origin, layout, members: 3, encoder: encode_hosts };
        let (mut journal, _) = Journal::open(home.path(), None, || Builder::new(config)).unwrap();
        journal.handle(JournalEvent::Record(JournalRecord::Outdated)).unwrap();
        journal.write_pending(&mut port);
        assert!(!journal.path.exists());

        journal.rewrite.as_mut().unwrap().shards_left = 1;
        journal.handle(JournalEvent::Record(JournalRecord::SnapshotEnd)).unwrap();
        assert!(journal.path.exists());
    }
}
