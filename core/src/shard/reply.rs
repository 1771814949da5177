//! What comes out of a shard in return for a command.

use std::any::Any;
use std::time::Duration;

use rollcall_model::ServiceKey;

use crate::push::StampedList;
use crate::store::{Lookup, ServicePage};

/// Any [`Response`], in the form in which it travels back to the caller.
#[derive(Debug)]
pub enum Reply {
    Done,
    /// How many instances the session had published in the service before.
    Replaced(usize),
    /// The interval at which to beat, or `None` if there is no such lease.
    Beat(Option<Duration>),
    List(StampedList),
    Lookup(Lookup),
    Services(ServicePage),
    /// See [`PersistentService`].
    Persistent(ServiceKey),
    /// The value that an [`Inquiry`](super::Inquiry) has returned.
    Answer(Box<dyn Any + Send>),
}

/// An ephemeral instance was refused, because its service takes only persistent ones.
#[derive(Debug)]
pub struct PersistentService(pub ServiceKey);

/// A value that a shard returns for a [`Request`](super::Request).
pub trait Response: Sized {
    fn into_reply(self) -> Reply;

    /// The inverse of [`into_reply`](Self::into_reply). Returns `None` if `reply` was made from a
    /// response of another type.
    fn from_reply(reply: Reply) -> Option<Self>;
}

/// Accepts any reply, because the caller only wants to know that its command has been applied.
impl Response for () {
    fn into_reply(self) -> Reply {
        Reply::Done
    }

    fn from_reply(_: Reply) -> Option<Self> {
        Some(())
    }
}

impl<T: Response> Response for Result<T, PersistentService> {
    fn into_reply(self) -> Reply {
        match self {
            Ok(response) => response.into_reply(),
            Err(PersistentService(service)) => Reply::Persistent(service),
        }
    }

    fn from_reply(reply: Reply) -> Option<Self> {
        match reply {
            Reply::Persistent(service) => Some(Err(PersistentService(service))),
            reply => T::from_reply(reply).map(Ok),
        }
    }
}

/// Names the variant of [`Reply`] that carries each type of response.
macro_rules! variants {
    ($($response:ty => $variant:ident,)*) => {$(
        impl Response for $response {
            fn into_reply(self) -> Reply {
                Reply::$variant(self)
            }

            fn from_reply(reply: Reply) -> Option<Self> {
                let Reply::$variant(response) = reply else { return None };
                Some(response)
            }
        }
    )*};
}

variants! {
    usize => Replaced,
    Option<Duration> => Beat,
    StampedList => List,
    Lookup => Lookup,
    ServicePage => Services,
}

/// The response to an [`Inquiry`](super::Inquiry), which may be of any type.
impl<T: Any + Send> Response for Box<T> {
    fn into_reply(self) -> Reply {
        Reply::Answer(self)
    }

    fn from_reply(reply: Reply) -> Option<Self> {
        let Reply::Answer(answer) = reply else { return None };
        answer.downcast().ok()
    }
}
