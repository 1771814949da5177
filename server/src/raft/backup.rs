//! Takes the rows for a backup. The node that answers the request encodes them as it sends them.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use rollcall_core::Unavailable;
use rollcall_core::durable::Row;

use super::Batch;
use super::group::Group;
use crate::auth::prepare_for_backup;

/// Lets backups of the same data share one copy of its rows, for as long as any is being read.
#[derive(Default)]
pub(super) struct Backups {
    /// The rows of the last backup, and the version of the tables that they were taken from.
    latest: RefCell<Option<(u64, Weak<[Row]>)>>,
}

impl Backups {
    /// Returns all rows, without the users' secret keys. If there is no quorum, it returns what
    /// this node has, because that is when a backup is needed most.
    pub(super) async fn take(&self, group: &Group) -> Result<Arc<[Row]>, Unavailable> {
        if group.log.group().is_some() {
            // Once an empty batch has committed, the tables have every acknowledged write.
            let _ = group.commit(Batch::empty()).await;
        }
        // A node that has not received the cluster's data yet must not return an empty backup.
        if !group.stands_alone() && group.metrics(|metrics| metrics.last_applied.is_none()) {
            return Err(Unavailable::NotFormed);
        }

        let tables = group.tables.borrow();
        let mut latest = self.latest.borrow_mut();
        let current = latest.as_ref().filter(|(version, _)| *version == tables.version());
        if let Some(rows) = current.and_then(|(_, rows)| rows.upgrade()) {
            return Ok(rows);
        }
        let mut rows = tables.rows();
        rows.iter_mut().filter_map(Row::user_mut).for_each(prepare_for_backup);
        let rows = Arc::from(rows);
        *latest = Some((tables.version(), Arc::downgrade(&rows)));
        Ok(rows)
    }
}
