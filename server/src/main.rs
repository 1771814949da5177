//! The `rollcall` command.

mod logging;

use std::io::ErrorKind;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use logging::Logging;
use rollcall::{Error, Node, Settings, stop_signal};
use rollcall_transport::listener::Phase;
use sd_notify::NotifyState;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How often the allocator is asked to give freed memory back to the system.
const PURGE_INTERVAL: Duration = Duration::from_secs(2);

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
    #[command(flatten)]
    Other(rollcall::Command),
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
    let outcome = match arguments.command.unwrap_or(Command::Serve(arguments.serve)) {
        Command::Serve(arguments) => serve(&arguments).await,
        Command::Other(command) => command.run().await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whatever reads the output has had enough, as `head` does.
        Err(Error::Io(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(Serve { settings, logging }: &Serve) -> Result<(), Error> {
    let set_log_level = logging.start();
    // Each connection takes a file descriptor, and the usual soft limit is only 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let mut stop = pin!(stop_signal()?);
    let mut node = tokio::select! {
        node = Node::start(settings) => node?,
        () = &mut stop => return Ok(()),
    };
    // Returning much memory takes a while, so it gets its own thread and delays no timer here.
    std::thread::Builder::new().name("purge".into()).spawn(purge_freed_memory)?;
    let mut levels = node.log_levels();
    tokio::spawn(async move {
        while levels.changed().await.is_ok() {
            levels.borrow().map(&set_log_level);
        }
    });
    let mut phases = node.phases();
    tokio::spawn(async move {
        if phases.wait_for(|(phase, _)| *phase == Phase::Ready).await.is_ok() {
            tell_systemd(NotifyState::Ready);
        }
    });
    tokio::select! {
        failure = node.run() => return Err(failure.into()),
        () = stop => {}
    }
    tell_systemd(NotifyState::Stopping);
    node.drain().await;
    tracing::info!("stopped");
    Ok(())
}

/// Returns freed memory to the system at intervals. By itself, mimalloc does that only during later
/// allocations, of which an idle node makes too few.
fn purge_freed_memory() {
    loop {
        std::thread::sleep(PURGE_INTERVAL);
        mimalloc::collect(true);
    }
}

/// Reports `state` to systemd. This does nothing unless systemd has started the process.
fn tell_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// Joins the first paragraph of clap's message into one line, and drops the usage that follows it.
fn first_paragraph(text: &str) -> String {
    text.lines().map(str::trim).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
