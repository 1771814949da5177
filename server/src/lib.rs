//! A Rollcall node: its settings, the wiring of the registry to its transports, and the commands
//! that operate it.

mod admin;
mod balance;
mod certificates;
mod clock_file;
mod commands;
mod data_dir;
mod error;
mod files;
mod journal;
mod members;
mod node;
mod note;
mod open_files;
mod printable;
mod prober;
mod raft;
mod readiness;
mod settings;
mod stop;

pub use commands::Command;
pub use error::Error;
pub use node::Node;
pub use printable::printable;
pub use settings::Settings;
pub use stop::stop_signal;
