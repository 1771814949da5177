//! A Rollcall node with one more transport. Run it with `cargo run --example lines`, and talk to it
//! with `nc 127.0.0.1 7000`.

mod transport;

use std::sync::Arc;

use clap::Parser;
use rollcall::{Node, NodeError, Settings};

#[derive(Debug, Parser)]
struct Flags {
    #[command(flatten)]
    node: Settings,
    #[command(flatten)]
    lines: transport::Lines,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), NodeError> {
    let flags = Flags::parse();
    let mut node = Node::start_with(&flags.node, vec![Arc::new(flags.lines)]).await?;
    Err(node.run().await)
}
