//! The application's side of a subscription.

use tokio::sync::watch;

use super::{Error, List};

/// The lists of one service, from [`Client::subscribe`](crate::Client::subscribe). A slow reader
/// skips to the latest list.
#[derive(Debug)]
pub struct Subscription(pub(super) watch::Receiver<Latest>);

/// What the client has for a subscriber.
#[derive(Debug, Default)]
pub(super) struct Latest {
    pub(super) list: Option<List>,
    /// The code and message with which the login was refused, if that ended the subscription.
    pub(super) refusal: Option<(i64, String)>,
}

impl Subscription {
    /// Returns the current list at the first call, and then waits for each newer one. Returns
    /// `None` once the subscription has ended; [`error`](Self::error) then says whether it failed.
    pub async fn next(&mut self) -> Option<List> {
        self.0.changed().await.ok()?;
        self.0.borrow_and_update().list.clone()
    }

    /// The refusal of the client's login, if that has ended the subscription. It is `None` while
    /// the subscription lasts, and when the application has ended it.
    pub fn error(&self) -> Option<Error> {
        let (code, message) = self.0.borrow().refusal.clone()?;
        Some(Error::Refused { code, message })
    }
}
