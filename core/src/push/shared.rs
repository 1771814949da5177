//! A push as the subscribers on one thread share it.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::StampedList;
use crate::time::Moment;

/// One push, shared by all of its subscribers on a thread. Each transport encodes it only once.
#[derive(Debug)]
pub struct SharedPush {
    /// The number by which a client acknowledges the push.
    pub id: u64,
    pub list: StampedList,
    /// The time of the earliest change that the push reports. A resend reports no change.
    pub(super) changed_at: Option<Moment>,
    /// The message of each transport that has sent the push. The first is stored inline.
    messages: RefCell<SmallVec<[(TypeId, Bytes); 1]>>,
}

impl SharedPush {
    pub fn new(id: u64, list: StampedList, changed_at: Option<Moment>) -> Rc<Self> {
        Rc::new(Self { id, list, changed_at, messages: RefCell::default() })
    }

    /// The push as one transport sends it. `encode` runs for the first connection that asks, and
    /// the other connections share its result.
    ///
    /// `Key` is any type that the transport owns. It keeps the bytes of two transports apart when
    /// both run on one thread.
    pub fn encoded<Key: 'static>(&self, encode: impl FnOnce() -> Bytes) -> Bytes {
        self.cached::<Key>().unwrap_or_else(|| {
            let message = encode();
            self.messages.borrow_mut().push((TypeId::of::<Key>(), message.clone()));
            message
        })
    }

    /// The message that [`encoded`](Self::encoded) has already made for `Key`, if any.
    pub fn cached<Key: 'static>(&self) -> Option<Bytes> {
        let messages = self.messages.borrow();
        let (_, message) = messages.iter().find(|(key, _)| *key == TypeId::of::<Key>())?;
        Some(message.clone())
    }
}
