//! `rollcall status`.

use clap::Args;
use rollcall_client::{Method, Params};
use serde::Deserialize;
use serde_json::Value;

use super::Remote;
use super::output::{Column, Format, text};
use crate::cli::Error;

const COLUMNS: [Column; 11] = [
    ("NODE", |node| text(&node["address"])),
    ("STATE", |node| text(&node["state"])),
    ("ROLE", |node| text(&node["role"])),
    ("VERSION", |node| text(&node["version"])),
    ("INSTANCES", |node| text(&node["instances"])),
    ("CONNECTIONS", |node| text(&node["connections"])),
    ("SUBSCRIPTIONS", |node| text(&node["subscriptions"])),
    ("LOG", |node| text(&node["logIndex"])),
    ("PUSH P99 MS", |node| text(&node["pushDelay"]["p99"])),
    ("LAG P99 MS", |node| text(&node["replicationLag"]["p99"])),
    ("BEHIND BECAUSE", |node| text(&node["behindBecause"])),
];

#[derive(Debug, Args)]
pub struct Status {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

impl Status {
    pub(super) async fn show(&self) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Cluster {
            nodes: Vec<Value>,
        }
        let cluster: Cluster =
            self.remote.http()?.json(Method::GET, "/rollcall/cluster", &Params::default()).await?;
        Ok(self.format.print(&cluster.nodes, &COLUMNS)?)
    }
}
