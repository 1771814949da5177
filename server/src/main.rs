//! The `rollcall` command.

mod logging;

use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rollcall::{Error, Node, Settings, backup};
use rollcall_transport::Endpoint;
use rollcall_transport::client::{ConnectOptions, HttpClient};
use tokio::signal::unix::{SignalKind, signal};

use logging::Logging;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A fast service registry for Nacos SDKs. With no command, it serves.
#[derive(Debug, Parser)]
#[command(name = "rollcall", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: Serve,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a node until SIGTERM or Ctrl-C
    Serve(Serve),
    /// Write a running cluster's durable data to a file
    Backup(Transfer),
    /// Add a backup's data to a running cluster. It is safe to repeat
    Restore(Transfer),
    /// Make a stopped node's durable data the start of a new cluster, when its peers are lost
    Recover {
        /// The node's data directory
        #[arg(long, env = "ROLLCALL_DATA_DIR", value_name = "DIRECTORY")]
        data_dir: PathBuf,
    },
}

#[derive(Debug, Parser)]
struct Transfer {
    /// The backup, as lines of JSON
    file: PathBuf,
    /// Any node's HTTP address, or several with commas
    #[arg(long, env = "ROLLCALL_SERVER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    #[arg(default_value = "127.0.0.1:8848")]
    server: Vec<Endpoint>,
    #[command(flatten)]
    options: ConnectOptions,
}

impl Transfer {
    fn client(&self) -> Result<HttpClient, Error> {
        Ok(HttpClient::new(self.options.servers(self.server.clone())?))
    }
}

#[derive(Debug, Parser)]
struct Serve {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    logging: Logging,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            eprintln!("{} (see --help)", first_paragraph(&error.to_string()));
            return ExitCode::from(2);
        }
    };
    run(arguments.command.unwrap_or(Command::Serve(arguments.serve)))
        .await
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Result<(), Error> {
    match command {
        Command::Serve(arguments) => serve(&arguments).await?,
        Command::Backup(it) => {
            println!("saved {} rows", backup::backup(&it.client()?, &it.file).await?)
        }
        Command::Restore(it) => {
            println!("restored {} rows", backup::restore(&it.client()?, &it.file).await?)
        }
        Command::Recover { data_dir } => {
            backup::recover(&data_dir)?;
            println!("start this node, and the others on empty data directories");
        }
    }
    Ok(())
}

async fn serve(Serve { settings, logging }: &Serve) -> Result<(), Error> {
    let set_log_level = logging.start();
    // Each client is an open file, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = pin!(async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });
    let mut node = tokio::select! {
        node = Node::start(settings) => node?,
        () = &mut stop => return Ok(()),
    };
    let mut levels = node.log_levels();
    tokio::spawn(async move {
        while levels.changed().await.is_ok() {
            levels.borrow().map(&set_log_level);
        }
    });
    tokio::select! {
        failure = node.run() => return Err(failure),
        () = stop => {}
    }
    node.drain().await;
    tracing::info!("stopped");
    Ok(())
}

/// clap's message on one line, without the usage that follows it.
fn first_paragraph(text: &str) -> String {
    text.lines().map(str::trim).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
