//! Bounds the memory that half-arrived requests take, however many connections send them.

use std::sync::atomic::{AtomicUsize, Ordering};

/// For the whole process.
const BUFFERED_BYTES_MAX: usize = 256 * 1024 * 1024;
/// A request of this size is always let in, so that beats get through whatever else is going on.
const FREE_BYTES: usize = 16 * 1024;

static BUFFERED: AtomicUsize = AtomicUsize::new(0);

/// One request's share, given back when it is dropped.
#[derive(Debug, Default)]
pub(crate) struct Share(usize);

impl Share {
    /// Returns whether the request may now take `bytes` in all.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(FREE_BYTES).saturating_sub(self.0);
        self.0 += more;
        more == 0 || BUFFERED.fetch_add(more, Ordering::Relaxed) + more <= BUFFERED_BYTES_MAX
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.0 > 0 {
            BUFFERED.fetch_sub(self.0, Ordering::Relaxed);
        }
    }
}
