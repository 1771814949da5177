use std::sync::Arc;
use std::time::Duration;

use nacos_sdk::api::naming::{NamingChangeEvent, NamingEventListener};
use tokio::sync::watch;
use tokio::time::timeout;

/// Shorter than the SDK's polling interval.
const PUSH_DEADLINE: Duration = Duration::from_secs(5);

/// Keeps the ports in the latest list that the SDK reported.
#[derive(Default)]
pub struct Watcher(watch::Sender<Option<Vec<i32>>>);

impl Watcher {
    pub async fn assert_sees(&self, ports: &[i32]) {
        let mut lists = self.0.subscribe();
        let seen = lists.wait_for(|list| list.as_deref() == Some(ports));
        let in_time = timeout(PUSH_DEADLINE, seen).await.is_ok();
        assert!(in_time, "expected {ports:?}, last saw {:?}", *self.0.borrow());
    }
}

impl NamingEventListener for Watcher {
    fn event(&self, event: Arc<NamingChangeEvent>) {
        let mut ports: Vec<_> = event.instances.iter().flatten().map(|host| host.port).collect();
        ports.sort_unstable();
        self.0.send_replace(Some(ports));
    }
}
