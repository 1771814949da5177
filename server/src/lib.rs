//! A Rollcall node: its settings, and the wiring of the registry to its transports.

mod error;
mod node;
mod settings;

pub use error::Error;
pub use node::Node;
pub use settings::Settings;
