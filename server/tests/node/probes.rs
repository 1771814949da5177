//! Active probes, against real sockets and a real MariaDB.

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Child, PORT, Server, eventually, unused_ip};

/// Probes as often as is allowed.
async fn eager_server() -> Server {
    let server = Server::start();
    for kind in ["tcp", "http", "mysql"] {
        let form = format!(r#"entry={kind}HealthParams&value={{"min":100,"max":100,"factor":0}}"#);
        server.ok("PUT /v1/ns/operator/switches", &form).await;
    }
    server
}

/// Answers `GET /up` with a `zone` header by `status`, where 0 is silence, and all else by 404.
async fn web_server(listener: TcpListener, status: Arc<AtomicU16>) {
    let mut silenced = Vec::new();
    loop {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        let mut head = Vec::new();
        while let Ok(Some(line)) = lines.next_line().await
            && !line.is_empty()
        {
            head.push(line);
        }
        let is_probe = ["GET /up?full=1 HTTP/1.1", "zone: a:b"]
            .iter()
            .all(|line| head.iter().any(|it| it == line));
        match if is_probe { status.load(Ordering::Relaxed) } else { 404 } {
            0 => silenced.push(lines),
            status => drop(
                lines.get_mut().write_all(format!("HTTP/1.1 {status} \r\n\r\n").as_bytes()).await,
            ),
        }
    }
}

#[tokio::test]
async fn a_tcp_probe_follows_the_port() {
    let server = eager_server().await;
    let ip = unused_ip();
    server.register_probed("db", ip).await;
    server.health_becomes("db", false).await;
    let _listener = TcpListener::bind((ip, PORT)).await.unwrap();
    server.health_becomes("db", true).await;
    let (status, body) = server
        .http("PUT /v1/ns/health", &format!("serviceName=db&ip={ip}&port={PORT}&valid=false"))
        .await;
    assert_eq!(
        (status, &*body),
        (400, "health check is still working, service: DEFAULT_GROUP@@db, cluster: DEFAULT")
    );
}

#[tokio::test]
async fn an_http_probe_uses_the_check_port_and_wants_the_expected_status() {
    let server = eager_server().await;
    let ip = unused_ip();
    let status = Arc::new(AtomicU16::new(200));
    tokio::spawn(web_server(TcpListener::bind((ip, PORT + 1)).await.unwrap(), status.clone()));
    server.register_probed("web", ip).await;
    let checker = json!({ "type": "HTTP", "path": "up?full=1", "headers": "Zone:a:b|X:y", "expectedResponseCode": 204 });
    let form = format!(
        "serviceName=web&clusterName=DEFAULT&checkPort={}&useInstancePort4Check=false",
        PORT + 1
    );
    server.ok("PUT /v1/ns/cluster", &format!("{form}&healthChecker={checker}")).await;
    for (answer, healthy) in [(200, false), (204, true), (503, false), (204, true), (0, false)] {
        status.store(answer, Ordering::Relaxed);
        server.health_becomes("web", healthy).await;
    }
}

async fn start_mariadb(home: &TempDir, ip: Ipv4Addr, flags: &[&str]) -> Child {
    let path = |name| home.path().join(name).display().to_string();
    let common =
        ["--no-defaults".into(), format!("--datadir={}", path("data")), "--user=root".into()];
    if !home.path().join("data").exists() {
        let installed =
            Command::new("mariadb-install-db").args(&common[..2]).arg("--skip-test-db").output();
        assert!(installed.unwrap().status.success());
    }
    let users = "create user if not exists probe@'%' identified by 'p&ss';\n\
                 create user if not exists secure@'%' identified by 'p&ss' require ssl;";
    std::fs::write(path("init.sql"), users).unwrap();
    let mut command = Command::new("mariadbd");
    command.args(common).args(flags).args(["--skip-name-resolve", &format!("--port={PORT}")]);
    command.args([format!("--bind-address={ip}"), format!("--socket={}", path("socket"))]);
    command.arg(format!("--init-file={}", path("init.sql")));
    let running = Child::spawn(command.stderr(Stdio::null()));
    eventually(async || TcpStream::connect((ip, PORT)).await.is_ok()).await;
    running
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn a_mysql_probe_uses_tls_where_the_server_or_the_account_requires_it() {
    let server = eager_server().await;
    let ip = unused_ip();
    let home = TempDir::new().unwrap();
    let own = rcgen::generate_simple_self_signed(["another.localhost".into()]).unwrap();
    let pem = home.path().join("server.pem");
    std::fs::write(&pem, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    let certificate = format!("--ssl-cert={}", pem.display());
    let key = format!("--ssl-key={}", pem.display());
    server.register_probed("db", ip).await;

    for (user, required) in [("probe", "ON"), ("secure", "OFF")] {
        let required = format!("--require-secure-transport={required}");
        let _database = start_mariadb(&home, ip, &[&certificate, &key, &required]).await;
        for (password, healthy) in [("wrong", false), ("p&ss", true)] {
            server
                .set_checker("db", &json!({ "type": "MYSQL", "user": user, "pwd": password }))
                .await;
            server.health_becomes("db", healthy).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn a_mysql_probe_runs_its_query() {
    const READ_ONLY: &str = "show global variables where variable_name='read_only'";
    let server = eager_server().await;
    let ip = unused_ip();
    let home = TempDir::new().unwrap();
    let database = start_mariadb(&home, ip, &[]).await;
    server.register_probed("db", ip).await;
    let check = async |password: &str, query: &str, healthy| {
        server
            .set_checker(
                "db",
                &json!({ "type": "MYSQL", "user": "probe", "pwd": password, "cmd": query }),
            )
            .await;
        server.health_becomes("db", healthy).await;
    };
    check("wrong", "select 1", false).await;
    check("p&ss", "select 1", true).await;
    check("p&ss", "select nothing", false).await;
    check("p&ss", "", true).await;
    check("p&ss", "select sleep(3)", false).await;
    check(&"long".repeat(500), "select 1", false).await;
    check("p&ss", READ_ONLY, true).await;

    drop(database);
    server.health_becomes("db", false).await;
    let _replica = start_mariadb(&home, ip, &["--read-only"]).await;
    check("p&ss", "select 1", true).await;
    check("p&ss", READ_ONLY, false).await;
}
