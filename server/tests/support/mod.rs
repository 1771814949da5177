//! Runs the real binary, each time on a loopback address of its own.

#![allow(dead_code, reason = "each test binary uses its own part")]

mod api;
mod child;
pub(crate) mod clock;
pub(crate) mod proxy;

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc;
use std::time::Duration;

#[allow(unused_imports, reason = "as for the dead code")]
pub(crate) use child::Child;
use rollcall_client::{List, Servers, Subscription};
use rollcall_model::{Address, Instance, InstanceSpec, ServiceKey};
use rollcall_wire::Endpoint;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_rollcall");
pub(crate) const ADMIN_PASSWORD: &str = "tests-only";
/// Below the ports that the kernel hands out by itself, gRPC's included.
pub(crate) const PORT: u16 = 18848;
/// Ends a test that would otherwise wait forever. No test is about this time.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// An address that no other test uses, in this process or another. Nodes list their members in order
/// of text, so the parts that vary have three digits, and a later address sorts later.
pub(crate) fn unused_ip() -> Ipv4Addr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let process = process::id();
    let number = TAKEN.fetch_add(1, Ordering::Relaxed);
    assert!(number < 4 * 150, "a process has no more addresses");
    let third = 100 + process % 37 * 4 + number / 150;
    Ipv4Addr::from([127, 1 + process / 37 % 254, third, 100 + number % 150].map(|part| part as u8))
}

pub(crate) fn endpoint(ip: Ipv4Addr) -> Endpoint {
    Endpoint::new(&ip.to_string(), PORT).unwrap()
}

/// A server process, killed when it is dropped.
pub(crate) struct Server {
    pub(crate) ip: Ipv4Addr,
    /// The way to it, as its administrator if it has been given a password.
    pub(crate) servers: Servers,
    /// The lines read so far: at first, up to the one that says it listens.
    pub(crate) log: Vec<String>,
    process: process::Child,
    unread: mpsc::Receiver<String>,
    /// Its working directory, and so the parent of its data directory.
    pub(crate) home: Rc<TempDir>,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::start_with(&[])
    }

    pub(crate) fn start_with(flags: &[&str]) -> Self {
        Self::launch(Command::new(BINARY).arg("serve").args(flags), unused_ip())
    }

    /// With auth on.
    pub(crate) fn start_guarded() -> Self {
        Self::launch(&mut Self::guarded_command(), unused_ip())
    }

    pub(crate) fn guarded_command() -> Command {
        let mut command = Command::new(BINARY);
        command.args(["--auth", "on"]).env("ROLLCALL_ADMIN_PASSWORD", ADMIN_PASSWORD);
        command
    }

    /// `command` in a shell that ignores SIGXFSZ. A limit on file size then acts as a full disk does.
    pub(crate) fn with_fillable_disk(command: &Command) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(command.get_program());
        let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        shell.args(command.get_args()).envs(variables);
        shell
    }

    /// For a server that runs [`with_fillable_disk`](Self::with_fillable_disk).
    pub(crate) fn set_disk_full(&self, is_full: bool) {
        let limit = if is_full { "--fsize=4096:" } else { "--fsize=unlimited:" };
        let mut prlimit = Command::new("prlimit");
        assert!(
            prlimit.arg(limit).arg(format!("--pid={}", self.pid())).status().unwrap().success()
        );
    }

    pub(crate) fn launch(command: &mut Command, ip: Ipv4Addr) -> Self {
        Self::launch_in(command, ip, Rc::new(tempfile::tempdir().unwrap()))
    }

    /// Kills the server if it still runs, and starts it again on its data directory.
    pub(crate) fn restart(&mut self, command: &mut Command) {
        self.kill();
        *self = Self::launch_in(command, self.ip, self.home.clone());
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    fn launch_in(command: &mut Command, ip: Ipv4Addr, home: Rc<TempDir>) -> Self {
        command.env("ROLLCALL_BIND", ip.to_string()).env("ROLLCALL_PORT", PORT.to_string());
        let mut process = command.current_dir(&*home).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let (sender, unread) = mpsc::channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut servers = Servers::from(&endpoint(ip));
        if command.get_envs().any(|(name, _)| name == "ROLLCALL_ADMIN_PASSWORD") {
            servers = servers.with_login("nacos", ADMIN_PASSWORD);
        }
        let mut server = Self { ip, servers, log: Vec::new(), process, unread, home };
        server.wait_for_log("listening");
        server
    }

    pub(crate) fn wait_for_log(&mut self, text: &str) -> &str {
        while !self.log.iter().any(|line| line.contains(text)) {
            let Ok(line) = self.unread.recv_timeout(PATIENCE) else {
                panic!("no {text:?} in {:#?}", self.log)
            };
            self.log.push(line);
        }
        self.log.iter().find(|line| line.contains(text)).unwrap()
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        endpoint(self.ip)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Where it is unless a flag says otherwise.
    pub(crate) fn data_dir(&self) -> PathBuf {
        self.home.path().join(format!("rollcall-data/{PORT}"))
    }

    pub(crate) fn signal(&self, name: &str) {
        signal(self.process.id(), name);
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        self.log.extend(&self.unread);
        self.process.wait().unwrap()
    }

    /// The numbers on the line of `/proc/<pid>/<file>` that starts with `label`.
    pub(crate) fn proc_figures(&self, file: &str, label: &str) -> Vec<u64> {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).unwrap();
        let line = text.lines().find(|line| line.starts_with(label)).unwrap();
        line.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn signal(pid: u32, name: &str) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success()
    );
}

pub(crate) fn service(name: &str) -> ServiceKey {
    ServiceKey::new("", "", name).unwrap()
}

pub(crate) fn spec(port: u16) -> InstanceSpec<'static> {
    InstanceSpec::at(Address::new("127.0.0.2", port.into()).unwrap())
}

pub(crate) fn instance(port: u16, weight: f64) -> Instance {
    InstanceSpec { weight, ..spec(port) }.validate().unwrap()
}

pub(crate) fn persistent(port: u16, weight: f64) -> Instance {
    instance(port, weight).into_persistent()
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap()
}

/// Waits for the list with exactly `expected`.
pub(crate) async fn pushed(subscription: &mut Subscription, expected: &[Instance]) -> List {
    soon(async {
        loop {
            let list = subscription.next().await.unwrap();
            if list.instances().unwrap() == expected {
                return list;
            }
        }
    })
    .await
}

/// Asks again and again, until the answer is yes.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_millis(20));
    soon(async {
        while !holds().await {
            ticks.tick().await;
        }
    })
    .await;
}

/// Runs a command that must fail, and returns its one line.
pub(crate) fn refusal(command: &mut Command) -> String {
    let home = tempfile::tempdir().unwrap();
    let output = command.current_dir(&home).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && text.lines().count() == 1, "{command:?}: {text}");
    text
}
