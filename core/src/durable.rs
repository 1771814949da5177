//! What must survive any crash: persistent instances, and all that operators set.
//!
//! ```text
//!  Write ──▶ a replicated log ──▶ Tables ──▶ Changes ──▶ shards, CheckSchedule
//!                                   └──▶ Rows: snapshots and backups
//! ```
//!
//! Every node applies the same writes in the same order to its own [`Tables`]. The log itself is
//! not in this crate.

mod accounts;
mod row;
mod tables;
mod write;

pub use accounts::{AccountEdit, Accounts, PasswordHash};
pub use row::{BACKUP_END, BACKUP_START, Row, RowError, read_backup, read_rows, write_rows};
pub use tables::{Changes, Fact, Namespaces, Tables};
pub use write::{Rejection, Verdict, WRITE_FORMAT, Write};
