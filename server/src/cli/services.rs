//! `rollcall services`.

use clap::Args;
use rollcall_client::{Method, Params};
use rollcall_model::DEFAULT_NAMESPACE;
use serde::Deserialize;
use serde_json::Value;

use super::Remote;
use super::output::{Column, Format, text};
use crate::cli::Error;

const COLUMNS: [Column; 5] = [
    ("SERVICE", |row| text(&row["name"])),
    ("GROUP", |row| text(&row["groupName"])),
    ("INSTANCES", |row| text(&row["ipCount"])),
    ("HEALTHY", |row| text(&row["healthyInstanceCount"])),
    ("CLUSTERS", |row| text(&row["clusterCount"])),
];

#[derive(Debug, Args)]
pub struct Services {
    /// Only services whose name contains this regular expression
    pattern: Option<String>,
    /// The namespace's id
    #[arg(short, long, value_name = "ID", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

impl Services {
    pub(super) async fn list(&self) -> Result<(), Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            service_list: Vec<Value>,
        }
        let params = (Params::default().with("namespaceId", &self.namespace))
            .with("serviceNameParam", self.pattern.as_deref().unwrap_or(""))
            .unpaged();
        let page: Page =
            self.remote.http()?.json(Method::GET, "/v1/ns/catalog/services", &params).await?;
        Ok(self.format.print(&page.service_list, &COLUMNS)?)
    }
}
