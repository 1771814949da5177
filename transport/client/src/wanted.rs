//! The instances and subscriptions that the application has asked for.

use hashbrown::HashMap;
use parking_lot::Mutex;
use rollcall_model::{Filter, Instance, ServiceKey};
use tokio::sync::watch;

use super::envelope::Envelope;
use super::subscription::Latest;
use super::{Message, Subscription};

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
    latest: watch::Sender<Latest>,
}

impl Wanted {
    /// Adds a subscription, in place of any earlier one to `service`.
    pub(super) fn watch(&self, service: &ServiceKey, filter: &Filter) -> Subscription {
        let (latest, receiver) = watch::channel(Latest::default());
        let watched =
            Watched { service: service.clone(), filter: filter.clone(), stamp_ms: 0, latest };
        self.watched.lock().insert(service.grouped_name().into(), watched);
        Subscription(receiver)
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
