//! The application's side of a subscription.

use tokio::sync::watch;

use super::List;

/// The lists of one service, from [`Client::subscribe`](crate::Client::subscribe). A slow reader
/// skips to the latest list.
#[derive(Debug)]
pub struct Subscription(pub(super) watch::Receiver<Latest>);

/// What the client has for a subscriber.
#[derive(Debug, Default)]
pub(super) struct Latest {
    pub(super) list: Option<List>,
}

impl Subscription {
    /// Returns the current list at the first call, and then waits for each newer one. Returns
    /// `None` once the subscription has ended.
    pub async fn next(&mut self) -> Option<List> {
        self.0.changed().await.ok()?;
        self.0.borrow_and_update().list.clone()
    }
}
