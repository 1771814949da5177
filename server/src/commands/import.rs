//! `rollcall import`.

use std::path::PathBuf;

use clap::Args;
use rollcall_core::durable::Row;
use rollcall_core::model::ADMIN;
use rollcall_transport::client::{Export, Servers, export};
use rollcall_transport::{Endpoint, tls};
use serde_json::{Value, json};

use super::output::{Column, Format, printable, text};
use super::{Remote, backup};
use crate::Error;

const COLUMNS: [Column; 3] = [
    ("KIND", |row| text(&row["kind"])),
    ("OF", |row| text(&row["of"])),
    ("NAME", |row| text(&row["name"])),
];

#[derive(Debug, Args)]
pub struct Import {
    /// Nacos's HTTP address
    #[arg(long, value_name = "HOST[:PORT]")]
    from: Endpoint,
    /// Log in to Nacos as this user, if `NACOS_PASSWORD` is set
    #[arg(long, value_name = "NAME", default_value = ADMIN)]
    from_user: String,
    /// Connect to Nacos with TLS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    from_ca: Option<PathBuf>,
    /// Only list what would be copied
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

impl Import {
    pub(super) async fn run(&self) -> Result<(), Error> {
        let Export { rows, disabled, skipped } =
            export(&self.source()?).await.map_err(Error::Nacos)?;
        if !self.dry_run {
            backup::put(&self.remote.http()?, &rows).await?;
        }
        self.format.print(&Vec::from_iter(rows.iter().filter_map(summary)), &COLUMNS)?;
        for (service, instance) in disabled {
            let (name, address) = (service.as_str(), instance.address());
            let warning = format!(
                "{address} of {name} is disabled in Nacos; disable it again once it has moved"
            );
            eprintln!("warning: {}", printable(&warning));
        }
        for (name, why) in &skipped {
            eprintln!("skipped: {}", printable(&format!("{name}: {why}")));
        }
        eprintln!("{} {} rows", if self.dry_run { "would copy" } else { "copied" }, rows.len());
        if skipped.is_empty() { Ok(()) } else { Err(Error::Skipped(skipped.len())) }
    }

    fn source(&self) -> Result<Servers, Error> {
        let mut servers = Servers::from(&self.from);
        if let Some(password) = std::env::var("NACOS_PASSWORD").ok().filter(|it| !it.is_empty()) {
            servers = servers.with_login(&self.from_user, &password);
        }
        if let Some(authority) = &self.from_ca {
            servers = servers.with_tls(tls::client_config(authority, None)?);
        }
        Ok(servers)
    }
}

/// It leaves the settings out, since a checker's may hold a password.
fn summary(row: &Row) -> Option<Value> {
    let (kind, of, name) = match row {
        Row::Namespace(namespace) => ("namespace", namespace.id(), json!(namespace.name())),
        Row::Service { service, .. } => ("service", service.as_str(), Value::Null),
        Row::Cluster { service, name, .. } => ("cluster", service.as_str(), json!(name)),
        Row::Instance { service, instance } => {
            ("instance", service.as_str(), json!(instance.address()))
        }
        _ => return None,
    };
    Some(json!({ "kind": kind, "of": of, "name": name }))
}
