//! A Rollcall node, and the commands that operate it.
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | The commands other than `serve`, which call a running cluster. |
//! | `node` | Settings, and the start, life and stop of all threads. |
//! | `admin` | The routes about the node and its cluster, and the console. |
//! | `raft` | The Raft group that replicates durable data. |
//! | `auth` | Passwords, tokens, and the routes that manage accounts. |
//! | `health_check` | Health checks of persistent instances. |
//! | `journal` | The file from which a restarted node gets its ephemeral instances back. |
//! | `cluster` | Which nodes there are, and which are in reach. |
//! | `disk` | Files that survive a crash. |
//!
//! A module imports only from modules below it in this table. `main.rs` and `logging.rs` make up
//! the binary, which uses only this library's public items.

mod admin;
mod auth;
mod cli;
mod cluster;
mod disk;
mod health_check;
mod journal;
mod node;
mod raft;

pub use cli::{Command, Error, printable, stop_signal};
pub use node::{Node, NodeError, Settings, http_routes};
