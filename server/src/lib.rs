//! A Rollcall node: its settings, and the wiring of the registry to its transports.

mod admin;
pub mod backup;
mod balance;
mod certificates;
mod data_dir;
mod error;
mod journal;
mod members;
mod node;
mod prober;
mod raft;
mod settings;

pub use error::Error;
pub use node::Node;
pub use settings::Settings;
