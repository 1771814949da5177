//! The commands that operators run, nearly all against a running cluster.

mod backup;
mod error;
mod export;
mod history;
mod import;
mod instances;
mod output;
mod printable;
mod services;
mod status;
mod stop;

use std::path::PathBuf;

use clap::{Args, Subcommand};
pub use error::Error;
pub use printable::printable;
use rollcall_client::{ConnectOptions, HttpClient, Servers};
use rollcall_model::{DEFAULT_GROUP, DEFAULT_NAMESPACE, ServiceKey};
use rollcall_wire::Endpoint;
pub use stop::stop_signal;

/// Any command but `serve`.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// List a namespace's services
    Services(services::Services),
    /// List a service's instances, disabled ones included
    Instances(instances::Reading),
    /// Print a service's instances each time that subscribers are pushed them
    Watch(instances::Reading),
    /// Register an instance for as long as this runs
    Register(instances::Registration),
    /// Take an instance out of clients' lists, however often it registers
    Disable(instances::Switching),
    /// Put a disabled instance back
    Enable(instances::Switching),
    /// Show who changed what, and why
    History(history::History),
    /// Show the cluster's nodes
    Status(status::Status),
    /// Copy namespaces, service settings and persistent instances from Nacos. It is safe to repeat
    Import(import::Import),
    /// Write a running cluster's durable data to a file
    Backup(backup::Transfer),
    /// Add a backup's data to a running cluster. It is safe to repeat
    Restore(backup::Transfer),
    /// Make a stopped node's durable data the start of a new cluster, when its peers are lost
    Recover {
        /// The node's data directory
        #[arg(long, env = "ROLLCALL_DATA_DIR", value_name = "DIRECTORY")]
        data_dir: PathBuf,
    },
}

impl Command {
    pub async fn run(&self) -> Result<(), Error> {
        match self {
            Self::Services(it) => it.list().await,
            Self::Instances(it) => it.list().await,
            Self::Watch(it) => it.watch().await,
            Self::Register(it) => it.hold().await,
            Self::Disable(it) => it.set_enabled(false).await,
            Self::Enable(it) => it.set_enabled(true).await,
            Self::History(it) => it.show().await,
            Self::Status(it) => it.show().await,
            Self::Import(it) => it.run().await,
            Self::Backup(it) => it.back_up().await,
            Self::Restore(it) => it.restore().await,
            Self::Recover { data_dir } => backup::recover(data_dir),
        }
    }
}

/// The flags that say how to reach a cluster.
#[derive(Debug, Args)]
#[command(next_help_heading = "Connection")]
struct Remote {
    /// Any node's HTTP address, or several with commas
    #[arg(long, env = "ROLLCALL_SERVER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    #[arg(default_value = "127.0.0.1:8848")]
    server: Vec<Endpoint>,
    #[command(flatten)]
    options: ConnectOptions,
}

impl Remote {
    fn servers(&self) -> Result<Servers, Error> {
        Ok(self.options.servers(self.server.clone())?)
    }

    fn http(&self) -> Result<HttpClient, Error> {
        self.servers().map(HttpClient::new)
    }
}

#[derive(Debug, Args)]
struct Named {
    /// The service's name, or GROUP@@NAME
    service: String,
    /// The id of the service's namespace
    #[arg(short, long, value_name = "ID", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// The service's group
    #[arg(short, long, default_value = DEFAULT_GROUP)]
    group: String,
}

impl Named {
    fn key(&self) -> Result<ServiceKey, Error> {
        Ok(ServiceKey::from_grouped(self.namespace.trim(), self.group.trim(), self.service.trim())?)
    }
}
