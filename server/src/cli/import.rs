//! `rollcall import`.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use rollcall_client::Servers;
use rollcall_core::durable::Row;
use rollcall_model::ADMIN;
use rollcall_wire::{ContextPath, Endpoint, tls};
use serde_json::json;

use super::export::{Export, export};
use super::output::{Column, Format, text};
use super::{Remote, backup};
use crate::cli::{Error, printable};

const COLUMNS: [Column; 4] = [
    ("KIND", |row| text(&row["kind"])),
    ("OF", |row| text(&row["of"])),
    ("NAME", |row| text(&row["name"])),
    ("OUTCOME", |row| text(&row["outcome"])),
];

#[derive(Debug, Args)]
pub struct Import {
    /// Nacos's HTTP address
    #[arg(long, value_name = "HOST[:PORT]")]
    from: Endpoint,
    /// Nacos's context path
    #[arg(long, value_name = "PATH", default_value_t)]
    from_context_path: ContextPath,
    /// Log in to Nacos as this user, if `NACOS_PASSWORD` is set
    #[arg(long, value_name = "NAME", default_value = ADMIN)]
    from_user: String,
    /// Connect to Nacos with TLS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    from_ca: Option<PathBuf>,
    /// Only list what would be copied
    #[arg(long)]
    dry_run: bool,
    /// Also replace what Rollcall has already, where it differs
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

impl Import {
    pub(super) async fn run(&self) -> Result<(), Error> {
        let Export { rows, disabled, skipped } =
            export(&self.source()?).await.map_err(Error::Nacos)?;
        let client = self.remote.http()?;
        let held = backup::read("Rollcall's data".as_ref(), &client.backup().await?)?;
        let held =
            HashMap::<_, _>::from_iter(held.iter().filter_map(|row| Some((name_of(row)?, row))));
        let mut copies = Vec::new();
        let mut report = Vec::new();
        for (name, row) in rows.iter().filter_map(|row| Some((name_of(row)?, row))) {
            let outcome = match held.get(&name) {
                None => "new",
                Some(held) if is_same(held, row) => "same",
                Some(_) if self.overwrite => "replaced",
                Some(_) => "differs",
            };
            copies.extend(matches!(outcome, "new" | "replaced").then(|| row.clone()));
            report
                .push(json!({ "kind": name.0, "of": name.1, "name": name.2, "outcome": outcome }));
        }
        if !self.dry_run {
            backup::put(&client, &copies).await?;
        }
        let printed = self.format.print(&report, &COLUMNS);
        for (service, instance) in disabled {
            let name = service.as_str();
            let address = instance.address();
            let warning = format!(
                "{address} of {name} is disabled in Nacos; disable it again once it has moved"
            );
            eprintln!("warning: {}", printable(&warning));
        }
        for (name, why) in &skipped {
            eprintln!("skipped: {}", printable(&format!("{name}: {why}")));
        }
        let verb = if self.dry_run { "would copy" } else { "copied" };
        eprintln!("{verb} {} of {} rows", copies.len(), rows.len());
        if skipped.is_empty() { Ok(printed?) } else { Err(Error::Skipped(skipped.len())) }
    }

    fn source(&self) -> Result<Servers, Error> {
        let mut servers =
            Servers::from(&self.from).with_context_path(self.from_context_path.clone());
        if let Some(password) = std::env::var("NACOS_PASSWORD").ok().filter(|it| !it.is_empty()) {
            servers = servers.with_login(&self.from_user, &password);
        }
        if let Some(authority) = &self.from_ca {
            servers = servers.with_tls(tls::client_config(authority, None)?);
        }
        Ok(servers)
    }
}

/// Identifies a row by its kind, its namespace or service, and the cluster or instance within that.
fn name_of(row: &Row) -> Option<(&'static str, &str, Option<String>)> {
    Some(match row {
        Row::Namespace(namespace) => ("namespace", namespace.id(), None),
        Row::Service { service, .. } => ("service", service.as_str(), None),
        Row::Cluster { service, name, .. } => {
            ("cluster", service.as_str(), Some(Borrow::<str>::borrow(name).into()))
        }
        Row::Instance { service, instance } => {
            ("instance", service.as_str(), Some(instance.address().to_string()))
        }
        _ => return None,
    })
}

/// Compares two rows. An instance's health is ignored, because Nacos and Rollcall each run their
/// own health checks.
fn is_same(a: &Row, b: &Row) -> bool {
    match (a, b) {
        (Row::Instance { instance: a, .. }, Row::Instance { instance: b, .. }) => {
            a.with_health(true) == b.with_health(true)
        }
        _ => a == b,
    }
}
