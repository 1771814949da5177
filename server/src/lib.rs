//! A Rollcall node: its settings, and the wiring of the registry to its transports.

mod balance;
mod data_dir;
mod error;
mod journal;
mod members;
mod node;
mod settings;

pub use error::Error;
pub use node::Node;
pub use settings::Settings;
