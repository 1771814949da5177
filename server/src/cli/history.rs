//! `rollcall history`.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use rollcall_client::{HttpClient, Method, Params, SentEvent};
use serde::Deserialize;
use serde_json::Value;

use super::Remote;
use super::output::{Column, Format, cells, line, local_time, text};
use crate::cli::Error;

const PAGE_MAX: usize = 1000;
const RECONNECT_WAIT: Duration = Duration::from_secs(1);

const COLUMNS: [Column; 7] = [
    ("TIME", |event| local_time(event["timeUs"].as_u64().unwrap_or(0))),
    ("EVENT", |event| text(&event["type"])),
    ("SERVICE", |event| {
        let [namespace, group, name] =
            ["namespaceId", "groupName", "serviceName"].map(|key| text(&event[key]));
        format!("{namespace}/{group}/{name}")
    }),
    ("DETAIL", detail),
    ("REASON", |event| text(&event["reason"]).replace('_', " ")),
    ("BY", |event| match &event["user"] {
        Value::Null => text(&event["clientIp"]),
        user => format!("{}@{}", text(user), text(&event["clientIp"])),
    }),
    ("NODE", |event| text(&event["node"])),
];

#[derive(Debug, Args)]
pub struct History {
    /// Only this service, as NAME or GROUP@@NAME
    service: Option<String>,
    /// Only this namespace [default: all, or public for a service]
    #[arg(short, long, value_name = "ID")]
    namespace: Option<String>,
    /// The service's group
    #[arg(short, long, requires = "service")]
    group: Option<String>,
    /// Only these types, such as deregister-instance, with commas [default: all but pushes]
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// How many of the latest events to show
    #[arg(long, value_name = "COUNT", default_value = "50", conflicts_with = "follow")]
    limit: NonZeroUsize,
    /// Print each new event on a line, until stopped
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    events: Vec<Value>,
    before: Option<u64>,
    missing_nodes: Vec<String>,
}

impl History {
    pub(super) async fn show(&self) -> Result<(), Error> {
        let given = [
            ("serviceName", &self.service),
            ("namespaceId", &self.namespace),
            ("groupName", &self.group),
        ];
        let params = (given.into_iter())
            .fold(Params::default(), |all, (name, value)| {
                all.with(name, value.as_deref().unwrap_or(""))
            })
            .with("type", &self.types.join(","));
        let client = self.remote.http()?;
        if self.follow {
            self.follow(&client, &params).await
        } else {
            self.list(&client, &params).await
        }
    }

    /// Prints past events. The latest comes last, as in a log.
    async fn list(&self, client: &HttpClient, params: &Params) -> Result<(), Error> {
        let mut events = Vec::new();
        let mut next = Some(u64::MAX);
        while let Some(before) = next.filter(|_| events.len() < self.limit.get()) {
            let limit = (self.limit.get() - events.len()).min(PAGE_MAX);
            let params = params.clone().with_plain("before", before).with_plain("limit", limit);
            let page: Page = client.json(Method::GET, "/rollcall/history", &params).await?;
            if events.is_empty() && !page.missing_nodes.is_empty() {
                eprintln!("warning: no events from {:?}, which did not answer", page.missing_nodes);
            }
            events.extend(page.events);
            next = page.before;
        }
        events.truncate(self.limit.get());
        events.reverse();
        Ok(self.format.print(&events, &COLUMNS)?)
    }

    /// Prints new events as they happen. If a stream breaks after it has started, it is resumed on
    /// any node that answers.
    async fn follow(&self, client: &HttpClient, params: &Params) -> Result<(), Error> {
        let mut since = String::new();
        loop {
            match client
                .events("/rollcall/history/follow", &params.clone().with("since", &since))
                .await
            {
                Ok(mut events) => {
                    while let Some(SentEvent { kind, data, id }) = events.next().await {
                        since = id.unwrap_or(since);
                        self.print(&kind, &data)?;
                    }
                }
                Err(error) if since.is_empty() || !error.is_transient() => return Err(error.into()),
                Err(_) => {}
            }
            tokio::time::sleep(RECONNECT_WAIT).await;
        }
    }

    fn print(&self, kind: &str, data: &str) -> Result<(), Error> {
        match kind {
            _ if data.is_empty() => {}
            "gap" => eprintln!("warning: events came too fast, and some may be missing: {data:?}"),
            _ if self.format.json => line(data)?,
            _ => {
                let event = serde_json::from_str(data)
                    .map_err(|error| rollcall_client::Error::Connection(error.into()))?;
                line(cells(&event, &COLUMNS).join("  "))?;
            }
        }
        Ok(())
    }
}

fn detail(event: &Value) -> String {
    let keys = ["healthy", "enabled", "weight", "metadataChanged", "subscribers", "instances"];
    let changes = keys.iter().filter_map(|&key| Some(format!("{key}={}", event.get(key)?)));
    let words = Vec::from_iter(event.get("address").map(text).into_iter().chain(changes));
    if words.is_empty() { "-".into() } else { words.join(" ") }
}
