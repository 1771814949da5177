//! The instances and subscriptions that the application has asked for.

use bytes::Bytes;
use hashbrown::HashMap;
use parking_lot::Mutex;
use rollcall_model::{Filter, Instance, ServiceKey};
use tokio::sync::watch;

use super::envelope::Envelope;
use super::subscription::Latest;
use super::{Error, Message, Subscription};

/// What the application has asked of one session, whether or not the server knows it yet. All of
/// it is sent again on each new connection.
#[derive(Debug, Default)]
pub(super) struct Wanted {
    pub(super) published: Mutex<HashMap<ServiceKey, Vec<Instance>>>,
    /// The subscriptions by `group@@name`, which is all that a push says of its service.
    pub(super) watched: Mutex<HashMap<String, Watched>>,
}

/// The sending side of a [`Subscription`], which ends when this is dropped.
#[derive(Debug)]
pub(super) struct Watched {
    pub(super) service: ServiceKey,
    pub(super) filter: Filter,
    /// The stamp of the latest list on this connection. It is reset for each new connection,
    /// because another server's clock may be behind.
    pub(super) stamp_ms: u64,
    /// The login's token when the subscription was last sent. The server ends the subscription
    /// along with that token.
    pub(super) token: Option<Bytes>,
    latest: watch::Sender<Latest>,
}

impl Wanted {
    /// Adds a subscription, in place of any earlier one to `service`.
    pub(super) fn watch(
        &self,
        service: &ServiceKey,
        filter: &Filter,
        token: Option<Bytes>,
    ) -> Subscription {
        let (latest, receiver) = watch::channel(Latest::default());
        let watched = Watched {
            service: service.clone(),
            filter: filter.clone(),
            stamp_ms: 0,
            token,
            latest,
        };
        self.watched.lock().insert(service.grouped_name().into(), watched);
        Subscription(receiver)
    }

    /// Ends all subscriptions if `login_error` says that the user or the password is wrong, and
    /// returns whether it does. Other failures, such as too many logins, may pass.
    pub(super) fn end_subscriptions_if_login_refused(&self, login_error: &Error) -> bool {
        let Error::Refused { code: code @ (401 | 403), message } = login_error else {
            return false;
        };
        let ended = std::mem::take(&mut *self.watched.lock());
        if !ended.is_empty() {
            let error = login_error.to_string();
            tracing::warn!(
                error,
                count = ended.len(),
                "the login was refused, so subscriptions end"
            );
        }
        for watched in ended.values() {
            // The subscriber is woken when the sender is dropped. It has no new list to read.
            watched.latest.send_if_modified(|latest| {
                latest.refusal = Some((*code, message.clone()));
                false
            });
        }
        true
    }

    /// Hands a list to its subscriber. The list is in a push, or in the reply to a subscription.
    pub(super) fn receive(&self, envelope: &Envelope, message: &Message) {
        let Some(json) = &envelope.service_info else { return };
        let mut all = self.watched.lock();
        let Some(watched) = all.get_mut(&json.grouped_name()) else { return };
        let list = json.to_list(&watched.service, &message.json);
        // A push may overtake the reply, whose older list is then left out.
        if list.stamp_ms >= watched.stamp_ms {
            watched.stamp_ms = list.stamp_ms;
            watched.latest.send_modify(|latest| latest.list = Some(list));
        }
    }
}
