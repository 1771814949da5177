//! Makes datagrams, and limits the time spent on compressing long lists, so that they delay neither
//! short lists nor other threads.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rollcall_core::Registry;
use rollcall_core::push::SharedPush;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::packet;

/// A list of this size is compressed on a helper thread, and its service's pushes are paced.
const LONG_LIST_BYTES: usize = 128 * 1024;
/// After a long list has been compressed, pushes of long lists pause for this many times as long as
/// that took. All long lists share the pause, so together they take a tenth of one core at most.
const REST_PER_WORK: u32 = 10;
/// This much of the pause is skipped, so that a long list that seldom changes is never delayed.
const REST_FORGIVEN: Duration = Duration::from_millis(100);
/// How soon a list that did not fit a datagram is tried again, if it has changed.
const OVERSIZE_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Packer {
    registry: Registry,
    /// Long lists are compressed one at a time.
    helper: Mutex<()>,
    rested_at: Cell<Instant>,
}

impl Packer {
    pub(super) fn new(registry: Registry) -> Rc<Self> {
        Rc::new(Self { registry, helper: Mutex::new(()), rested_at: Cell::new(Instant::now()) })
    }

    /// The datagram, which all subscribers share. `None` if the list does not fit one.
    pub(super) async fn datagram(&self, shared_push: &SharedPush) -> Option<Bytes> {
        if shared_push.cached::<Self>().is_none()
            && shared_push.list.content.encoded().len() >= LONG_LIST_BYTES
        {
            Box::pin(self.pack_long(shared_push)).await;
        }
        let pack = || packet::encode(shared_push.id, &shared_push.list).unwrap_or_default();
        Some(shared_push.encoded::<Self>(pack)).filter(|datagram| !datagram.is_empty())
    }

    async fn pack_long(&self, shared_push: &SharedPush) {
        let _turn = self.helper.lock().await;
        if shared_push.cached::<Self>().is_some() {
            return;
        }
        // The shard need not make newer lists while this one is compressed. The delay is replaced
        // below, once the right one is known.
        let service = shared_push.list.content.service();
        self.registry.defer_pushes(service.clone(), OVERSIZE_RETRY);
        let started = Instant::now();
        let id = shared_push.id;
        let list = shared_push.list.clone();
        let datagram = spawn_blocking(move || packet::encode(id, &list)).await.ok().flatten();

        let now = Instant::now();
        self.rested_at.set(self.rested_at.get().max(now) + (now - started) * REST_PER_WORK);
        let rest = (self.rested_at.get() - now).saturating_sub(REST_FORGIVEN);
        let delay = if datagram.is_some() { rest } else { rest.max(OVERSIZE_RETRY) };
        self.registry.defer_pushes(service.clone(), delay);
        shared_push.encoded::<Self>(|| datagram.unwrap_or_default());
    }
}
