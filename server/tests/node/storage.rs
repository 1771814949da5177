//! The data directory: its format, damage to it, a full disk, and backups.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rollcall_client::HttpClient;
use tempfile::TempDir;

use crate::support::{
    BINARY, PORT, Server, eventually, instance, persistent, refusal, service, unused_ip,
};

const BACKUP_START: &str = r#"{"rollcall_backup":1}"#;
const BACKUP_END: &str = r#"{"end":true}"#;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn fixture_backup() -> String {
    fs::read_to_string(format!("{FIXTURE}/backup.jsonl")).unwrap()
}

/// A copy of one of the fixture's data directories.
fn unpack_fixture(name: &str) -> TempDir {
    let home = TempDir::new().unwrap();
    let mut tar = Command::new("tar");
    assert!(
        tar.arg("-xzf")
            .arg(format!("{FIXTURE}/{name}.tar.gz"))
            .current_dir(&home)
            .status()
            .unwrap()
            .success()
    );
    home
}

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn command(server: &Server, name: &str, file: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.arg(name).arg(file).args(["--server", &server.endpoint().to_string()]);
    command
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn format_1_opens_whole() {
    let home = unpack_fixture("data");
    let server = Server::start_with(&["--data-dir", home.path().to_str().unwrap()]);
    assert_eq!(server.http("GET /rollcall/backup", "").await.1, fixture_backup());
    assert_eq!(server.list(&service("db")).await.len(), 2);
    server.ok("POST /v1/ns/instance", "serviceName=db&ip=127.0.0.2&port=9&ephemeral=false").await;
}

#[tokio::test]
async fn format_1_keeps_its_accounts() {
    let home = unpack_fixture("accounts");
    let server =
        Server::launch(Server::guarded_command().arg("--data-dir").arg(home.path()), unused_ip());
    assert_eq!(
        server.json("GET /v1/auth/users/search", "").await,
        serde_json::json!(["ann", "nacos"])
    );
    let token = server.token_of("ann").await;
    for (namespace, status) in [("dev", 200), ("prod", 403)] {
        let list = format!("GET /v1/ns/instance/list?serviceName=payroll&namespaceId={namespace}");
        assert_eq!(server.http_as(&token, &list).await.0, status);
    }
}

#[tokio::test]
async fn a_directory_from_before_durable_data_keeps_its_identity() {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("node.json"), r#"{"format":1,"node":42}"#).unwrap();
    let server = Server::start_with(&["--data-dir", home.path().to_str().unwrap()]);
    assert_eq!(
        server.json("GET /v1/core/cluster/self", "").await["data"]["extendInfo"]["nodeId"],
        42
    );
}

#[test]
fn a_damaged_or_newer_directory_is_refused_and_left_alone() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let garble: Damage = |mut bytes| {
        let text = bytes.windows(5).enumerate().filter(|(_, window)| *window == b"127.0");
        Vec::from_iter(text.map(|(at, _)| at)).into_iter().for_each(|at| bytes[at] = b'2');
        Some(bytes)
    };
    let halve: Damage = |bytes| Some(bytes[..bytes.len() / 2].to_vec());
    let cases: [(&str, Damage, &str); 10] = [
        (
            "node.json",
            |_| Some(br#"{"format":2,"node":"x"}"#.into()),
            "it has format 2, and this release reads format 1",
        ),
        ("node.json", halve, "node.json is damaged"),
        ("node.json", |_| None, "node.json is missing"),
        ("snapshot", garble, "snapshot is damaged"),
        ("snapshot", halve, "snapshot is damaged"),
        ("snapshot", |_| None, "entries are missing"),
        ("log.redb", garble, "log.redb is damaged"),
        ("log.redb", halve, "log.redb is damaged"),
        ("log.redb", |_| Some(Vec::new()), "log.redb is damaged"),
        ("log.redb", |_| None, "log.redb is damaged or missing"),
    ];
    for (file, damage, cause) in cases {
        let home = unpack_fixture("data");
        let path = home.path().join(file);
        match damage(fs::read(&path).unwrap()) {
            Some(bytes) => fs::write(path, bytes).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
        let before = files(home.path());
        let mut serve = Command::new(BINARY);
        serve.args(["--bind", &unused_ip().to_string(), "--port", &PORT.to_string(), "--data-dir"]);
        let line = refusal(serve.arg(home.path()));
        assert!(line.contains(cause), "{line}");
        assert!(files(home.path()) == before, "{line}");
    }
}

#[tokio::test]
async fn a_full_disk_refuses_durable_writes_until_there_is_room() {
    let mut shell = Server::with_fillable_disk(&Command::new(BINARY));
    let mut server = Server::launch(&mut shell, unused_ip());
    let db = service("db");
    let limit = |server: &Server, bytes: &str| {
        output(
            Command::new("prlimit")
                .arg(format!("--fsize={bytes}:"))
                .arg(format!("--pid={}", server.pid())),
        )
    };
    server.unchecked("db").await;
    limit(&server, "2000000");
    let padding = "x".repeat(50_000);
    let register = async |server: &Server, port: usize| {
        let form =
            format!("serviceName=db&ip=127.0.0.2&port={port}&ephemeral=false&metadata=a={padding}");
        server.http("POST /v1/ns/instance", &form).await
    };
    let mut acknowledged = 0;
    while register(&server, acknowledged).await.0 == 200 {
        acknowledged += 1;
        assert!(acknowledged < 100);
    }
    assert_eq!(register(&server, 1000).await, (503, "the server's disk is full".into()));
    let client = server.client().await;
    client.register(&service("pay"), instance(80, 1.0)).await.unwrap();
    assert_eq!(server.list(&db).await.len(), acknowledged);

    limit(&server, "unlimited");
    eventually(async || register(&server, 1001).await.0 == 200).await;
    server.restart(&mut Command::new(BINARY));
    let ports =
        Vec::from_iter(server.list(&db).await.iter().map(|one| usize::from(one.address().port())));
    assert!(
        (0..acknowledged).chain([1001]).all(|port| ports.contains(&port)) && !ports.contains(&1000)
    );
}

#[tokio::test]
async fn a_node_that_restarts_on_a_full_disk_shows_its_last_acknowledged_write() {
    let mut server = Server::start();
    server.unchecked("db").await;
    server.client().await.register(&service("db"), persistent(1, 1.0)).await.unwrap();
    server.kill();
    // A loss of power could take this file, which is not synced.
    let _ = fs::remove_file(server.data_dir().join("committed"));

    // Under this limit the log can be repaired, but takes no further page.
    let mut limited = Command::new("prlimit");
    server.restart(&mut Server::with_fillable_disk(limited.args(["--fsize=4096:", BINARY])));
    assert_eq!(server.list(&service("db")).await, [persistent(1, 1.0)]);
}

#[tokio::test]
async fn a_backup_moves_everything_however_its_file_was_saved() {
    let home = TempDir::new().unwrap();
    let clean = fixture_backup();
    let server = Server::start();
    let file = home.path().join("backup.jsonl");
    let rows = clean.lines().count() - 2;
    for (text, cause) in [
        (clean.replace(BACKUP_END, ""), "it is cut short"),
        (clean.replace(BACKUP_START, r#"{"rollcall_backup":2}"#), "it has format 2"),
        ("serviceName=pay".into(), "it is not a backup"),
        (clean.replace(BACKUP_END, &format!("{{}}\n{BACKUP_END}")), &*format!("line {}", rows + 2)),
    ] {
        fs::write(&file, text).unwrap();
        let line = refusal(&mut command(&server, "restore", &file));
        assert!(line.contains(cause), "{line}");
    }
    assert_eq!(output(&mut command(&server, "backup", &file)), "saved 0 rows\n");

    for text in [format!("\u{feff}{}\r\n", clean.replace('\n', " \r\n\r\n")), clean.clone()] {
        fs::write(&file, text).unwrap();
        assert_eq!(
            output(&mut command(&server, "restore", &file)),
            format!("restored {rows} rows\n")
        );
        output(&mut command(&server, "backup", &file));
        assert_eq!(fs::read_to_string(&file).unwrap(), clean);
    }
}

#[tokio::test]
async fn the_log_is_compacted() {
    let mut server = Server::start();
    let db = service("db");
    server.unchecked("db").await;
    let client = HttpClient::new(vec![server.endpoint()]);
    let padding = "x".repeat(60_000);
    for _ in 0..1000 {
        let form =
            format!("serviceName=db&ip=127.0.0.2&port=1&ephemeral=false&metadata=a={padding}");
        client.request(http::Method::POST, "/nacos/v1/ns/instance", &form).await.unwrap();
    }
    client.register(&db, persistent(1, 2.0)).await.unwrap();
    assert!(server.data_dir().join("snapshot").exists());
    server.restart(&mut Command::new(BINARY));
    assert_eq!(server.list(&db).await, [persistent(1, 2.0)]);
    let peak_kb = server.proc_figures("status", "VmHWM")[0];
    assert!(peak_kb < 100_000, "{peak_kb} kB to start after 60 MB of writes");
}

#[tokio::test]
#[ignore = "a measurement, for a release build"]
async fn measure_the_reload_of_a_hundred_thousand_instances() {
    let mut server = Server::start();
    let home = TempDir::new().unwrap();
    let row = |n: u32| {
        let service = n / 10;
        let ip = std::net::Ipv4Addr::from_bits(0x7f01_0000 + n);
        format!(
            r#"{{"instance":{{"service":"s{service}","instance":{{"address":"{ip}:1","cluster":"","weight":1,"healthy":true,"enabled":true,"metadata":{{"version":"1.4.2","zone":"east-1"}}}}}}}}"#
        )
    };
    let file = home.path().join("backup.jsonl");
    let rows = Vec::from_iter((0..100_000).map(row)).join("\n");
    fs::write(&file, [BACKUP_START, &rows, BACKUP_END].join("\n")).unwrap();
    output(&mut command(&server, "restore", &file));
    server.kill();
    let started = Instant::now();
    server.restart(&mut Command::new(BINARY));
    assert_eq!(server.list(&service("s9999")).await.len(), 10);
    println!("ready {:?} after it was started", started.elapsed());
    assert_eq!(output(&mut command(&server, "backup", &file)), "saved 100000 rows\n");
}
